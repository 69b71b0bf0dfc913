//! A copy of the host, with all its state and only the calling thread.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use super::printed::Printed;
use super::system::{detach, exit};
use crate::error::{Result, catch_panic};
use crate::host::os::signals;
use crate::worker::channel::Channel;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
}

pub fn start(
    socket: UnixStream,
    printed: &[Printed; 2],
    serve: fn(&Channel) -> Result<()>,
) -> io::Result<libc::pid_t> {
    let host = std::process::id();
    // The bare system call runs no atfork handlers, which can hang the host. Without an exit
    // signal, the child is invisible to the host's SIGCHLD handling and to its `wait`.
    let flags = libc::CLONE_UNTRACED as libc::c_long;
    signals::blocked(|| {
        // SAFETY: this is a fork, and the child never returns into the host's code.
        match unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                let _ = catch_panic(|| serve(&settle_in(host, socket, printed)?));
                exit(0)
            }
            pid => Ok(pid as libc::pid_t),
        }
    })
}

fn settle_in(host: u32, channel: UnixStream, printed: &[Printed; 2]) -> io::Result<Channel> {
    extern "C" fn skip_exit_handlers(status: c_int, _: *mut c_void) {
        exit(status)
    }
    // SAFETY: this only changes how the process ends.
    if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } == 0
        && std::os::unix::process::parent_id() != host
    {
        exit(0);
    }
    // Clones are numbered from 3, and the originals may be lower if the host has closed its stdio.
    let clone = channel.try_clone()?;
    let [stdout, stderr] = [printed[0].0.try_clone()?, printed[1].0.try_clone()?];
    drop(channel);
    // SAFETY: the descriptors are open, and the last exit handler to be added is the first to run.
    unsafe {
        libc::dup2(stdout.as_raw_fd(), 1);
        libc::dup2(stderr.as_raw_fd(), 2);
        on_exit(skip_exit_handlers, std::ptr::null_mut());
    }
    detach(clone.as_raw_fd());
    Ok(Channel(clone))
}

pub fn has_ended(pid: libc::pid_t) -> bool {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: all zeros is a valid `siginfo_t`, and `waitid` only fills it in.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, pid as libc::id_t, &mut info, options) != 0 || info.si_pid() != 0
    }
}

/// Whether all its threads wait for locks with no time limit, so that none can wake another.
pub fn is_asleep(pid: libc::pid_t) -> bool {
    let waits = |task: &Path| match std::fs::read_to_string(task.join("syscall")) {
        Ok(call) => matches!(
            call.split(' ').collect::<Vec<_>>()[..],
            [number, _, _, _, "0x0", ..] if number.parse() == Ok(libc::SYS_futex)
        ),
        // Where tracing is forbidden. A timed wait then counts too, which only costs a retry.
        Err(_) => std::fs::read_to_string(task.join("wchan")).is_ok_and(|at| at.contains("futex")),
    };
    std::fs::read_dir(format!("/proc/{pid}/task"))
        .is_ok_and(|tasks| tasks.flatten().all(|task| waits(&task.path())))
}
