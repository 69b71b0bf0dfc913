//! XLA's parser, printer and cost analysis, from jaxlib's library. They may abort, so each request
//! gets a process of its own. A module is an `HloModuleProtoWithConfig`.

use std::ffi::OsStr;

use super::Style;
use crate::error::{Context, Result};
use crate::pjrt::Value;
use crate::plugin::CPU_PLUGIN;
use crate::plugin::jaxlib::{self, HloStyle};
use crate::runtime::Cost;
use crate::worker::{self, Channel, Child, Role};

pub static ROLE: Role = Role { name: "HLO", serve };

pub fn parse(text: &str) -> Result<Vec<u8>> {
    ask(b"parse", text.as_bytes())
}

pub fn convert(stablehlo: &str) -> Result<Vec<u8>> {
    ask(b"convert", stablehlo.as_bytes())
}

pub fn print(module: &[u8], style: Style) -> Result<String> {
    Ok(String::from_utf8_lossy(&ask(&[style as u8], module)?).into_owned())
}

pub fn cost(module: &[u8]) -> Result<Cost> {
    let property = |line: &str| {
        let (key, value) = line.rsplit_once('=')?;
        Some((key.to_owned(), Value::Float(value.parse().ok()?)))
    };
    let lines = ask(b"cost", module)?;
    Ok(Cost::new(&Vec::from_iter(String::from_utf8_lossy(&lines).lines().filter_map(property))))
}

fn ask(action: &[u8], given: &[u8]) -> Result<Vec<u8>> {
    // The library may be one that lies beside ours, where another process would not look.
    let (setting, library) = (CPU_PLUGIN.setting.to_string(), jaxlib::find()?);
    // XLA aborts on a flag that only another plugin knows.
    let environment = [("XLA_FLAGS", OsStr::new("")), (&*setting, library.as_os_str())];
    let start = || Child::spawn(&ROLE, &environment).context(|| "cannot start its process");
    let crashed = |end| error!(Internal, "XLA crashed: it {end}");
    worker::ask_once(ROLE.name, start, &[action, given], crashed)
}

fn serve(channel: &Channel) -> Result<()> {
    let (action, given) = (channel.receive()?, channel.receive()?);
    channel.send_reply(answer(&action, &given))
}

fn answer(action: &[u8], given: &[u8]) -> Result<Vec<u8>> {
    use HloStyle::*;
    let styles = [Default, ShortParsable, Canonical, Fingerprint, ModuleFingerprint];
    let hlo = jaxlib::get()?.hlo();
    let line = |(key, value)| format!("{key}={value}\n").into_bytes();
    Ok(match action {
        b"parse" => hlo.parse(given)?,
        b"convert" => hlo.convert(given)?,
        b"cost" => hlo.cost(given)?.into_iter().flat_map(line).collect(),
        style => hlo.print(given, styles[usize::from(style[0])])?,
    })
}
