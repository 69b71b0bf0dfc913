//! Writes a program for a plugin that has an MLIR of its own, and so cannot take our parsed module.

use std::borrow::Cow;

use prost::Message;

use super::jax_export::JaxExport;
use super::{Source, read};
use crate::compiler::rewrite::older;
use crate::error::{Code, Context, Error, Result};
use crate::host::{self, settings};
use crate::pjrt::Value;
use crate::plugin::{Plugin, jaxlib};
use crate::runtime::Client;
use crate::worker::{Channel, Child, Ending, Kind, Role, Worker};

/// It is greeted with a [`Target`]. Then it takes a source, and replies with a [`Written`].
pub static ROLE: Role = Role { name: "read", serve };

/// For a plugin that reports no version: the oldest that our own is tested with.
const OLD_STABLEHLO: [i64; 3] = [1, 13, 3];

crate::proto::messages! {
    Target {
        1 platform: String [string],
        /// These are the parts of a version, or none if the plugin does not report it.
        2 stablehlo: Vec<i64> [int64, repeated],
        3 shardy: Vec<i64> [int64, repeated],
    }
    Written {
        /// Empty if the plugin is to read the host's own.
        1 code: Vec<u8> [bytes],
        /// Why we could not write it, though the plugin may yet read it.
        2 obstacle: String [string],
    }
}

/// Has `compile` compile the source in a form that `client`'s plugin reads.
pub fn compile<T>(
    client: &Client,
    source: &Source,
    compile: impl FnOnce(&Source) -> Result<T>,
) -> Result<T> {
    let target = Target {
        platform: client.platform.clone(),
        stablehlo: version(client.plugin, "stablehlo_current_version"),
        shardy: version(client.plugin, "sdy_current_version"),
    };
    let Written { code, obstacle } = match ready_worker(&target)? {
        Some(worker) => ask(worker, source)?,
        None => write(source, &target)?,
    };
    let written = if code.is_empty() {
        Cow::Borrowed(source)
    } else {
        Cow::Owned(Source::checked(code, &[])?)
    };
    // XLA blames whatever it cannot parse on the plugin's age.
    let is_unread = |error: &Error| error.message.contains("Failed to parse using StableHLO");
    compile(&written).map_err(|error| match !obstacle.is_empty() && is_unread(&error) {
        true => Error::new(Code::InvalidArgument, obstacle),
        false => error,
    })
}

fn version(plugin: &Plugin, name: &str) -> Vec<i64> {
    match plugin.attributes().into_iter().flatten().find(|(other, _)| other == name) {
        Some((_, Value::Integers(parts))) => parts,
        _ => Vec::new(),
    }
}

fn write(source: &Source, target: &Target) -> Result<Written> {
    // A plugin may read what we cannot, and needs no jaxlib for a plain module.
    let is_plain = !JaxExport::is_one(source.code());
    let as_it_is = |obstacle: String| Ok(Written { code: Vec::new(), obstacle });
    if is_plain && jaxlib::get().is_err() {
        return as_it_is(String::new());
    }
    let mut program = match read::parse(source)? {
        Err(error) if is_plain => return as_it_is(error.message),
        parsed => parsed?,
    };
    let is_changed = read::prepare(&mut program, source, &target.platform)?;
    let version = match target.stablehlo[..].try_into() {
        Ok(version) => version,
        Err(_) if is_changed => OLD_STABLEHLO,
        Err(_) => return as_it_is(String::new()),
    };
    older::lower(program.module().operation(), version)?;
    let dotted = |[major, minor, patch]: [i64; 3]| format!("{major}.{minor}.{patch}");
    let (version, shardy) = (dotted(version), target.shardy[..].try_into().ok().map(dotted));
    let serialized = program.serialize(&version, shardy.as_deref());
    match serialized.context(|| format!("it has no form in the plugin's StableHLO {version}")) {
        Err(error) if !is_changed => as_it_is(error.message),
        code => Ok(Written { code: code?, obstacle: String::new() }),
    }
}

fn ready_worker(target: &Target) -> Result<Option<Worker>> {
    if !settings::uses_compile_worker() {
        return Ok(None);
    }
    let kind = Kind { name: ROLE.name, key: 0, lasting: 0 };
    // The flags are for the plugin's XLA, and ours would abort on one that it does not know.
    let start = || Child::spawn(&ROLE, &[("XLA_FLAGS", "".as_ref())]);
    super::worker::ready(kind, &target.encode_to_vec(), start)
}

fn ask(worker: Worker, source: &Source) -> Result<Written> {
    let _span = crate::span!("read program");
    let crashed = |Ending { cause, last_lines, .. }| {
        error!(
            Aborted,
            "MLIR {cause} in its worker process; this process is unharmed. {last_lines}"
        )
    };
    let (reply, _) = worker.ask(&[source.code(), &source.encoded_shapes()], crashed)?;
    Ok(Written::decode(&*reply?)?)
}

fn serve(channel: &Channel) -> Result<()> {
    loop {
        let target = Target::decode(&*channel.receive()?)?;
        channel.send_reply(Ok(Vec::new()))?;
        let source = Source::checked(channel.receive()?, &channel.receive()?)?;
        channel.send_reply(host::offload(move || Ok(write(&source, &target)?.encode_to_vec())))?;
    }
}
