//! Compiles for the CPU in another process, since XLA's compiler aborts on some programs.

use std::io::{self, Write};
use std::sync::Arc;

use prost::Message;

use super::{options, read};
use crate::error::{Code, Result};
use crate::handlers::Handler;
use crate::host::{log, os, settings};
use crate::pjrt::Value;
use crate::pjrt::sys::*;
use crate::plugin::Plugin;
use crate::runtime::{Client, PjrtExecutable, Source, threads};
use crate::worker::{Channel, Child, Ending, Kind, Role, Worker};
use crate::{handlers, host};

/// It is greeted with a [`Setup`]. Then it takes the options and the source, and replies with the
/// executable.
pub static ROLE: Role = Role { name: "compile", serve };

/// What a worker needs to compile as the host would.
#[derive(Message)]
struct Setup {
    #[prost(bytes, tag = "1")]
    plugin: Vec<u8>,
    #[prost(string, optional, tag = "2")]
    build: Option<String>,
    #[prost(uint64, tag = "3")]
    log_severity: u64,
    #[prost(int64, tag = "4")]
    devices: i64,
    #[prost(string, repeated, tag = "5")]
    handlers: Vec<String>,
    #[prost(bytes, tag = "6")]
    folder: Vec<u8>,
}

/// Compiles in a worker if that can be done, and else here.
pub fn compile(
    client: &Arc<Client>,
    source: &Source,
    options: &[u8],
    dumps: bool,
) -> Result<PjrtExecutable> {
    // XLA numbers its dumps by process, so a worker would overwrite an earlier one's. It only
    // rehearses, into a folder of its own.
    let scratch = dumps.then(|| tempfile::tempdir().ok()).flatten();
    let rehearsal = scratch.as_ref().map(|folder| options::dumping_to(options, folder.path()));
    let answer = match ready_worker(client)? {
        Some(worker) => ask(worker, source, rehearsal.as_deref().unwrap_or(options)),
        None => Ok(Vec::new()),
    };
    match (answer, scratch) {
        (Ok(bytes), _) if !dumps && !bytes.is_empty() => {
            match PjrtExecutable::deserialize(client, &bytes) {
                Ok(loaded) => return Ok(loaded),
                Err(error) if handlers::missing(&error).is_some() => return Err(error),
                Err(error) => tracing::info!("cannot load the worker's executable: {error}"),
            }
        }
        (Err(mut crash), Some(folder)) if crash.code == Code::Aborted => {
            crash.message += &format!("\nIts dumps are in {}", folder.keep().display());
            return Err(crash);
        }
        (Err(error), _) if error.code == Code::Aborted || error.code == Code::Cancelled => {
            return Err(error);
        }
        (Err(error), _) if !dumps => return Err(error),
        _ => {}
    }
    tracing::debug!("compiling in the host");
    threads::require_for_compile()?;
    here(client, source, options)
}

/// jaxlib's client shares our MLIR, so it takes the module that we have parsed and prepared. The
/// source for any other has been written for it.
fn here(client: &Arc<Client>, source: &Source, options: &[u8]) -> Result<PjrtExecutable> {
    if client.plugin.jaxlib.is_none() {
        return PjrtExecutable::compile(client, source, options);
    }
    let mut program = read::parse(source)??;
    read::prepare(&mut program, source, &client.platform)?;
    PjrtExecutable::compile_parsed(client, program, options)
}

fn ready_worker(client: &Client) -> Result<Option<Worker>> {
    let (plugin, api) = (client.plugin, client.api());
    let is_possible = client.is_cpu
        && api.has::<PJRT_Executable_Serialize>()
        && api.has::<PJRT_Executable_DeserializeAndLoad>()
        && settings::uses_compile_worker();
    let Some(path) = plugin.path.as_ref().filter(|_| is_possible) else { return Ok(None) };
    let setup = Setup {
        plugin: path.as_os_str().as_encoded_bytes().into(),
        build: plugin.build.clone(),
        log_severity: log::plugin_severity() as u64,
        devices: client.descriptions.len() as i64,
        handlers: handlers::names("cpu"),
        folder: std::env::current_dir().unwrap_or_default().as_os_str().as_encoded_bytes().into(),
    };
    let kind = Kind { name: ROLE.name, key: std::ptr::from_ref(plugin) as usize, lasting: 0 };
    let start = || Child::spawn(&ROLE, &[("XLA_FLAGS", plugin.flags())]);
    ready(kind, &setup.encode_to_vec(), start)
}

