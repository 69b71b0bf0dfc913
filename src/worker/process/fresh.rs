//! A new process that runs our own code, or becomes another program. It has nothing of the host's.
//!
//! The library has an ELF entry point, so the dynamic loader can run it as a program. That process
//! forks at once. The parent only watches: it kills the child when the host hangs up or dies, and
//! writes down how the child ended.

use std::ffi::{OsStr, c_int, c_void};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::printed::Printed;
use super::system::{detach, exit, kill, poll};
use crate::error::{Context, Result};
use crate::host::folders::own_file;
use crate::host::os::{file_containing, path_from};
use crate::worker::channel::Channel;
use crate::worker::role::Role;

const ARGUMENT: &str = "--reactant-extra-worker";
/// In place of a role's id, and before the words of a command.
pub const EXEC: &[u8] = b"exec";
/// Ends the child's stderr, and is followed by its wait status.
const STATUS_MARK: &[u8] = b"\0status ";

static PROGRAM_SERVES: AtomicBool = AtomicBool::new(false);

pub fn start(
    socket: UnixStream,
    [stdout, stderr]: &[Printed; 2],
    environment: &[(&str, &OsStr)],
) -> io::Result<libc::pid_t> {
    // With only these settings Rust uses `posix_spawn`, which runs no atfork handlers.
    let child = command()
        .ok_or_else(|| io::Error::other("this code is not in a file that can be run"))?
        .arg(ARGUMENT)
        .envs(environment.iter().copied())
        .stdin(OwnedFd::from(socket))
        .stdout(stdout.0.try_clone()?)
        .stderr(stderr.0.try_clone()?)
        .process_group(0)
        .spawn()?;
    Ok(child.id() as libc::pid_t)
}

fn command() -> Option<Command> {
    if PROGRAM_SERVES.load(Relaxed) {
        return Some(Command::new("/proc/self/exe"));
    }
    // SAFETY: neither call has preconditions.
    let (in_program, in_loader) = unsafe {
        (libc::getauxval(libc::AT_ENTRY), libc::dlsym(libc::RTLD_DEFAULT, c"_r_debug".as_ptr()))
    };
    if file_containing(command as *const c_void) == file_containing(in_program as *const c_void) {
        return None;
    }
    let mut command = Command::new(file_containing(in_loader)?);
    command.arg(own_file()?);
    Some(command)
}

/// For the start of a program that links this crate: lets it stand in for the library.
pub fn serve_if_asked(roles: &[&Role]) {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == ARGUMENT) {
        serve(roles);
    }
    PROGRAM_SERVES.store(true, Relaxed);
}

/// The whole life of a process from [`start`].
pub fn serve(roles: &[&Role]) -> ! {
    let host = parent_id();
    // SAFETY: the host made stdin our end of the channel.
    let stdin = unsafe { UnixStream::from_raw_fd(0) };
    let Ok(channel) = stdin.peer_addr().and_then(|_| stdin.try_clone()).map(Channel) else {
        eprintln!("libReactantExtra is a library. Its command is `reactant-extra`.");
        exit(2)
    };
    detach(channel.0.as_raw_fd());
    // SAFETY: this process has one thread, and must hear of its child whatever the host ignores.
    match unsafe {
        libc::prctl(libc::PR_SET_NAME, c"reactant-worker".as_ptr());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::fork()
    } {
        -1 => exit(1),
        0 => {
            // SAFETY: these only change how the process and its own children end.
            unsafe {
                libc::setpgid(0, 0);
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            }
            let _ = take_role(roles, &channel).inspect_err(|error| eprintln!("{error}"));
            exit(0)
        }
        child => watch(host, child, &channel),
    }
}

fn take_role(roles: &[&Role], channel: &Channel) -> Result<()> {
    let id = channel.receive()?;
    if id == EXEC {
        let words = Vec::from_iter(channel.receive()?.split(|&byte| byte == 0).map(path_from));
        let socket = OwnedFd::from(channel.0.try_clone()?);
        let failure = Command::new(&words[0]).args(&words[1..]).stdin(socket).exec();
        return Err(failure).context(|| format!("cannot run {}", words[0].display()));
    }
    match roles.iter().find(|role| role.id() == id) {
        Some(role) => (role.serve)(channel),
        None => {
            bail!(FailedPrecondition, "the library's file has been replaced by another version")
        }
    }
}

fn watch(host: u32, child: libc::pid_t, channel: &Channel) -> ! {
    std::thread::scope(|scope| {
        // A child that the host has forked may keep the channel open after the host is gone.
        let guard = std::thread::Builder::new().spawn_scoped(scope, || {
            while !poll(channel, libc::POLLRDHUP, Duration::from_millis(200)) && parent_id() == host
            {
            }
            kill(child);
        });
        if let Err(cause) = &guard {
            eprintln!("cannot start a thread: {cause}");
            kill(child);
        }
        let mut status = 0;
        // SAFETY: both results are ours to fill in. The pid stays taken until the guard is done.
        unsafe {
            let mut info = std::mem::zeroed();
            libc::waitid(
                libc::P_PID,
                child as libc::id_t,
                &mut info,
                libc::WEXITED | libc::WNOWAIT,
            );
            let _ = channel.0.shutdown(std::net::Shutdown::Both);
            let _ = guard.map(|guard| guard.join());
            libc::waitpid(child, &mut status, 0);
        }
        let _ = io::stderr().write_all(&[STATUS_MARK, &status.to_ne_bytes()].concat());
        exit(0)
    })
}

/// Removes from the child's stderr the wait status that its watcher added.
pub fn take_status(printed: &mut Vec<u8>) -> Option<c_int> {
    let (rest, status) = printed.split_last_chunk()?;
    let (length, status) = (rest.strip_suffix(STATUS_MARK)?.len(), c_int::from_ne_bytes(*status));
    printed.truncate(length);
    Some(status)
}
