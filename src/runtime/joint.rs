//! Launches a program on several CPU devices at once.
//!
//! The CPU plugin's devices wait for each other in collectives, on a pool with one thread for each.
//! If one never arrives, because its argument is a failed result or because the pool's threads are
//! stuck behind a long queue, the plugin aborts. So such a program starts only on an idle client,
//! with arguments that are known to be good.

use std::collections::HashSet;
use std::ffi::{CStr, OsStr};
use std::sync::Arc;

use super::{Buffer, Device, Executable, Future, Launch, in_flight};
use crate::error::{Context, Result};
use crate::handlers::Team;
use crate::host::{self, wait};
use crate::pjrt::Value;
use crate::plugin::Plugin;

/// Runs `create`, which makes a client with `options`, so that its devices wait for a slow one
/// however long it takes. XLA reads that limit only from `XLA_FLAGS`, at the first client.
pub(super) fn without_time_limit<R>(
    plugin: &Plugin,
    options: &[(String, Value)],
    create: impl FnOnce() -> R,
) -> R {
    const FLAG: &CStr = c"xla_cpu_collective_call_terminate_timeout_seconds";
    let has_several = |(name, value): &(String, Value)| {
        name == "cpu_device_count" && matches!(value, Value::Integer(2..))
    };
    // A plugin aborts on a flag that it does not know.
    if !options.iter().any(has_several) || !host::has_constant(plugin.api.table() as usize, FLAG) {
        return create();
    }
    let prepend = |own: Option<&OsStr>| {
        let own = own.unwrap_or_default().to_str()?.trim();
        // Anything but flags names a file of them. The user's come last, and so win.
        (own.is_empty() || own.starts_with('-'))
            .then(|| format!("--{}=-1 {own}", FLAG.to_string_lossy()))
    };
    host::with_edited_variable("XLA_FLAGS", prepend, create)
}

impl Executable {
    /// All devices get the same future, so that a failure on one is the failure of every result.
    pub(super) fn launch_jointly(
        self: &Arc<Self>,
        devices: &[Device],
        arguments: &[Arc<Buffer>],
        donatable: &[u8],
    ) -> Result<Launch> {
        let mut seen = HashSet::new();
        if let Some(device) = devices.iter().find(|device| !seen.insert(device.id)) {
            bail!(InvalidArgument, "the program cannot run: it has the device {device} twice");
        }
        let (client, mut turn) = (self.client(), None);
        wait::poll(|| {
            turn = client.joint_launch.try_lock();
            turn.is_some()
        })?;
        in_flight::wait_for_client(client)?;
        let count = arguments.len() / devices.len();
        for (index, argument) in arguments.iter().enumerate() {
            argument.ready_storage().context(|| format!("argument {}", index % count))?;
        }
        self.launch(devices, arguments, donatable, Some(Team::new(devices.len())))
    }
}

impl Buffer {
    /// The plugin does not know of a joint execution's failure, so it could not pass that on.
    #[inline]
    pub(super) fn wait_if_joint(&self) -> Result<()> {
        self.defined_by.as_deref().filter(|future| future.is_joint()).map_or(Ok(()), Future::wait)
    }
}
