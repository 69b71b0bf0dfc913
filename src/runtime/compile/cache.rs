//! The compile cache: executables on disk, under a key of all that they depend on.

use std::io::{BufRead, BufReader};
use std::sync::{Arc, LazyLock};

use crate::host::disk_cache::{Key, PROGRAMS};
use crate::runtime::{Client, Executable, PjrtExecutable, Source};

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
        &source.encoded_shapes(),
    ]))
}

pub fn load(client: &Arc<Client>, key: Key) -> Option<PjrtExecutable> {
    let bytes = PROGRAMS.get(key)?;
    let _span = crate::span!("cache load", bytes = bytes.len());
    PjrtExecutable::deserialize(client, &bytes)
        .inspect(|_| tracing::debug!("the program came from the cache"))
        .inspect_err(|error| tracing::warn!("cannot load a cached program: {error}"))
        .ok()
}

/// Leaves out a program that may hold an address of this process.
pub fn store(key: Key, executable: &Executable) {
    if executable.signature.as_ref().is_some_and(|signature| !signature.may_hold_address)
        && let Ok(bytes) = executable.pjrt.serialize()
    {
        let _span = crate::span!("cache store", bytes = bytes.len());
        PROGRAMS.put(key, &bytes);
    }
}
