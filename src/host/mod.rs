//! The process that we are a guest in, and all that depends on the operating system.

pub mod barrier;
pub mod callback;
pub mod child;
pub mod chore;
pub mod collector;
pub mod copy;
pub mod cuda;
pub mod float;
pub mod folders;
pub mod fork;
pub mod julia;
pub mod library;
pub mod log;
pub mod pool;
pub mod process;
pub mod signals;
pub mod store;
pub mod system;
pub mod thread_variable;
pub mod trace;
pub mod wait;

mod elf;
mod environment;

pub use environment::with_variable;
pub use julia::blocking;
pub use wait::offload;

/// For a thread of our own that writes to sockets: SIGPIPE would otherwise end a C host.
pub fn survive_closed_sockets() {
    // SAFETY: the set is initialised before use, and only this thread's mask changes.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
    }
}

/// For the command alone: Rust would otherwise panic when `head` stops reading its output.
pub fn end_quietly_on_closed_pipe() {
    // SAFETY: restoring a signal's default action has no preconditions.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

/// A lock for a few instructions on the path of every call. Unlocking it is a plain store.
pub type BriefLock<T> = spin::mutex::SpinMutex<T, spin::Yield>;
