//! All that a compiled program depends on, as a key.

use std::io::{BufRead, BufReader};
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::{Client, Source};
use crate::host::store::Key;

/// Each value that `XLA_FLAGS` has had. A plugin reads it once, at a moment that we cannot see.
static FLAGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// XLA compiles for this processor's features, and splits loops for its number of cores.
static PROCESSOR: LazyLock<Option<String>> = LazyLock::new(|| {
    const FIELDS: [&str; 7] =
        ["vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part"];
    let lines =
        BufReader::new(std::fs::File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    let first_core = lines.take_while(|line| !line.is_empty());
    let fields: String =
        first_core.filter(|line| FIELDS.iter().any(|field| line.starts_with(field))).collect();
    let limits = ["PJRT_NPROC", "NPROC"].map(std::env::var_os);
    Some(format!("{fields} {:?} {limits:?}", std::thread::available_parallelism().ok()?))
});

/// Returns the flags that a plugin may be using.
pub fn note_flags() -> String {
    let mut flags =
        std::env::var_os("XLA_FLAGS").unwrap_or_default().to_string_lossy().into_owned();
    // Anything but flags is the name of a file of them.
    if !flags.trim_start().starts_with('-') {
        flags = std::fs::read_to_string(&flags).unwrap_or(flags);
    }
    let mut seen = FLAGS.lock();
    if !seen.contains(&flags) {
        seen.push(flags);
    }
    seen.join("\n")
}

/// There is none for a plugin whose build is unknown.
pub fn key(client: &Client, source: &Source, resolved_options: &[u8]) -> Option<Key> {
    // Nodes share out the autotuning, and would wait for one that took the program from its cache.
    if client.node.count > 1 {
        return None;
    }
    let flags = note_flags();
    let devices = client
        .descriptions
        .iter()
        .map(|device| format!("{} {} {};", device.id, device.kind, device.is_addressable));
    Some(Key::of(&[
        env!("CARGO_PKG_VERSION").as_bytes(),
        client.plugin.build.as_ref()?.as_bytes(),
        client.platform_version.as_bytes(),
        String::from_iter(devices).as_bytes(),
        PROCESSOR.as_ref()?.as_bytes(),
        flags.as_bytes(),
        resolved_options,
        source.code(),
    ]))
}
