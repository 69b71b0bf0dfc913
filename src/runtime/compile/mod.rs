//! From a program to an executable, by way of the cache.

mod bytecode;
mod cache;
mod foreign;
mod jax_export;
pub mod options;
pub mod other_plugins;
mod read;
pub mod saved;
pub mod signature;
pub mod source;
pub mod unsupported;
pub mod worker;

use std::sync::Arc;

use super::{Client, Executable, Options, Source};
use crate::error::Result;
use crate::handlers;

/// The thread needs a large stack, as `host::offload` gives.
pub fn on_this_thread(
    client: &Arc<Client>,
    source: Arc<Source>,
    options: Options,
) -> Result<Executable> {
    let executable = cached_or_fresh(client, source.clone(), options.clone())?;
    // The plugin would take a buffer of any layout for any parameter, and misread it.
    let other_layout = |executable: &Executable| {
        let signature = executable.signature.as_ref()?;
        (client.is_row_major() && !signature.is_row_major).then(|| signature.parameters.clone())
    };
    let Some(parameters) = other_layout(&executable) else { return Ok(executable) };
    let executable = cached_or_fresh(client, source, options.row_major(&parameters))?;
    if other_layout(&executable).is_some() {
        bail!(Unimplemented, "its results are not row-major; remove their mhlo.layout_mode");
    }
    Ok(executable)
}

fn cached_or_fresh(
    client: &Arc<Client>,
    source: Arc<Source>,
    options: Options,
) -> Result<Executable> {
    handlers::refuse_python_callbacks(source.code())?;
    let resolved = options.resolve(client)?;
    let dumps = options.dumps() || client.xla_flags().contains("xla_dump");
    let key = cache::key(client, &source, &resolved).filter(|_| !dumps);
    if let Some(cached) = key.and_then(|key| cache::load(client, key)) {
        return Executable::new(cached, source, options);
    }
    tracing::debug!("compiling {} bytes", source.code().len());
    let compile = |source: &Source| worker::compile(client, source, &resolved, dumps);
    let compiled = match client.plugin.jaxlib {
        Some(_) => compile(&source),
        None => other_plugins::compile(client, &source, compile),
    };
    let compiled =
        compiled.map_err(|error| handlers::explain(client.api(), &client.platform, error))?;
    let executable = Executable::new(compiled, source, options)?;
    if let Some(key) = key {
        cache::store(key, &executable);
    }
    Ok(executable)
}
