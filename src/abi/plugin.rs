//! Loading plugins, and making clients of them.

use std::ffi::{c_char, c_int};

use super::boundary::{ReactantLastErrorCode, guard, guard_into};
use super::client::PjRtClient;
use super::convert::{path, slice, text};
use crate::error::Result;
use crate::host::settings;
use crate::pjrt::Value;
use crate::plugin::Plugin;
use crate::runtime::Client;

/// A plugin's table of functions, as XLA's pjrt_c_api.h defines it.
#[allow(non_camel_case_types)]
pub struct PJRT_Api;

/// Which member of a `ReactantOption` holds its value.
#[repr(C)]
#[derive(Clone, Copy, Debug, prost::Enumeration)]
#[allow(non_camel_case_types)]
pub enum ReactantOptionKind {
    REACTANT_OPTION_STRING = 0,
    REACTANT_OPTION_INTEGER = 1,
    REACTANT_OPTION_INTEGERS = 2,
    REACTANT_OPTION_REAL = 3,
    /// In `integer`.
    REACTANT_OPTION_BOOL = 4,
}

/// One of a plugin's create options. Its kind must be the one that the plugin expects.
#[repr(C)]
pub struct ReactantOption {
    pub name: *const c_char,
    /// A `ReactantOptionKind`.
    pub kind: i32,
    pub string: *const c_char,
    pub integer: i64,
    pub integers: *const i64,
    pub num_integers: usize,
    pub real: f64,
}

impl ReactantOption {
    unsafe fn read(&self) -> Result<(String, Value)> {
        use ReactantOptionKind::*;
        let name = unsafe { text(self.name, "an option's name") }?.into_owned();
        let value = match self.kind.try_into() {
            Ok(REACTANT_OPTION_STRING) => Value::Text(unsafe { text(self.string, &name) }?.into()),
            Ok(REACTANT_OPTION_INTEGER) => Value::Integer(self.integer),
            Ok(REACTANT_OPTION_INTEGERS) => {
                Value::Integers(unsafe { slice(self.integers, self.num_integers, &name) }?.into())
            }
            Ok(REACTANT_OPTION_REAL) => Value::Float(self.real as f32),
            Ok(REACTANT_OPTION_BOOL) => Value::Bool(self.integer != 0),
            Err(_) => {
                bail!(InvalidArgument, "the option {name:?} has the unknown kind {}", self.kind)
            }
        };
        Ok((name, value))
    }
}

/// Makes a client on the CPU plugin, which it looks for at `REACTANT_CPU_PLUGIN`, then beside this
/// library, then where `reactant-extra install cpu` puts it. The client has one device, or as many as
/// `--xla_force_host_platform_device_count` in `XLA_FLAGS` says. Unless `asynchronous` is set, an
/// execution returns only when it is done. `node_id` must be 0. Free it with `FreeClient`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn MakeCPUClient(asynchronous: u8, node_id: c_int) -> *mut PjRtClient {
    guard(|| {
        if node_id != 0 {
            bail!(
                Unimplemented,
                "cannot make a CPU client for node {node_id}: the CPU plugin has no collectives between processes"
            );
        }
        Ok(PjRtClient::open(Client::cpu(asynchronous != 0)?))
    })
}

/// Makes a client of the plugin at `library_path`, with named create options. Free it with
/// `FreeClient`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantClientCreate(
    library_path: *const c_char,
    options: *const ReactantOption,
    num_options: usize,
) -> *mut PjRtClient {
    guard(|| unsafe {
        let options = slice(options, num_options, "options")?.iter().map(|option| option.read());
        let options = options.collect::<Result<Vec<_>>>()?;
        Ok(PjRtClient::open(Client::new(
            Plugin::load(&path(library_path, "library_path")?)?,
            &options,
        )?))
    })
}

unsafe fn load(device_type: *const c_char, library_path: *const c_char) -> Result<&'static Plugin> {
    let (name, path) =
        unsafe { (text(device_type, "device_type")?, path(library_path, "library_path")?) };
    Plugin::load(&path).inspect(|plugin| plugin.set_name(&name))
}

/// Loads a plugin under the name `device_type`. It and its table stay for the life of the process.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn LoadPjrtPlugin(
    device_type: *const c_char,
    library_path: *const c_char,
    error: *mut *const c_char,
) -> *const PJRT_Api {
    unsafe { guard_into(error, || Ok(load(device_type, library_path)?.api.table().cast())) }
}

/// Initializes the plugin that was loaded as `device_type`. Returns a status code.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn InitializePjrtPlugin(
    device_type: *const c_char,
    error: *mut *const c_char,
) -> c_int {
    unsafe {
        guard_into(error, || Plugin::named(&text(device_type, "device_type")?)?.initialize())
    };
    ReactantLastErrorCode()
}

/// Loads and initializes any PJRT plugin, and makes a client with the plugin's default options.
/// `client_name` is not used. Free the client with `FreeClient`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn MakeClientUsingPluginAPI(
    device_type: *const c_char,
    library_path: *const c_char,
    client_name: *const c_char,
    error: *mut *const c_char,
) -> *mut PjRtClient {
    let _ = client_name;
    unsafe {
        guard_into(error, || {
            Ok(PjRtClient::open(Client::new(load(device_type, library_path)?, &[])?))
        })
    }
}

/// As `MakeClientUsingPluginAPI`, for a table that the host has. It must never be unloaded.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn MakeClientFromApi(
    api: *const PJRT_Api,
    device_type: *const c_char,
    client_name: *const c_char,
    error: *mut *const c_char,
) -> *mut PjRtClient {
    let _ = client_name;
    unsafe {
        guard_into(error, || {
            let plugin = Plugin::from_table(api.cast())?;
            plugin.set_name(&text(device_type, "device_type")?);
            Ok(PjRtClient::open(Client::new(plugin, &[])?))
        })
    }
}

/// As `MakeClientUsingPluginAPI`, for the libtpu at `TPU_LIBRARY_PATH`, or else at `tpu_path`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn MakeTPUClient(
    tpu_path: *const c_char,
    error: *mut *const c_char,
) -> *mut PjRtClient {
    unsafe { guard_into(error, || Ok(PjRtClient::open(Client::new(load_tpu(tpu_path)?, &[])?))) }
}

pub(super) unsafe fn load_tpu(tpu_path: *const c_char) -> Result<&'static Plugin> {
    let given = || unsafe { path(tpu_path, "TPU_LIBRARY_PATH is not set, and tpu_path") };
    let path = settings::TPU_PLUGIN.get().map_or_else(given, Ok)?;
    Plugin::load(&path).inspect(|plugin| plugin.set_name("tpu"))
}
