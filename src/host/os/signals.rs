//! The host's signal handlers, which are not ours or a plugin's to change.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

use crate::host::os::file_containing;

fn actions() -> impl Iterator<Item = (c_int, libc::sigaction)> {
    // SAFETY: all zeros is a valid `sigaction`, and the call only fills it in.
    (1..=libc::SIGRTMAX()).filter_map(|signal| unsafe {
        let mut action = std::mem::zeroed();
        (libc::sigaction(signal, null(), &mut action) == 0).then_some((signal, action))
    })
}

/// Runs a plugin's code, and then undoes what it did to signal handlers.
///
/// A handler in the program, or in a library that had one before, came from another of the host's
/// threads meanwhile, and stays.
pub fn preserved<R>(plugin_code: impl FnOnce() -> R) -> R {
    let before: Vec<_> = actions().collect();
    let result = plugin_code();
    let owner = |address: usize| file_containing(address as *const c_void);
    let is_the_hosts = |handler: usize| {
        // SAFETY: `getauxval` has no preconditions.
        let program = unsafe { libc::getauxval(libc::AT_ENTRY) } as usize;
        let hosts = before.iter().map(|(_, action)| action.sa_sigaction).chain([program]);
        owner(handler).is_some_and(|object| hosts.filter_map(owner).any(|host| host == object))
    };
    for ((signal, old), (_, new)) in before.iter().zip(actions()) {
        if new.sa_sigaction != old.sa_sigaction && !is_the_hosts(new.sa_sigaction) {
            tracing::info!(
                "a plugin changed the handler of signal {signal}, which is now restored"
            );
            // SAFETY: this is the action that the host had.
            unsafe { libc::sigaction(*signal, old, null_mut()) };
        }
    }
    result
}

/// Runs `work` while this thread takes no signal.
pub(crate) fn blocked<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the sets are initialised before use, and only this thread's mask changes.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        result
    }
}

/// For a new child: removes the host's handlers, and unblocks all signals.
pub(crate) fn reset() {
    // SAFETY: restoring defaults has no preconditions, and all zeros is the empty set.
    unsafe {
        for (signal, _) in actions().filter(|(_, action)| action.sa_sigaction != libc::SIG_IGN) {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), null_mut());
    }
}
