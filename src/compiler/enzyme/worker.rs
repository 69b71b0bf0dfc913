//! The process that runs Enzyme's passes. `worker.py` is its side of the protocol.
//!
//! A worker starts on first use and serves one request at a time. Threads that ask at once get a
//! worker each.

use std::io::{self, Write};
use std::process::{Command, ExitStatus};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::python;
use crate::error::{Context, Error, Result};
use crate::host::disk_cache::{Key, PASSES};
use crate::plugin::{COMPILER, WORKER_FOLDER};
use crate::worker::{Channel, Printed};
use crate::{host, worker};

const SCRIPT: &str = include_str!("worker.py");
const MAX_IDLE_WORKERS: usize = 4;
/// A larger module is mostly constants, and would push many programs out of the cache.
const MAX_CACHED_BYTES: usize = 16 << 20;

static IDLE: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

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
    let Reply { text, printed } = ask_worker(request)?;
    if !printed.is_empty() {
        // Passes such as `print-ir` are there to print, and must do so every time.
        let _ = io::stderr().write_all(printed.as_bytes());
    } else if let Some(key) = key {
        host::blocking(|| PASSES.put(key, text.as_bytes()));
    }
    Ok(text)
}

struct Reply {
    text: String,
    /// What the worker wrote to its stderr.
    printed: String,
}

fn ask_worker(request: Request) -> Result<Reply> {
    let _span = crate::span!("Enzyme passes");
    let Worker { mut connection, keeper } = Worker::take_idle().map_or_else(Worker::start, Ok)?;
    let (connection, outcome) = host::offload(move || {
        let outcome = connection.exchange(&request);
        Ok((connection, outcome))
    })?;
    let printed = String::from_utf8_lossy(&connection.printed.take()).into_owned();
    let (status, text) = match outcome {
        Ok(reply) => reply,
        Err(_) => return Err(keeper.explain(connection.started, &printed)),
    };
    Worker { connection, keeper }.keep_idle();
    // A pass can report an error and go on, with what it could not do left out.
    if status == "ok" && !printed.contains(": error: ") {
        return Ok(Reply { text, printed });
    }
    // What MLIR printed has locations. The reply has none, but knows of unknown passes.
    let message = if printed.is_empty() { text } else { printed };
    bail!(InvalidArgument, "{}", message.trim().trim_start_matches("INVALID_ARGUMENT: "))
}

struct Worker {
    connection: Connection,
    keeper: Keeper,
}

impl Worker {
    fn start() -> Result<Self> {
        let folder = crate::compiler::installed()?.join(WORKER_FOLDER);
        let mut command = Command::new(python::for_worker()?);
        command.args(["-I", "-S", "-c", SCRIPT]).arg(folder);
        Self::spawn(command).context(|| "cannot start the pass worker")
    }

    fn spawn(mut command: Command) -> io::Result<Self> {
        let (channel, printed) = worker::connect(&mut command)?;
        let connection = Connection { channel, printed, started: false };
        Ok(Self { connection, keeper: Keeper::spawn(command)? })
    }

    fn take_idle() -> Option<Self> {
        let mut idle = IDLE.lock();
        // After a fork, these are the parent's workers, and their keepers do not exist here.
        idle.extract_if(.., |worker| worker.keeper.host != std::process::id())
            .for_each(std::mem::forget);
        // One may have been killed while it waited.
        std::iter::from_fn(|| idle.pop()).find(|worker| worker.connection.channel.is_open())
    }

    fn keep_idle(self) {
        let mut idle = IDLE.lock();
        if idle.len() < MAX_IDLE_WORKERS {
            idle.push(self);
        }
    }
}

/// The thread that starts a worker, and ends it when this is dropped.
///
/// The kernel ends the worker with the thread that started it, so that thread must be ours.
struct Keeper {
    host: u32,
    leash: mpsc::Sender<()>,
    thread: JoinHandle<io::Result<ExitStatus>>,
}

impl Keeper {
    fn spawn(mut command: Command) -> io::Result<Self> {
        let (leash, released) = mpsc::channel();
        let thread = thread::Builder::new().name("reactant-passes".into()).spawn(move || {
            let mut child = command.spawn()?;
            // The command holds the worker's end of the channel, which would hide a crash.
            drop(command);
            let _ = released.recv();
            let _ = child.kill();
            child.wait()
        })?;
        Ok(Self { host: std::process::id(), leash, thread })
    }

    /// The error for a worker that stopped answering.
    fn explain(self, started: bool, printed: &str) -> Error {
        drop(self.leash);
        let end = match self.thread.join() {
            Ok(Ok(status)) => status.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "its thread panicked".into(),
        };
        let printed = printed.trim_end();
        match started {
            true => error!(Internal, "the pass worker crashed ({end})\n{printed}"),
            false => error!(
                FailedPrecondition,
                "the pass worker did not start ({end}). Run `reactant-extra install compiler`\n{printed}"
            ),
        }
    }
}

struct Connection {
    channel: Channel,
    printed: Printed,
    started: bool,
}

impl Connection {
    fn exchange(&mut self, request: &Request) -> io::Result<(String, String)> {
        if !self.started {
            self.receive_reply()?;
            self.started = true;
        }
        request.parts().iter().try_for_each(|part| self.channel.send(part))?;
        self.receive_reply()
    }

    fn receive_reply(&self) -> io::Result<(String, String)> {
        let receive = || String::from_utf8(self.channel.receive()?).map_err(io::Error::other);
        Ok((receive()?, receive()?))
    }
}
