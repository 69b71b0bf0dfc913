//! Tries a plugin in a throwaway process before it enters the host.
//!
//! A fork of the calling thread comes first, since a plugin may depend on the host's state, such as
//! its Python. A fork can stall on a lock that another thread held, so it is retried, and then a
//! fresh process decides.

use std::path::Path;
use std::time::{Duration, Instant};

use prost::Message;

use super::open;
use crate::error::{Code, Error, Result};
use crate::host;
use crate::host::exceptions;
use crate::host::os;
use crate::pjrt::Value;
use crate::pjrt::sys::*;
use crate::worker::{Channel, Child, Heard};

const FORKS: usize = 6;
/// Warnings and errors, which often hold the cause of a later abort.
const LOG_SEVERITY: usize = 1;

/// The first message to a fresh process that is to run a trial.
pub const ROLE: &str = concat!("trial ", env!("CARGO_PKG_VERSION"));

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

#[derive(Message)]
struct Trial {
    #[prost(bytes, tag = "1")]
    path: Vec<u8>,
    #[prost(bool, tag = "2")]
    make_client: bool,
}

/// The stage that the child is entering, or else its result.
#[derive(Message)]
struct Report {
    #[prost(string, optional, tag = "1")]
    stage: Option<String>,
    #[prost(int32, tag = "2")]
    code: i32,
    #[prost(string, tag = "3")]
    message: String,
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
    let trial = Trial { path: path.as_os_str().as_encoded_bytes().into(), make_client };
    let (mut death, mut stall) = (None, None);
    for _ in 0..FORKS {
        let Ok(child) = host::blocking(|| Child::fork(|channel| trial.perform(channel))) else {
            break;
        };
        // The other half is for the fresh process, or for the load itself.
        match follow(child, timeout.start + timeout.length / 2, timeout)? {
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
    let fresh = host::blocking(|| Child::spawn(&[])).and_then(|child| {
        child.channel.send(ROLE.as_bytes())?;
        child.channel.send(&trial.encode_to_vec()).map(|()| child)
    });
    match fresh.map_or(Ok(Outcome::Void), |child| follow(child, timeout.deadline(), timeout))? {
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

fn follow(child: Child, deadline: Instant, timeout: Timeout) -> Result<Outcome> {
    let mut stage = None;
    let (heard, refusal) = loop {
        match child.listen(Some(deadline))? {
            Heard::Message(bytes) => match Report::decode(&*bytes)? {
                Report { stage: next @ Some(_), .. } => stage = next,
                Report { code, message, .. } => match Code::try_from(code) {
                    Ok(code) => break (Heard::Ended, Some(Error::new(code, message))),
                    Err(_) => return Ok(Outcome::Passed),
                },
            },
            silence => break (silence, None),
        }
    };
    let ending = child.end();
    let with_last_lines =
        |Error { code, message }| Error::new(code, format!("{message}. {}", ending.last_lines));
    let timed_out = with_last_lines(timeout.error(stage.as_deref().unwrap_or("starting")));
    Ok(match (heard, refusal, stage) {
        (_, Some(refusal), _) => Outcome::Refused(with_last_lines(refusal)),
        (Heard::Deadlocked, ..) => Outcome::Deadlocked(timed_out),
        (Heard::Nothing, ..) => Outcome::TimedOut(timed_out),
        (.., None) => Outcome::Void,
        _ if ending.hit_breakpoint() => Outcome::Void,
        (.., Some(stage)) => Outcome::Died(with_last_lines(error!(
            Aborted,
            "in a trial process it {} in {stage}, so it was kept out of this one",
            ending.cause()
        ))),
    })
}

/// The part of a fresh process.
pub fn serve(channel: &Channel) {
    if let Some(trial) = channel.receive().ok().and_then(|bytes| Trial::decode(&*bytes).ok()) {
        trial.perform(channel);
    }
}

impl Trial {
    fn perform(&self, channel: &Channel) {
        let report = |report: Report| drop(channel.send(&report.encode_to_vec()));
        let enter = |stage: &str| report(Report { stage: Some(stage.into()), ..Report::default() });
        report(match self.steps(enter) {
            Ok(()) => Report::default(),
            Err(Error { code, message }) => Report { stage: None, code: code as i32, message },
        });
    }

    /// An orderly failure may come from being in a child. It is harmless, so the host repeats it.
    fn steps(&self, enter: impl Fn(&str)) -> Result<()> {
        let unless_orderly =
            |error: Error| if exceptions::caught(&error) { Err(error) } else { Ok(()) };
        enter("its constructors");
        let path = &os::path_from(&self.path);
        let library = match open::library(path) {
            Ok(library) => library,
            Err(error) => return unless_orderly(error),
        };
        enter("GetPjrtApi");
        let api = open::table(library, LOG_SEVERITY)?;
        enter("PJRT_Plugin_Initialize");
        if let Err(error) = open::initialize(api) {
            return unless_orderly(error);
        }
        if !self.make_client {
            return Ok(());
        }
        // This is where XLA reads XLA_FLAGS, and aborts on any that it does not know.
        enter("PJRT_Client_Create");
        let option = Value::Integer(1).to_pjrt("cpu_device_count");
        let args =
            PJRT_Client_Create { create_options: &option, num_options: 1, ..Default::default() };
        // SAFETY: the option outlives the call.
        unsafe { api.call(args) }.map(drop).or_else(unless_orderly)
    }
}
