//! Compiles for the CPU in another process, since XLA's compiler aborts on some programs.
//!
//! A worker serves one compile at a time, and is kept for a while for the next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prost::Message;

use super::options;
use crate::error::{Code, Error, Result};
use crate::handlers::Handler;
use crate::host::housekeeping::Housekeeping;
use crate::host::log;
use crate::host::os;
use crate::pjrt::Value;
use crate::pjrt::sys::*;
use crate::plugin::{Plugin, trial};
use crate::profile::tools;
use crate::runtime::{Client, PjrtExecutable, Source, threads};
use crate::worker::{Channel, Child, Heard};
use crate::{handlers, host, worker};

const ROLE: &str = concat!("compile ", env!("CARGO_PKG_VERSION"));
const LONGEST_IDLE: Duration = Duration::from_secs(2);

struct Idle {
    child: Child,
    plugin: &'static Plugin,
    since: Instant,
}

static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());
static RETIRE: Housekeeping =
    Housekeeping::new("reactant-retire", Duration::from_millis(250), retire);

fn retire() -> bool {
    let is_old = |idle: &mut Idle| idle.since.elapsed() > LONGEST_IDLE;
    // They are reaped after the lock.
    let _old: Vec<_> = IDLE.lock().extract_if(.., is_old).collect();
    !IDLE.lock().is_empty()
}

/// What a worker needs to compile as the host would. It answers with an empty message when it is
/// ready, takes the options and the program, and answers with a [`Verdict`] and the executable.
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

#[derive(Message)]
struct Verdict {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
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
        Some(child) => ask(child, client.plugin, source, rehearsal.as_deref().unwrap_or(options)),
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
    PjrtExecutable::compile(client, source, options)
}

fn ready_worker(client: &Client) -> Result<Option<Child>> {
    let (plugin, api) = (client.plugin, client.api());
    let is_possible = client.is_cpu
        && api.has::<PJRT_Executable_Serialize>()
        && api.has::<PJRT_Executable_DeserializeAndLoad>()
        && host::settings::uses_compile_worker();
    let Some(path) = plugin.path.as_ref().filter(|_| is_possible) else { return Ok(None) };
    let setup = Setup {
        plugin: path.as_os_str().as_encoded_bytes().into(),
        build: plugin.build.clone(),
        log_severity: log::plugin_severity() as u64,
        devices: client.descriptions.len() as i64,
        handlers: handlers::names("cpu"),
        folder: std::env::current_dir().unwrap_or_default().as_os_str().as_encoded_bytes().into(),
    };
    let deadline = trial::Timeout::start()?.deadline();
    let is_ready = |child: &Child| -> Result<bool> {
        let _ = child.channel.send(&setup.encode_to_vec());
        Ok(matches!(child.listen(Some(deadline))?, Heard::Message(_)))
    };
    let take_idle = || {
        let mut idle = IDLE.lock();
        let newest = idle.iter().rposition(|idle| std::ptr::eq(idle.plugin, plugin))?;
        Some(idle.remove(newest).child)
    };
    // One may have been killed while it waited.
    while let Some(child) = take_idle() {
        if is_ready(&child)? {
            return Ok(Some(child));
        }
    }
    match Child::spawn(&[("XLA_FLAGS", plugin.flags())]) {
        Ok(child) if child.channel.send(ROLE.as_bytes()).is_ok() && is_ready(&child)? => {
            tracing::debug!("started a compile worker");
            return Ok(Some(child));
        }
        Ok(child) => tracing::warn!("the compile worker did not start. {}", child.end().last_lines),
        Err(error) => tracing::warn!("cannot start a compile worker: {error}"),
    }
    Ok(None)
}

/// Returns the serialized executable, which is empty if the plugin could not make it.
fn ask(child: Child, plugin: &'static Plugin, source: &Source, options: &[u8]) -> Result<Vec<u8>> {
    let _span = crate::span!("XLA compile");
    let _ = child.channel.send(options).and_then(|()| child.channel.send(source.code()));
    let (Heard::Message(verdict), Heard::Message(bytes)) =
        (child.listen(None)?, child.listen(None)?)
    else {
        let ending = child.end();
        bail!(
            Aborted,
            "XLA's compiler {} in its worker process; this process is unharmed. {}",
            ending.cause(),
            ending.last_lines
        );
    };
    child.pass_on_output();
    IDLE.lock().push(Idle { child, plugin, since: Instant::now() });
    RETIRE.schedule();
    let Verdict { code, message } = Verdict::decode(&*verdict)?;
    Code::try_from(code).map_or(Ok(bytes), |code| Err(Error::new(code, message)))
}

/// The work of a fresh process: whatever the host that started it asks for.
pub fn serve_host(channel: &Channel) {
    match channel.receive() {
        Ok(role) if role == trial::ROLE.as_bytes() => trial::serve(channel),
        Ok(role) if role == tools::ROLE.as_bytes() => tools::serve(channel),
        Ok(role) if role == ROLE.as_bytes() => {
            let mut client = None;
            let Err(error) = (0..).try_for_each(|_: u64| serve_one(channel, &mut client)) else {
                return;
            };
            eprintln!("{error}");
        }
        _ => eprintln!("the library's file has been replaced by another version"),
    }
}

fn serve_one(channel: &Channel, kept: &mut Option<Arc<Client>>) -> Result<()> {
    let setup = Setup::decode(&*channel.receive()?)?;
    let _ = std::env::set_current_dir(os::path_from(&setup.folder));
    let fitting = kept.take().filter(|client| client.descriptions.len() as i64 == setup.devices);
    let client = kept.insert(fitting.map_or_else(|| make_client(&setup), Ok)?).clone();
    setup.handlers.iter().for_each(|name| _ = stand_in(name));
    channel.send(&[])?;

    let (options, code) = (channel.receive()?, channel.receive()?);
    let (verdict, bytes) = match host::offload(move || {
        let source = Source::checked(code);
        let loaded = loop {
            match PjrtExecutable::compile(&client, &source, &options) {
                // The host may have given it to the plugin directly. If not, its load will fail.
                Err(error) if handlers::missing(&error).is_some_and(stand_in) => {}
                compiled => break compiled?,
            }
        };
        Ok(loaded.serialize().unwrap_or_default().into_owned())
    }) {
        Ok(bytes) => (Verdict::default(), bytes),
        Err(Error { code, message }) => (Verdict { code: code as i32, message }, Vec::new()),
    };
    worker::flush_output();
    channel.send(&verdict.encode_to_vec())?;
    Ok(channel.send(&bytes)?)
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
