//! A child process on Linux, as its host sees it.

mod forked;
mod fresh;
mod printed;
mod system;

use std::ffi::{OsStr, c_int};
use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::channel::{Channel, Ending, Heard};
use super::role::Role;
use crate::error::Result;
use crate::host::{self, ctrl_c, wait};
use printed::Printed;
use system::{kill, poll};

pub use fresh::{serve, serve_if_asked};

/// How often a silent child is looked at.
const LOOK: Duration = Duration::from_millis(5);

/// Dropping it kills and reaps the process.
pub struct Child {
    channel: Channel,
    /// `None` once it is reaped.
    pid: Option<libc::pid_t>,
    is_forked: bool,
    /// Its stdout and stderr.
    printed: [Printed; 2],
}

impl Child {
    /// Runs `serve` in a copy of this process. It may deadlock on any lock, `malloc`'s included.
    pub fn fork(serve: fn(&Channel) -> Result<()>) -> Result<Self> {
        Self::start(true, &[], |socket, printed| forked::start(socket, printed, serve))
    }

    /// Starts a fresh process in `role`, with these changes to its environment.
    pub fn spawn(role: &Role, environment: &[(&str, &OsStr)]) -> Result<Self> {
        Self::start(false, &[&role.id()], |socket, printed| {
            fresh::start(socket, printed, environment)
        })
    }

    /// Starts a fresh process that becomes this command, whose stdin is its end of the channel.
    pub fn exec(command: &[&OsStr], environment: &[(&str, &OsStr)]) -> Result<Self> {
        let words = Vec::from_iter(command.iter().map(|word| word.as_encoded_bytes())).join(&0);
        Self::start(false, &[fresh::EXEC, &words], |socket, printed| {
            fresh::start(socket, printed, environment)
        })
    }

    fn start(
        is_forked: bool,
        first: &[&[u8]],
        start: impl FnOnce(UnixStream, &[Printed; 2]) -> io::Result<libc::pid_t>,
    ) -> Result<Self> {
        let ((ours, theirs), printed) = (UnixStream::pair()?, [Printed::new()?, Printed::new()?]);
        let pid = Some(host::blocking(|| start(theirs, &printed))?);
        let child = Self { channel: Channel(ours), pid, is_forked, printed };
        let _ = child.channel.send(first);
        Ok(child)
    }

    /// Sends `request`, which may be empty, and waits for the next reply. Ctrl-C is an error.
    pub fn ask(&self, request: &[&[u8]], deadline: Option<Instant>) -> Result<Heard> {
        // If this fails, the child has ended, as we are about to hear.
        let _ = ctrl_c::shielded(|| host::blocking(|| self.channel.send(request)));
        let (mut heard, mut looks_asleep) = (Heard::Nothing, 0);
        let look = || {
            let copy = self.pid.filter(|_| self.is_forked);
            // A process that the copy started may keep the channel open.
            let has_ended = copy.is_some_and(forked::has_ended);
            looks_asleep = if copy.is_some_and(forked::is_asleep) { looks_asleep + 1 } else { 0 };
            heard = if poll(&self.channel, libc::POLLIN, Duration::ZERO) {
                self.channel.receive_reply().map_or(Heard::Ended, Heard::Reply)
            } else if has_ended {
                Heard::Ended
            } else if looks_asleep > 2 {
                Heard::Deadlocked
            } else {
                self.printed.iter().for_each(Printed::limit);
                return false;
            };
            true
        };
        let sleep = |longest: Duration| _ = poll(&self.channel, libc::POLLIN, longest.min(LOOK));
        wait::until(look, deadline, sleep)?;
        Ok(heard)
    }

    /// Its stdout and stderr since the last call.
    pub fn take_printed(&self) -> [Vec<u8>; 2] {
        self.printed.each_ref().map(Printed::take)
    }

    /// Ends it, if need be, and tells what became of it.
    pub fn end(mut self) -> Ending {
        let reaped = self.reap();
        let mut printed = self.printed[1].take();
        let status = if self.is_forked { reaped } else { fresh::take_status(&mut printed) };
        let status = status.map(ExitStatus::from_raw);
        let cause = match status.map(|status| (status, status.code())) {
            Some((_, Some(code))) => format!("called exit({code})"),
            Some((status, None)) => format!("was ended by {status}"),
            None => "was killed".into(),
        };
        let hit_breakpoint = status.and_then(|status| status.signal()) == Some(libc::SIGTRAP);
        Ending { cause, last_lines: printed::summary(&printed), hit_breakpoint }
    }

    fn reap(&mut self) -> Option<c_int> {
        let (pid, mut status) = (self.pid.take()?, 0);
        // A fresh process kills itself on this. Its pid may be another's, if the host reaped it.
        let _ = self.channel.0.shutdown(std::net::Shutdown::Both);
        if self.is_forked {
            kill(pid);
        }
        // SAFETY: `status` is ours to fill in.
        while host::blocking(|| unsafe { libc::waitpid(pid, &mut status, libc::__WALL) }) < 0 {
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return None;
            }
        }
        Some(status)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.reap();
    }
}
