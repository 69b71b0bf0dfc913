//! What only jaxlib's build of XLA offers. Each request runs `toolkit.py` in a process of its own.

use std::ffi::OsStr;

use super::Style;
use crate::compiler::enzyme::python;
use crate::error::{Context, Result};
use crate::pjrt::Value;
use crate::plugin::HLO_TOOLKIT;
use crate::runtime::Cost;
use crate::worker::{self, Child};

/// Returns an `HloModuleProto`.
pub fn parse(text: &str) -> Result<Vec<u8>> {
    ask("parse", text.as_bytes())
}

pub fn print(proto: &[u8], style: Style) -> Result<String> {
    Ok(String::from_utf8_lossy(&ask(&format!("{style:?}"), proto)?).into_owned())
}

pub fn cost(proto: &[u8]) -> Result<Cost> {
    let property = |line: &str| {
        let (key, value) = line.rsplit_once('=')?;
        Some((key.to_owned(), Value::Float(value.parse().ok()?)))
    };
    let lines = ask("cost", proto)?;
    Ok(Cost::new(&Vec::from_iter(String::from_utf8_lossy(&lines).lines().filter_map(property))))
}

fn ask(action: &str, given: &[u8]) -> Result<Vec<u8>> {
    let folder = HLO_TOOLKIT.dir()?;
    if !folder.exists() {
        bail!(NotFound, "this needs XLA's parser and printer. Run `reactant-extra install hlo`");
    }
    let python = python::find()?;
    let command = [&*python, "-I", "-S", "-c", include_str!("toolkit.py"), action].map(OsStr::new);
    // jaxlib's XLA aborts on a flag that only the plugin's knows.
    let start = || {
        Child::exec(
            &[&command[..], &[folder.as_os_str()]].concat(),
            &[("XLA_FLAGS", OsStr::new(""))],
        )
        .context(|| "cannot run Python")
    };
    worker::ask_once("HLO", start, &[given], |end| error!(Internal, "XLA crashed: it {end}"))
}
