//! The steps that bring a plugin's library into this process, unguarded.

use std::env::consts::{ARCH, OS};
use std::fs::File;
use std::path::Path;

use object::{FileKind, Object, ReadCache};

use super::jaxlib;
use crate::error::{Context, Error, Result};
use crate::host::os::imports;
use crate::host::os::library::Library;
use crate::host::{exceptions, settings};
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
    let (Ok(file), "linux") = (File::open(path).map(ReadCache::new), OS) else {
        return error!(NotFound, "{cause}");
    };
    let is_elf = matches!(FileKind::parse(&file), Ok(FileKind::Elf32 | FileKind::Elf64));
    match object::File::parse(&file).map(|file| format!("{:?}", file.architecture()).to_lowercase())
    {
        _ if !is_elf => error!(InvalidArgument, "it is not a shared library for Linux ({cause})"),
        Ok(theirs) if theirs != ARCH => error!(
            FailedPrecondition,
            "it is built for another architecture: {theirs}, and this machine is {ARCH}"
        ),
        _ if cause.contains("cannot open shared object file") => error!(
            NotFound,
            "a library that it depends on is missing; install it, or add its folder to \
             LD_LIBRARY_PATH ({cause})"
        ),
        _ => error!(FailedPrecondition, "{cause}"),
    }
}

/// Opens it and takes its table. From here on, the plugin logs only
/// from `log_severity` up.
pub fn api(path: &Path, log_severity: usize) -> Result<Api> {
    match jaxlib::recognize(path)? {
        // SAFETY: the table is a static.
        Some(file) => unsafe { Api::new(jaxlib::load(path, file, log_severity)?.table()) },
        None => table(library(path)?, log_severity),
    }
}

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
    if !settings::has_xla_log_level()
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
