//! Profiles, and xprof's views of them.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Arc;

use super::boundary::{ReactantLastError, ReactantLastErrorCode, guard, guard_free, guard_into};
use super::convert::{count, malloc_copy, output, path, slice, text};
use super::handle::{Handle, handle};
use super::plugin::PJRT_Api;
use crate::error::Result;
use crate::host::trace::{self, Span};
use crate::pjrt::Value;
use crate::plugin::Plugin;
use crate::profile;
use crate::profile::{Server, Session, tools};

/// A profile.
pub struct ProfilerSession;
handle!(ProfilerSession => Session, "a profile");

/// Lets xprof capture profiles of this process.
pub struct ProfilerServer;
handle!(ProfilerServer => Server, "a profiler server");

/// Starts a profile; only one runs at a time. A `host_tracer_level` of 0 records no spans, and a
/// `device_tracer_level` of 0 no device's events. The options go to the plugins that are loaded.
/// Free the result with `ProfilerSessionDelete`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn CreateProfilerSession(
    device_tracer_level: u32,
    host_tracer_level: u32,
    advanced_config_keys: *const *const c_char,
    advanced_config_values: *const *const c_char,
    n_advanced: c_int,
) -> *mut ProfilerSession {
    guard(|| unsafe {
        let advanced =
            pairs(advanced_config_keys, advanced_config_values, n_advanced.into(), |&value| {
                string(value)
            })?;
        let session = Session::start(host_tracer_level, device_tracer_level, advanced)?;
        Ok(ProfilerSession::new(Arc::new(session)))
    })
}

/// Stops the profile and writes `HOST.xplane.pb` and `HOST.trace.json.gz` in the folder
/// `folder/plugins/profile/TIME`. It replaces no file, and may be called again with another folder.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ProfilerSessionCollectData(
    session: *mut ProfilerSession,
    folder: *const c_char,
) {
    guard(|| ProfilerSession::get(session)?.save(&unsafe { path(folder, "folder") }?).map(drop))
}

/// Frees a profile, and stops it if it is running.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ProfilerSessionDelete(session: *mut ProfilerSession) {
    guard_free(|| ProfilerSession::free(session))
}

/// Begins a span of the host's own. The name may end in `#key=value,key=value#`. Returns an ID for
/// `ProfilerActivityEnd`, which is 0 unless a profile runs with a host level of `level` or more.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ProfilerActivityStart(name: *const c_char, level: c_int) -> i64 {
    guard(|| match trace::records(level.max(1) as u32) {
        true => Ok(profile::activity(&unsafe { text(name, "name") }?).into_id() as i64),
        false => Ok(0),
    })
}

/// Ends a span, from any thread. An ID that is 0, ended or of an earlier profile is ignored. Like
/// a function that frees, it leaves the last error alone.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ProfilerActivityEnd(id: i64) {
    guard_free(|| drop(Span::from_id(id as u64)))
}

/// Serves xprof's capture requests on 127.0.0.1 only. Free the result with `ProfilerServerStop`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ProfilerServerStart(port: i32) -> *mut ProfilerServer {
    guard(|| Ok(ProfilerServer::new(Arc::new(Server::start(port)?))))
}

/// Frees a server, and closes its port. A capture that has begun goes on.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ProfilerServerStop(server: *mut ProfilerServer) {
    guard_free(|| ProfilerServer::free(server))
}

/// Includes a plugin in later profiles. Any plugin that this library has loaded or used already is.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn pjrt_client_register_profiler(api: *const PJRT_Api) {
    guard(|| unsafe { Plugin::from_table(api.cast()) }.map(drop))
}

/// Has no effect: `XSpaceToToolsData` needs no remote workers. Reactant.jl calls it first.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn InitializeXProfStubs(_worker_service_address: *const c_char) {
    guard(|| Ok(()))
}

/// Has no effect, and opens no port: see `InitializeXProfStubs`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn StartGrpcServer(_port: c_int) {
    guard(|| Ok(()))
}

/// Runs one of xprof's tools, such as `overview_page` or `trace_viewer`, on XSpace files. It needs
/// `reactant-extra install xprof`. Returns a status. Free `*result_data` and `*error` with `free`.
/// Despite its name, `*is_binary` says that the tool succeeded, as upstream's does.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn XSpaceToToolsData(
    xspace_paths: *const *const c_char,
    num_paths: i64,
    tool_name: *const c_char,
    bool_keys: *const *const c_char,
    bool_values: *const bool,
    bool_count: i64,
    int_keys: *const *const c_char,
    int_values: *const c_int,
    int_count: i64,
    str_keys: *const *const c_char,
    str_values: *const *const c_char,
    str_count: i64,
    result_data: *mut *mut c_char,
    result_size: *mut i64,
    is_binary: *mut bool,
    error: *mut *mut c_char,
) -> c_int {
    let convert = || unsafe {
        let (data, size) =
            (output(result_data, "result_data")?, output(result_size, "result_size")?);
        let flag = output(is_binary, "is_binary")?;
        (*data, *size, *flag) = Default::default();
        let paths = slice(xspace_paths, count(num_paths, "num_paths")?, "xspace_paths")?;
        let paths = paths.iter().map(|&file| path(file, "a path")).collect::<Result<Vec<_>>>()?;
        let options = [
            pairs(bool_keys, bool_values, bool_count, |&value| Ok(Value::Bool(value)))?,
            pairs(int_keys, int_values, int_count, |&value| Ok(Value::Integer(value.into())))?,
            pairs(str_keys, str_values, str_count, |&value| string(value).map(Value::Text))?,
        ];
        let bytes = tools::convert(&paths, &text(tool_name, "tool_name")?, &options.concat())?;
        (*data, *size, *flag) = (malloc_copy(&bytes)?, bytes.len() as i64, true);
        Ok(())
    };
    unsafe {
        guard_into(std::ptr::null_mut(), convert);
        if let Some(error) = error.as_mut() {
            let message =
                ReactantLastError().as_ref().map(|start| CStr::from_ptr(start).to_bytes());
            *error = message.and_then(|message| malloc_copy(message).ok()).unwrap_or_default();
        }
    }
    ReactantLastErrorCode()
}

unsafe fn string(value: *const c_char) -> Result<String> {
    unsafe { text(value, "a setting's name or value") }.map(String::from)
}

unsafe fn pairs<C, T>(
    keys: *const *const c_char,
    values: *const C,
    length: i64,
    read: impl Fn(&C) -> Result<T>,
) -> Result<Vec<(String, T)>> {
    let length = count(length, "the number of settings")?;
    let keys = unsafe { slice(keys, length, "the array of settings' names") }?;
    let values = unsafe { slice(values, length, "the array of settings' values") }?;
    keys.iter()
        .zip(values)
        .map(|(&key, value)| Ok((unsafe { string(key) }?, read(value)?)))
        .collect()
}
