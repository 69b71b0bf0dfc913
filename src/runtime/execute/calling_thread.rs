//! Runs a short program on the caller's thread.
//!
//! The CPU plugin hands any program of 1,000 operations to another thread, which costs more than a
//! million of them. It does not if it believes the caller to be in a host callback, and so we tell
//! it that. Where we cannot, the program is only slower.

use std::collections::BTreeMap;
use std::fs::File;

use parking_lot::Mutex;

use crate::error::Result;
use crate::host::os::thread_variable::ThreadVariable;
use crate::plugin::Plugin;
use crate::runtime::Executable;

/// `xla::on_send_guard`, in xla/pjrt/host_callback.cc: the depth of host callbacks.
const IN_CALLBACK: &std::ffi::CStr = c"_ZN3xlaL13on_send_guardE";

/// Operations and bytes together: at most a few hundred microseconds.
const SHORT: f32 = 4e6;

/// The switch to raise while a program is launched, if it is short.
pub fn switch_for(executable: &Executable) -> Option<ThreadVariable> {
    let (client, signature) = (executable.client(), executable.signature.as_ref()?);
    let rounds = signature.loop_rounds? as f32;
    let bytes =
        signature.parameters.iter().chain(&signature.results).map(|shape| shape.bytes() as f32);
    if !client.is_cpu
        || executable.devices.len() != 1
        || signature.has_custom_call
        || executable.pjrt.is_deep
        || bytes.sum::<f32>() > SHORT
    {
        return None;
    }
    let cost = executable.pjrt.cost().ok()?;
    let work = rounds * (cost.flops + 8.0 * cost.transcendentals + cost.bytes_accessed);
    let find = || {
        find(client.plugin)
            .inspect_err(|reason| tracing::info!("short programs run on XLA's threads: {reason}"))
            .ok()
    };
    // Reading a plugin's symbol table takes many megabytes, so its clients share the answer.
    static FOUND: Mutex<BTreeMap<usize, Option<ThreadVariable>>> = Mutex::new(BTreeMap::new());
    let table = client.api().table() as usize;
    (work <= SHORT).then(|| *FOUND.lock().entry(table).or_insert_with(find))?
}

fn find(plugin: &Plugin) -> Result<ThreadVariable> {
    let path = plugin.path.as_ref().ok_or_else(|| error!(NotFound, "the plugin has no file"))?;
    let file = File::open(path)?;
    if !plugin.is_unchanged_on_disk() {
        bail!(FailedPrecondition, "the plugin's file has changed since it was loaded");
    }
    // SAFETY: the file is the loaded one, and XLA itself raises the variable around callbacks.
    unsafe { ThreadVariable::find(&file, plugin.api.table() as usize, IN_CALLBACK) }
}
