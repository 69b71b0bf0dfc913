//! The steps that bring a plugin's library into this process, unguarded.

use std::io::Read;
use std::path::Path;

use crate::error::{Context, Error, Result};
use crate::host::exceptions;
use crate::host::os::imports;
use crate::host::os::library::Library;
use crate::pjrt::Api;
use crate::pjrt::sys::*;

/// Runs its constructors. The library is never unloaded.
pub fn library(path: &Path) -> Result<Library> {
    Library::open(path)
        .context(|| "one of its constructors failed")?
        .map_err(|cause| explain(path, &cause))
}

/// The loader says "No such file" of a library that is missing, incomplete or for another machine.
fn explain(path: &Path, cause: &str) -> Error {
    const MACHINES: [(u8, &str); 6] = [
        (3, "x86"),
        (21, "powerpc64"),
        (40, "arm"),
        (62, "x86_64"),
        (183, "aarch64"),
        (243, "riscv64"),
    ];
    let (mut header, ours) = ([0; 20], std::env::consts::ARCH);
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut header));
    let machine = MACHINES.iter().find(|(code, _)| [*code, 0] == header[18..]);
    match machine.map_or("an unknown one", |(_, name)| name) {
        _ if read.is_err() || std::env::consts::OS != "linux" => error!(NotFound, "{cause}"),
        _ if !header.starts_with(b"\x7fELF") => {
            error!(InvalidArgument, "it is not a shared library for Linux ({cause})")
        }
        theirs if theirs != ours => error!(
            FailedPrecondition,
            "it is built for another architecture: {theirs}, and this machine is {ours}"
        ),
        _ if cause.contains("cannot open shared object file") => error!(
            NotFound,
            "a library that it depends on is missing; install it, or add its folder to \
             LD_LIBRARY_PATH ({cause})"
        ),
        _ => error!(FailedPrecondition, "{cause}"),
    }
}

/// From here on, the plugin logs only from `log_severity` up.
pub fn table(library: Library, log_severity: usize) -> Result<Api> {
    type GetPjrtApi = unsafe extern "C-unwind" fn() -> *const PJRT_Api;
    let Some(symbol) = library.symbol(c"GetPjrtApi") else {
        bail!(NotFound, "it has no symbol GetPjrtApi, so it is not a PJRT plugin");
    };
    // SAFETY: PJRT fixes this function's signature, and that of its result.
    let api = unsafe {
        let get_api: GetPjrtApi = std::mem::transmute(symbol);
        Api::new(exceptions::catch(|| get_api()).context(|| "GetPjrtApi failed")?)?
    };
    // XLA takes its log level from this variable alone, and without it prints everything.
    if std::env::var_os("TF_CPP_MIN_LOG_LEVEL").is_none()
        && let Err(reason) = imports::quieten(api.code_address(), log_severity)
    {
        tracing::info!("cannot filter the plugin's log: {reason}");
    }
    Ok(api)
}

pub fn initialize(api: Api) -> Result<()> {
    if api.has::<PJRT_Plugin_Initialize>() {
        // SAFETY: it takes no pointers.
        unsafe { api.call(PJRT_Plugin_Initialize::default()) }?;
    }
    Ok(())
}
