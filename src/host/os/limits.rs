//! The limits on threads and on the size of files, which would end the host if they were hit.

use std::ptr::null_mut;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::system;
use crate::error::Result;

/// Fails unless this many more threads can run. Only starting them tells: a limit counts the other
/// processes of the user or of the container too.
pub fn require_threads(count: usize) -> Result<()> {
    let lock = RwLock::new(());
    let wait = || {
        drop(lock.read());
        system::thread_id()
    };
    let ids: Vec<_> = thread::scope(|scope| {
        let hold = lock.write();
        let start = |_| thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, wait).ok();
        let threads: Vec<_> = (0..count).map_while(start).collect();
        drop(hold);
        threads.into_iter().flat_map(|thread| thread.join()).collect()
    });
    // A thread counts until the kernel has let go of it, which is a little after it can be joined.
    // A debugger may put that off for long.
    let deadline = Instant::now() + Duration::from_secs(1);
    // SAFETY: signal 0 is never sent; it only asks whether the thread exists.
    let exists = |&id: &i64| unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, 0) } == 0;
    while ids.iter().any(exists) && Instant::now() < deadline {
        thread::yield_now();
    }
    if ids.len() < count {
        bail!(
            ResourceExhausted,
            "XLA needs {count} more threads, and only {} can be started. Raise `ulimit -u`, or the \
             container's limit on processes",
            ids.len()
        );
    }
    Ok(())
}

/// The cores that this thread may run on. Unlike Rust's count, XLA's ignores a container's quota.
pub fn cores() -> usize {
    // SAFETY: all zeros is the empty set, and the call only fills it in.
    unsafe {
        let mut set = std::mem::zeroed();
        match libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set) {
            0 => libc::CPU_COUNT(&set) as usize,
            _ => libc::sysconf(libc::_SC_NPROCESSORS_ONLN) as usize,
        }
    }
}

/// Runs `work` so that a write past `ulimit -f` fails, and raises no SIGXFSZ in the host.
pub fn writing<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the sets are initialised before use, and only this thread's signals are touched.
    unsafe {
        let (mut signal, mut before) = std::mem::zeroed();
        libc::sigaddset(&mut signal, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signal, &mut before);
        let result = work();
        // The kernel sends it to the thread that writes.
        libc::sigtimedwait(&signal, null_mut(), &std::mem::zeroed());
        if libc::sigismember(&before, libc::SIGXFSZ) == 0 {
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &signal, null_mut());
        }
        result
    }
}

/// As [`writing`], for the whole of a process that is ours.
pub fn survive_large_files() {
    // SAFETY: ignoring a signal has no preconditions.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}
