//! All that a compiled program depends on, as a key.

use std::io::{BufRead, BufReader};
use std::sync::LazyLock;

use crate::host::disk_cache::Key;
use crate::runtime::{Client, Source};

/// XLA compiles for this processor's features, and splits loops for its number of cores.
static PROCESSOR: LazyLock<Option<String>> = LazyLock::new(|| {
    const FIELDS: [&str; 7] =
        ["vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part"];
    let lines =
        BufReader::new(std::fs::File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    let first_core = lines.take_while(|line| !line.is_empty());
    let fields: String =
        first_core.filter(|line| FIELDS.iter().any(|field| line.starts_with(field))).collect();
    let limits = crate::host::settings::xla_cores();
    Some(format!("{fields} {:?} {limits:?}", std::thread::available_parallelism().ok()?))
});

/// There is none for a plugin whose build is unknown.
pub fn key(client: &Client, source: &Source, resolved_options: &[u8]) -> Option<Key> {
    // Nodes share out the autotuning, and would wait for one that took the program from its cache.
    if client.node.count > 1 {
        return None;
    }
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
        client.plugin.flags().as_encoded_bytes(),
        resolved_options,
        source.code(),
    ]))
}
