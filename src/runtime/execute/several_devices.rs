//! Launches a program on several CPU devices at once.
//!
//! The CPU plugin's devices wait for each other in collectives, on a pool with one thread for each.
//! If one never arrives, because its argument is a failed result or because the pool's threads are
//! stuck behind a long queue, the plugin aborts. So such a program starts only on an idle client,
//! with arguments that are known to be good.

use std::collections::HashSet;
use std::ffi::CStr;
use std::sync::Arc;

use super::in_flight;
use super::launch::{self, Launch};
use crate::error::{Context, Result};
use crate::handlers::SharedFailure;
use crate::host::os;
use crate::host::wait;
use crate::plugin::Plugin;
use crate::runtime::{Buffer, Device, Executable};

/// The flag by which a client's CPU `devices` wait for a slow one however long it
/// takes. XLA reads that limit only from `XLA_FLAGS`, at the first client.
pub fn no_time_limit(plugin: &Plugin, devices: usize) -> String {
    const FLAG: &CStr = c"xla_cpu_collective_call_terminate_timeout_seconds";
    // A plugin aborts on a flag that it does not know.
    match plugin.jaxlib.is_some()
        || devices > 1 && os::has_constant(plugin.api.code_address(), FLAG)
    {
        true => format!("--{}=-1 ", FLAG.to_string_lossy()),
        false => String::new(),
    }
}

/// All devices get the same future, so that a failure on one is the failure of every result.
pub fn launch(
    executable: &Arc<Executable>,
    devices: &[Device],
    arguments: &[Arc<Buffer>],
    donatable: &[u8],
) -> Result<Launch> {
    let mut seen = HashSet::new();
    if let Some(device) = devices.iter().find(|device| !seen.insert(device.id)) {
        bail!(InvalidArgument, "the program cannot run: it has the device {device} twice");
    }
    let (client, mut turn) = (executable.client(), None);
    wait::poll(|| {
        turn = client.several_devices_turn.try_lock();
        turn.is_some()
    })?;
    in_flight::wait_for_client(client)?;
    let count = arguments.len() / devices.len();
    for (index, argument) in arguments.iter().enumerate() {
        argument.ready_storage().context(|| format!("argument {}", index % count))?;
    }
    launch::now(executable, devices, arguments, donatable, Some(SharedFailure::new(devices.len())))
}
