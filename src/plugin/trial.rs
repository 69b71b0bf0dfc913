//! Tries a plugin in a throwaway process before it enters the host.
//!
//! A fork of the calling thread comes first, since a plugin may depend on the host's state, such as
//! its Python. A fork can stall on a lock that another thread held, so it is retried, and then a
//! fresh process decides.

use std::path::Path;
use std::time::{Duration, Instant};

use super::{jaxlib, open};
use crate::error::{Error, Result};
use crate::host;
use crate::host::exceptions;
use crate::host::os;
use crate::pjrt::Value;
use crate::pjrt::sys::*;
use crate::worker::{Channel, Child, Heard, Role};

const FORKS: usize = 6;
/// Warnings and errors, which often hold the cause of a later abort.
const LOG_SEVERITY: usize = 1;

/// It takes a plugin's path, and a byte that says whether to make a client. It replies with each stage
/// that it enters, and then with nothing or with its refusal.
pub static ROLE: Role = Role { name: "trial", serve };

/// The time that one load has, its trial included.
#[derive(Clone, Copy)]
pub struct Timeout {
    start: Instant,
    length: Duration,
}

impl Timeout {
    pub fn start() -> Result<Self> {
        Ok(Self { start: Instant::now(), length: host::settings::plugin_timeout()? })
    }

    pub fn deadline(self) -> Instant {
        self.start + self.length
    }

    pub fn error(self, stage: &str) -> Error {
        let length = self.length;
        error!(
            DeadlineExceeded,
            "it timed out in {stage} after {length:?}. If it is only slow, raise \
             REACTANT_PLUGIN_TIMEOUT"
        )
    }
}

enum Outcome {
    Passed,
    Refused(Error),
    Died(Error),
    /// Unlike a timeout, it leaves time for another try.
    Deadlocked(Error),
    TimedOut(Error),
    /// The trial itself failed.
    Void,
}

/// Says whether it passed with the host's state. If not, it may yet hang in the host.
pub fn run(path: &Path, make_client: bool, timeout: Timeout) -> Result<bool> {
    let request = [path.as_os_str().as_encoded_bytes(), &[make_client.into()]];
    let (mut death, mut stall) = (None, None);
    for _ in 0..FORKS {
        let Ok(child) = Child::fork(serve) else { break };
        // The other half is for the fresh process, or for the load itself.
        match follow(child, &request, timeout.start + timeout.length / 2, timeout)? {
            Outcome::Passed => return Ok(true),
            Outcome::Refused(error) => return Err(error),
            // One death may come from another thread's half-done work.
            Outcome::Died(error) if death.is_some() => return Err(error),
            Outcome::Died(error) => death = Some(error),
            Outcome::Deadlocked(error) => stall = Some(error),
            Outcome::TimedOut(error) => {
                stall = Some(error);
                break;
            }
            Outcome::Void => break,
        }
        tracing::debug!("a fork gave no verdict on {}", path.display());
    }
    death.map_or(Ok(()), Err)?;

    tracing::info!("a fresh process tries {}", path.display());
    let follow = |child| follow(child, &request, timeout.deadline(), timeout);
    match Child::spawn(&ROLE, &[]).map_or(Ok(Outcome::Void), follow)? {
        Outcome::Passed => Ok(false),
        Outcome::Void => {
            let stall = stall.map_or_else(String::new, |stall| format!(". In a fork, {stall}"));
            tracing::warn!("no process could try {}{stall}", path.display());
            Ok(false)
        }
        Outcome::Refused(error)
        | Outcome::Died(error)
        | Outcome::Deadlocked(error)
        | Outcome::TimedOut(error) => Err(error),
    }
}

fn follow(
    child: Child,
    mut request: &[&[u8]],
    deadline: Instant,
    timeout: Timeout,
) -> Result<Outcome> {
    let mut stage = None;
    let heard = loop {
        match child.ask(std::mem::take(&mut request), Some(deadline))? {
            Heard::Reply(Ok(next)) if next.is_empty() => return Ok(Outcome::Passed),
            Heard::Reply(Ok(next)) => stage = String::from_utf8(next).ok(),
            last => break last,
        }
    };
    let ending = child.end();
    let with_last_lines =
        |Error { code, message }| Error::new(code, format!("{message}. {}", ending.last_lines));
    let timed_out = with_last_lines(timeout.error(stage.as_deref().unwrap_or("starting")));
    Ok(match (heard, stage) {
        (Heard::Reply(Err(refusal)), _) => Outcome::Refused(with_last_lines(refusal)),
        (Heard::Deadlocked, _) => Outcome::Deadlocked(timed_out),
        (Heard::Nothing, _) => Outcome::TimedOut(timed_out),
        (_, None) => Outcome::Void,
        _ if ending.hit_breakpoint => Outcome::Void,
        (_, Some(stage)) => Outcome::Died(with_last_lines(error!(
            Aborted,
            "in a trial process it {} in {stage}, so it was kept out of this one", ending.cause
        ))),
    })
}

fn serve(channel: &Channel) -> Result<()> {
    let (path, make_client) = (os::path_from(&channel.receive()?), channel.receive()? == [1]);
    let enter = |stage: &str| drop(channel.send_reply(Ok(stage.into())));
    channel.send_reply(steps(&path, make_client, enter).map(|()| Vec::new()))
}

/// An orderly failure may come from being in a child. It is harmless, so the host repeats it.
fn steps(path: &Path, make_client: bool, enter: impl Fn(&str)) -> Result<()> {
    let unless_orderly =
        |error: Error| if exceptions::caught(&error) { Err(error) } else { Ok(()) };
    enter("its constructors");
    let api = match jaxlib::recognize(path) {
        Ok(None) => open::library(path).map(|library| {
            enter("GetPjrtApi");
            open::table(library, LOG_SEVERITY)
        }),
        _ => open::api(path, LOG_SEVERITY).map(Ok),
    };
    let api = match api {
        Ok(api) => api?,
        Err(error) => return unless_orderly(error),
    };
    enter("PJRT_Plugin_Initialize");
    if let Err(error) = open::initialize(api) {
        return unless_orderly(error);
    }
    if !make_client {
        return Ok(());
    }
    // This is where XLA reads XLA_FLAGS, and aborts on any that it does not know.
    enter("PJRT_Client_Create");
    let option = Value::Integer(1).to_pjrt("cpu_device_count");
    let args = PJRT_Client_Create { create_options: &option, num_options: 1, ..Default::default() };
    // SAFETY: the option outlives the call.
    unsafe { api.call(args) }.map(drop).or_else(unless_orderly)
}