/// There is none if it cannot be started, and the work is then the host's.
pub(super) fn ready(
    kind: Kind,
    greeting: &[u8],
    start: impl FnOnce() -> Result<Child>,
) -> Result<Option<Worker>> {
    let name = kind.name;
    match Worker::ready(kind, &[greeting], Some(settings::plugin_timeout()?), start) {
        Ok(Ok(worker)) => return Ok(Some(worker)),
        Ok(Err(ending)) => {
            tracing::warn!("the {name} worker did not start. {}", ending.last_lines)
        }
        Err(error) if error.code == Code::Cancelled => return Err(error),
        Err(error) => tracing::warn!("cannot start a {name} worker: {error}"),
    }
    Ok(None)
}

/// Returns the serialized executable, which is empty if the plugin could not make it.
fn ask(worker: Worker, source: &Source, options: &[u8]) -> Result<Vec<u8>> {
    let _span = crate::span!("XLA compile");
    let crashed = |Ending { cause, last_lines, .. }| {
        error!(
            Aborted,
            "XLA's compiler {cause} in its worker process; this process is unharmed. {last_lines}"
        )
    };
    let request = [options, source.code(), &source.encoded_shapes()];
    let (reply, [stdout, stderr]) = worker.ask(&request, crashed)?;
    let _ = io::stdout().write_all(&stdout).and_then(|()| io::stdout().flush());
    let _ = io::stderr().write_all(&stderr);
    reply
}

fn serve(channel: &Channel) -> Result<()> {
    let mut client = None;
    loop {
        serve_one(channel, &mut client)?;
    }
}

fn serve_one(channel: &Channel, kept: &mut Option<Arc<Client>>) -> Result<()> {
    let setup = Setup::decode(&*channel.receive()?)?;
    let _ = std::env::set_current_dir(os::path_from(&setup.folder));
    let fitting = kept.take().filter(|client| client.descriptions.len() as i64 == setup.devices);
    let client = kept.insert(fitting.map_or_else(|| make_client(&setup), Ok)?).clone();
    setup.handlers.iter().for_each(|name| _ = stand_in(name));
    channel.send_reply(Ok(Vec::new()))?;

    let options = channel.receive()?;
    let source = Source::checked(channel.receive()?, &channel.receive()?)?;
    let executable = host::offload(move || {
        let loaded = loop {
            match here(&client, &source, &options) {
                // The host may have given it to the plugin directly. If not, its load will fail.
                Err(error) if handlers::missing(&error).is_some_and(stand_in) => {}
                compiled => break compiled?,
            }
        };
        Ok(loaded.serialize().unwrap_or_default().into_owned())
    });
    // SAFETY: NULL stands for all streams. What XLA has printed must be out before the host looks.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    channel.send_reply(executable)
}

/// The compiler only asks whether a handler exists. Says whether this one is new.
fn stand_in(name: &str) -> bool {
    !handlers::names("cpu").iter().any(|known| known == name)
        && handlers::register(name, "cpu", Handler::Native(|_| Ok(()))).is_ok()
}

fn make_client(setup: &Setup) -> Result<Arc<Client>> {
    let path = &os::path_from(&setup.plugin);
    let plugin = Plugin::load_untried(path, setup.log_severity as usize)?;
    if plugin.build != setup.build {
        bail!(FailedPrecondition, "{plugin} has changed since the host loaded it");
    }
    // An older plugin may not know the option.
    Client::new(plugin, &[("cpu_device_count".into(), Value::Integer(setup.devices))])
        .or_else(|_| Client::new(plugin, &[]))
}
