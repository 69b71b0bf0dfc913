//! Child processes for work that may crash: a copy of the host, or a fresh run of our own code.
//!
//! Both kinds tell how they ended even if the host ignores SIGCHLD or reaps children itself, and
//! both end with the host.

mod forked;
mod fresh;
mod printed;

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::host::wait;
pub use printed::Printed;

pub use fresh::{serve, serve_if_asked};

/// How often a silent child is looked at.
const LOOK: Duration = Duration::from_millis(5);

/// Carries whole messages. It is a socket, as writing to one raises no SIGPIPE.
pub struct Channel(UnixStream);

impl Channel {
    pub fn send(&self, message: &[u8]) -> io::Result<()> {
        (&self.0).write_all(&message.len().to_ne_bytes())?;
        (&self.0).write_all(message)
    }

    pub fn receive(&self) -> io::Result<Vec<u8>> {
        let (mut length, mut message) = ([0; size_of::<usize>()], Vec::new());
        (&self.0).read_exact(&mut length)?;
        let length = usize::from_ne_bytes(length);
        message.try_reserve_exact(length)?;
        match (&self.0).take(length as u64).read_to_end(&mut message)? == length {
            true => Ok(message),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    /// False once the other process has gone.
    pub fn is_open(&self) -> bool {
        !self.poll(libc::POLLRDHUP, Duration::ZERO)
    }

    /// Sleeps until one of `events` or a hang-up, and says whether it came in time.
    fn poll(&self, events: i16, longest: Duration) -> bool {
        let mut entry = libc::pollfd { fd: self.0.as_raw_fd(), events, revents: 0 };
        // SAFETY: there is one entry.
        unsafe { libc::poll(&mut entry, 1, longest.as_micros().div_ceil(1000) as c_int) > 0 }
    }
}

/// Makes a channel the command's stdin and stdout, and collects its stderr. The command holds the
/// other end until it is dropped.
pub fn connect(command: &mut Command) -> io::Result<(Channel, Printed)> {
    let ((ours, theirs), printed) = (UnixStream::pair()?, Printed::new()?);
    let theirs = OwnedFd::from(theirs);
    command.stdin(theirs.try_clone()?).stdout(theirs).stderr(printed.0.try_clone()?);
    Ok((Channel(ours), printed))
}

pub enum Heard {
    Message(Vec<u8>),
    Ended,
    /// It waits for a lock that a thread of the host held at the fork.
    Deadlocked,
    Nothing,
}

/// Dropping it kills and reaps the process.
pub struct Child {
    pub channel: Channel,
    /// `None` once it is reaped.
    pid: Option<libc::pid_t>,
    is_forked: bool,
    stdout: Printed,
    stderr: Printed,
}

impl Child {
    /// Waits for its next message. Ctrl-C is an error.
    pub fn listen(&self, deadline: Option<Instant>) -> Result<Heard> {
        let (mut heard, mut looks_asleep) = (Heard::Nothing, 0);
        let look = || {
            let copy = self.pid.filter(|_| self.is_forked);
            // A process that the copy started may keep the channel open.
            let has_ended = copy.is_some_and(forked::has_ended);
            looks_asleep = if copy.is_some_and(forked::is_asleep) { looks_asleep + 1 } else { 0 };
            heard = if self.channel.poll(libc::POLLIN, Duration::ZERO) {
                self.channel.receive().map_or(Heard::Ended, Heard::Message)
            } else if has_ended {
                Heard::Ended
            } else if looks_asleep > 2 {
                Heard::Deadlocked
            } else {
                [&self.stdout, &self.stderr].into_iter().for_each(Printed::limit);
                return false;
            };
            true
        };
        let sleep = |longest: Duration| _ = self.channel.poll(libc::POLLIN, longest.min(LOOK));
        wait::until(look, deadline, sleep)?;
        Ok(heard)
    }

    /// Prints what it has printed, as if the host had.
    pub fn pass_on_output(&self) {
        let _ = io::stdout().write_all(&self.stdout.take()).and_then(|()| io::stdout().flush());
        let _ = io::stderr().write_all(&self.stderr.take());
    }

    /// Ends it, if need be, and tells what became of it.
    pub fn end(mut self) -> Ending {
        let reaped = self.reap();
        let mut printed = self.stderr.take();
        let status = if self.is_forked { reaped } else { fresh::take_status(&mut printed) };
        Ending { status: status.map(ExitStatus::from_raw), last_lines: printed::summary(&printed) }
    }

    fn reap(&mut self) -> Option<c_int> {
        let (pid, mut status) = (self.pid.take()?, 0);
        // A fresh process kills itself on this. Its pid may be another's, if the host reaped it.
        let _ = self.channel.0.shutdown(std::net::Shutdown::Both);
        if self.is_forked {
            forked::kill(pid);
        }
        // SAFETY: `status` is ours to fill in.
        while crate::host::blocking(|| unsafe { libc::waitpid(pid, &mut status, libc::__WALL) }) < 0
        {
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

pub struct Ending {
    status: Option<ExitStatus>,
    /// Of its stderr, to end a message with.
    pub last_lines: String,
}

impl Ending {
    /// A debugger's breakpoints are copied by a fork, and nobody serves them there.
    pub fn hit_breakpoint(&self) -> bool {
        self.status.and_then(|status| status.signal()) == Some(libc::SIGTRAP)
    }

    /// Such as "was ended by signal: 6 (SIGABRT)".
    pub fn cause(&self) -> String {
        match self.status.map(|status| (status, status.code())) {
            Some((_, Some(code))) => format!("called exit({code})"),
            Some((status, None)) => format!("was ended by {status}"),
            None => "was killed".into(),
        }
    }
}

/// Cuts a new child off from the host's terminal, signal handlers and files, but for `channel`.
fn detach(channel: RawFd) {
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> =
        open.flat_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: this process has one thread, and nothing of ours uses the other descriptors.
    unsafe {
        libc::setpgid(0, 0);
        // Not 0, which a handler of core dumps would ignore.
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 1, rlim_max: 1 });
        // If they were closed, the host's stdio would flush into whatever took their numbers.
        let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
        for descriptor in open.into_iter().filter(|open| ![1, 2, channel].contains(open)) {
            libc::dup2(null, descriptor);
        }
    }
    crate::host::os::signals::reset();
    // What it prints goes to a file.
    crate::host::os::limits::survive_large_files();
    // When memory runs out, this is the process to lose.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
}

/// Ends a child without the exit handlers of the host or of a plugin.
fn exit(status: c_int) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Writes out what C code in a fresh process has printed.
pub fn flush_output() {
    // SAFETY: NULL stands for all streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}
