//! The process that runs Enzyme's passes. `worker.py` is its side of the protocol.

use std::ffi::OsStr;
use std::io::{self, Write};

use super::python;
use crate::error::{Context, Result};
use crate::host;
use crate::host::disk_cache::{Key, PASSES};
use crate::plugin::{COMPILER, WORKER_FOLDER};
use crate::worker::{Child, Kind, Worker};

const SCRIPT: &str = include_str!("worker.py");
const KIND: Kind = Kind { name: "pass", key: 0, lasting: 4 };
/// A larger module is mostly constants, and would push many programs out of the cache.
const MAX_CACHED_BYTES: usize = 16 << 20;

pub enum Request {
    Passes { pipeline: String, module: String },
    Patterns { options: String, excluded: String },
}

impl Request {
    fn parts(&self) -> [&[u8]; 3] {
        match self {
            Self::Passes { pipeline, module } => ["passes", pipeline, module],
            Self::Patterns { options, excluded } => ["patterns", options, excluded],
        }
        .map(str::as_bytes)
    }
}

/// Answers from the cache, or else from a worker. Ctrl-C ends that worker.
pub fn ask(request: Request) -> Result<String> {
    let [kind, first, second] = request.parts();
    let key = (second.len() <= MAX_CACHED_BYTES)
        .then(|| Key::of(&[COMPILER.folder.as_bytes(), SCRIPT.as_bytes(), kind, first, second]));
    if let Some(cached) = host::blocking(|| PASSES.get(key?)) {
        return Ok(String::from_utf8_lossy(&cached).into_owned());
    }
    let (text, printed) = ask_worker(&request)?;
    if !printed.is_empty() {
        // Passes such as `print-ir` are there to print, and must do so every time.
        let _ = io::stderr().write_all(printed.as_bytes());
    } else if let Some(key) = key {
        host::blocking(|| PASSES.put(key, text.as_bytes()));
    }
    Ok(text)
}

/// Gives the result, and what the worker wrote to its stderr.
fn ask_worker(request: &Request) -> Result<(String, String)> {
    let _span = crate::span!("Enzyme passes");
    let worker = Worker::ready(KIND, &[b"ready", b"", b""], None, start)?.map_err(|end| {
        error!(
            FailedPrecondition,
            "the pass worker did not start. Run `reactant-extra install compiler`\nIt {end}"
        )
    })?;
    let crashed = |end| error!(Internal, "the pass worker crashed: it {end}");
    let (reply, [_, stderr]) = worker.ask(&request.parts(), crashed)?;
    let printed = String::from_utf8_lossy(&stderr).into_owned();
    let message = match reply {
        // A pass can report an error and go on, with what it could not do left out.
        Ok(text) if !printed.contains(": error: ") => {
            let text = String::from_utf8(text).map_err(io::Error::other)?;
            return Ok((text, printed));
        }
        // What MLIR printed has locations. The reply has none, but knows of unknown passes.
        Err(error) if printed.is_empty() => error.message,
        _ => printed,
    };
    bail!(InvalidArgument, "{}", message.trim().trim_start_matches("INVALID_ARGUMENT: "))
}

fn start() -> Result<Child> {
    let (folder, python) =
        (crate::compiler::installed()?.join(WORKER_FOLDER), python::for_worker()?);
    let options = ["-I", "-S", "-c", SCRIPT].map(OsStr::new);
    Child::exec(&[&[python.as_os_str()], &options[..], &[folder.as_os_str()]].concat(), &[])
        .context(|| "cannot start the pass worker")
}
