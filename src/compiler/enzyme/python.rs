//! The CPython that the pass worker runs in.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::error::{Context, Result};
use crate::host::folders;
use crate::host::settings::PYTHON;

/// Prints the interpreter's own path, which gets past the shims of version managers.
const PROBE: &str = "import sys, ctypes
if (sys.implementation.name, sys.version_info[:2]) == ('cpython', (3, 11)): print(sys.executable)";

/// The file in which `choose` leaves its choice.
fn record() -> Result<PathBuf> {
    Ok(crate::compiler::installed()?.join("python"))
}

pub(crate) fn for_worker() -> Result<PathBuf> {
    if let Some(path) = PYTHON.get() {
        return Ok(path);
    }
    fs::read_to_string(record()?).map(PathBuf::from).map_err(|_| {
        error!(
            FailedPrecondition,
            "no Python is set up for the pass worker: run `reactant-extra install compiler`"
        )
    })
}

/// Makes `python` the interpreter of the installed worker.
pub fn choose(python: &str) -> Result<()> {
    let record = record()?;
    // A data folder that is set up may be shared, and read-only.
    if fs::read_to_string(&record).is_ok_and(|chosen| chosen == python) {
        return Ok(());
    }
    folders::write_atomically(&record, |file| file.write_all(python.as_bytes()))
        .context(|| format!("cannot write {}", record.display()))
}

/// Finds CPython 3.11, the one version that Enzyme's wheel loads into.
pub fn find() -> Result<String> {
    if let Some(python) = PYTHON.get() {
        return probe(&python).ok_or_else(|| {
            error!(
                FailedPrecondition,
                "{PYTHON} is {python:?}, which is not CPython 3.11 with ctypes"
            )
        });
    }
    let from_uv = || output_of(Command::new("uv").args(["python", "find", "--system", "3.11"]));
    let from_pyenv =
        || Some(output_of(Command::new("pyenv").args(["prefix", "3.11"]))? + "/bin/python");
    let found = ["python3.11", "python3", "python"].into_iter().find_map(probe);
    match found.or_else(|| probe(from_uv()?)).or_else(|| probe(from_pyenv()?)) {
        Some(python) => Ok(python),
        None => bail!(
            FailedPrecondition,
            "Enzyme's passes need CPython 3.11, and none was found. Get it from your package \
             manager or with `uv python install 3.11`, or set {PYTHON} to its path. Then run \
             this command again"
        ),
    }
}

fn probe(python: impl AsRef<OsStr>) -> Option<String> {
    output_of(Command::new(python).args(["-I", "-c", PROBE]))
}

fn output_of(command: &mut Command) -> Option<String> {
    let output =
        command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    let text = String::from_utf8(output.stdout).ok()?;
    Some(text.trim_end().to_owned()).filter(|text| !text.is_empty())
}
