//! Logging to stderr, which is off until `REACTANT_LOG` or the host asks for it.

use std::sync::LazyLock;

use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

static FILTER: LazyLock<reload::Handle<Targets, Registry>> = LazyLock::new(|| {
    let targets = super::settings::log_filter().map_or_else(Targets::new, |text| {
        text.parse().unwrap_or_else(|cause| {
            eprintln!("libReactantExtra ignores REACTANT_LOG={text:?}: {cause}");
            Targets::new()
        })
    });
    let (filter, handle) = reload::Layer::new(targets);
    // Only a Rust program that links this crate can have set a subscriber, and then it stays.
    let _ = Registry::default()
        .with(fmt::layer().with_writer(std::io::stderr).with_filter(filter))
        .try_init();
    handle
});

pub fn initialize() {
    LazyLock::force(&FILTER);
}

/// Sets the level of one target, or the default level.
pub fn set_level(target: Option<&str>, level: LevelFilter) {
    let _ = FILTER.modify(|targets| {
        let before = std::mem::take(targets);
        *targets = match target {
            Some(target) => before.with_target(target, level),
            None => before.with_default(level),
        };
    });
}

/// The least absl severity that a plugin should print: the level of the target `xla`.
pub fn plugin_severity() -> usize {
    let levels = [Level::INFO, Level::WARN, Level::ERROR];
    let shown = FILTER
        .with_current(|targets| levels.iter().position(|level| targets.would_enable("xla", level)));
    shown.ok().flatten().unwrap_or(levels.len())
}
