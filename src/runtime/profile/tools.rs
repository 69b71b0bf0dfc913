//! xprof's views of a profile, made by its own library.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;

use libloading::Library;
use once_cell::sync::OnceCell;

use crate::error::{Context, Result};
use crate::host::{self, barrier};
use crate::pjrt::{Value, slice};
use crate::plugin::{XPROF, XPROF_LIBRARY};

type Convert = unsafe extern "C-unwind" fn(
    paths: *const *const c_char,
    num_paths: usize,
    tool: *const c_char,
    keys: *const *const c_char,
    texts: *const *const c_char,
    integers: *const c_int,
    flags: *const bool,
    kinds: *const c_int,
    num_options: c_int,
    data: *mut *mut c_char,
    size: *mut usize,
    success: *mut bool,
) -> *mut c_char;
type Free = unsafe extern "C" fn(*mut c_char);

/// Runs a tool such as `overview_page` on XSpace files. Returns its output, and xprof's flag.
pub fn convert(
    paths: Vec<PathBuf>,
    tool: String,
    options: Vec<(String, Value)>,
) -> Result<(Vec<u8>, bool)> {
    let doing = format!("xprof cannot make {tool:?}");
    host::offload(move || convert_here(&paths, &tool, &options)).context(|| doing)
}

fn convert_here(
    paths: &[PathBuf],
    tool: &str,
    options: &[(String, Value)],
) -> Result<(Vec<u8>, bool)> {
    if paths.is_empty() {
        bail!(InvalidArgument, "no profile was given");
    }
    let mut strings = Vec::new();
    let mut keep = |text: &[u8]| {
        strings.push(CString::new(text).unwrap_or_default());
        strings[strings.len() - 1].as_ptr()
    };
    let mut files = Vec::new();
    for path in paths {
        let file =
            std::fs::canonicalize(path).context(|| format!("cannot read {}", path.display()))?;
        files.push(keep(file.as_os_str().as_encoded_bytes()));
    }
    let (mut keys, mut texts, mut integers, mut flags, mut kinds) =
        <(Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>)>::default();
    for (key, value) in options {
        keys.push(keep(key.as_bytes()));
        texts.push(keep(value.to_string().as_bytes()));
        flags.push(*value == Value::Bool(true));
        let (kind, integer) = match value {
            Value::Bool(_) => (0, 0),
            Value::Integer(integer) => (1, *integer as c_int),
            _ => (2, 0),
        };
        kinds.push(kind);
        integers.push(integer);
    }
    let (tool, (convert, free)) = (keep(tool.as_bytes()), library()?);
    let (mut data, mut size, mut success) = (std::ptr::null_mut(), 0, false);
    // SAFETY: the arrays have these lengths, and the two results are copied before they are freed.
    unsafe {
        let error = barrier::catch(|| {
            convert(
                files.as_ptr(),
                files.len(),
                tool,
                keys.as_ptr(),
                texts.as_ptr(),
                integers.as_ptr(),
                flags.as_ptr(),
                kinds.as_ptr(),
                keys.len() as c_int,
                &mut data,
                &mut size,
                &mut success,
            )
        })?;
        let outcome = match error.is_null() {
            true if !success && size > 0 => {
                Err(error!(InvalidArgument, "{}", crate::pjrt::text(data, size)))
            }
            true => Ok((slice(data.cast::<u8>(), size).to_vec(), success)),
            false => Err(error!(InvalidArgument, "{}", CStr::from_ptr(error).to_string_lossy())),
        };
        free(error);
        free(data);
        outcome
    }
}

fn library() -> Result<(Convert, Free)> {
    static LIBRARY: OnceCell<Library> = OnceCell::new();
    let path = XPROF.dir()?.join(XPROF_LIBRARY);
    if !path.exists() {
        bail!(NotFound, "it is not installed. Run `reactant-extra install xprof`");
    }
    // SAFETY: this is the pinned build, whose functions have these types.
    let load = || unsafe {
        let library = LIBRARY.get_or_try_init(|| Library::new(&path))?;
        Ok((*library.get("XSpaceToToolsData")?, *library.get("FreeString")?))
    };
    load().map_err(|cause: libloading::Error| {
        error!(Internal, "cannot load {}: {cause}", path.display())
    })
}
