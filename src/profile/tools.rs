//! xprof's views of a profile. Its library logs a great deal and may abort, so it runs
//! in a process of its own.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};

use libloading::Library;
use prost::Message;

use crate::error::{Context, Result};
use crate::pjrt::{Value, slice};
use crate::plugin::{XPROF, XPROF_LIBRARY};
use crate::worker::{self, Channel, Child, Role};

pub static ROLE: Role = Role { name: "xprof", serve };

type Convert = unsafe extern "C" fn(
    paths: *const *const c_char,
    num_paths: usize,
    tool: *const c_char,
    keys: *const *const c_char,
    texts: *const *const c_char,
    integers: *const c_int,
    flags: *const bool,
    kinds: *const c_int,
    num_options: c_int,
    data: *mut *const u8,
    size: *mut usize,
    success: *mut bool,
) -> *const c_char;

/// An option is at one index of all the last four lists, as xprof takes it.
#[derive(Message)]
struct Request {
    #[prost(bytes, repeated, tag = "1")]
    paths: Vec<Vec<u8>>,
    #[prost(bytes, tag = "2")]
    tool: Vec<u8>,
    #[prost(bytes, repeated, tag = "3")]
    keys: Vec<Vec<u8>>,
    #[prost(int32, repeated, tag = "4")]
    kinds: Vec<c_int>,
    #[prost(int32, repeated, tag = "5")]
    integers: Vec<c_int>,
    #[prost(bytes, repeated, tag = "6")]
    texts: Vec<Vec<u8>>,
}

/// Runs a tool such as `overview_page` on XSpace files.
pub fn convert(paths: &[PathBuf], tool: &str, options: &[(String, Value)]) -> Result<Vec<u8>> {
    let ask = || {
        let request = Request::new(paths, tool, options)?.encode_to_vec();
        library()?;
        let start = || Child::spawn(&ROLE, &[]).context(|| "cannot start its process");
        worker::ask_once(ROLE.name, start, &[&request], |end| error!(Aborted, "its process {end}"))
    };
    ask().context(|| format!("xprof cannot make {tool:?} of {paths:?}"))
}

impl Request {
    fn new(paths: &[PathBuf], tool: &str, options: &[(String, Value)]) -> Result<Self> {
        if paths.is_empty() {
            bail!(InvalidArgument, "no profile was given");
        }
        let mut request = Self { tool: tool.into(), ..Default::default() };
        for path in paths {
            path.metadata().context(|| format!("cannot read {}", path.display()))?;
            // xprof would take a path with a scheme for a remote file.
            let path = PathBuf::from_iter(std::path::absolute(path)?.components());
            request.paths.push(path.into_os_string().into_encoded_bytes());
        }
        for (key, value) in options {
            let (kind, integer) = match value {
                Value::Bool(flag) => (0, (*flag).into()),
                Value::Integer(integer) => (1, *integer as c_int),
                _ => (2, 0),
            };
            request.keys.push(key.as_bytes().into());
            request.kinds.push(kind);
            request.integers.push(integer);
            request.texts.push(value.to_string().into());
        }
        Ok(request)
    }
}

fn library() -> Result<PathBuf> {
    let missing = || error!(NotFound, "it is not installed. Run `reactant-extra install xprof`");
    Some(XPROF.dir()?.join(XPROF_LIBRARY)).filter(|path| path.exists()).ok_or_else(missing)
}

/// Answers one request. The process then ends, so nothing is freed.
fn serve(channel: &Channel) -> Result<()> {
    let request = Request::decode(&*channel.receive()?)?;
    channel.send_reply(library().and_then(|library| run(&library, request)))
}

fn run(
    library: &Path,
    Request { paths, tool, keys, kinds, integers, texts }: Request,
) -> Result<Vec<u8>> {
    let string = |text: Vec<u8>| CString::new(text).unwrap_or_default().into_raw().cast_const();
    let [paths, keys, texts] =
        [paths, keys, texts].map(|list| Vec::from_iter(list.into_iter().map(string)));
    let flags = Vec::from_iter(integers.iter().map(|&integer| integer != 0));
    let (mut data, mut size, mut success) = (std::ptr::null(), 0, false);
    // SAFETY: this is the pinned build, whose function has this type. The arrays have these lengths.
    unsafe {
        let convert = Library::new(library)
            .and_then(|library| {
                Ok(*Box::leak(Box::new(library)).get::<Convert>("XSpaceToToolsData")?)
            })
            .map_err(|cause| error!(Internal, "cannot load {}: {cause:?}", library.display()))?;
        let error = convert(
            paths.as_ptr(),
            paths.len(),
            string(tool),
            keys.as_ptr(),
            texts.as_ptr(),
            integers.as_ptr(),
            flags.as_ptr(),
            kinds.as_ptr(),
            keys.len() as c_int,
            &mut data,
            &mut size,
            &mut success,
        );
        if !error.is_null() {
            bail!(InvalidArgument, "{}", CStr::from_ptr(error).to_string_lossy());
        }
        match slice(data, size) {
            data if success => Ok(data.into()),
            why => bail!(InvalidArgument, "{}", String::from_utf8_lossy(why)),
        }
    }
}
