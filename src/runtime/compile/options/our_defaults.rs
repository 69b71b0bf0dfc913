//! Where our debug options differ from XLA's own defaults.

use crate::proto::compile_options::{Override, debug};
use crate::runtime::Client;

/// Each comes with the number of its field in `DebugOptions`.
pub fn choose(client: &Client) -> Vec<(u32, Override)> {
    if !client.is_cpu {
        return Vec::new();
    }
    // XLA's default lets `maximum` and `minimum` lose a NaN, against StableHLO's specification.
    let keep_nans = Override::flag("xla_cpu_enable_fast_min_max", false);
    let mut chosen = vec![(debug::CPU_FAST_MIN_MAX, keep_nans)];
    // Hosts take an executable's shardings as tiles. An older plugin refuses the option.
    if client.plugin.jaxlib.is_some() {
        chosen.push((debug::NAMED_SHARDINGS, Override::flag("xla_enable_hlo_sharding_v3", false)));
    }
    chosen
}
