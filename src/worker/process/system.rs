//! The system calls that both kinds of child need.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use crate::worker::channel::Channel;

/// Sleeps until one of `events` or a hang-up, and says whether it came in time.
pub fn poll(channel: &Channel, events: i16, longest: Duration) -> bool {
    let mut entry = libc::pollfd { fd: channel.0.as_raw_fd(), events, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { libc::poll(&mut entry, 1, longest.as_micros().div_ceil(1000) as c_int) > 0 }
}

/// Kills a child, and any process that it started.
pub fn kill(pid: libc::pid_t) {
    // SAFETY: nobody else reaps this child, so the pid is still its own.
    unsafe {
        libc::kill(pid, libc::SIGKILL);
        libc::kill(-pid, libc::SIGKILL);
    }
}

/// Cuts a new child off from the host's terminal, signal handlers and files, but for `channel`.
pub fn detach(channel: RawFd) {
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
pub fn exit(status: c_int) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
