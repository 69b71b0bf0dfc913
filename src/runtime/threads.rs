//! The threads that XLA starts. It aborts if one cannot start, so we look for room first.

use crate::error::Result;
use crate::host;
use crate::host::os::limits;
use crate::plugin::Plugin;

/// A client has pools, each as large as the cores or the CPU devices, and a thread for launches.
pub fn require_for_client(plugin: &Plugin, cpu_devices: usize) -> Result<()> {
    let set = host::settings::xla_cores();
    let set = set.iter().flatten().find_map(|text| text.to_str()?.trim().parse().ok());
    let pool = set.unwrap_or_else(limits::cores).max(cpu_devices);
    let pools = if plugin.jaxlib.is_some() { 4 } else { 2 };
    host::blocking(|| limits::require_threads(pool.saturating_mul(pools).saturating_add(1)))
}

/// The compiler's pools grow to the number of cores.
pub fn require_for_compile() -> Result<()> {
    limits::require_threads(2 * limits::cores())
}
