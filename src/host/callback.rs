//! Knows when a thread is inside a host's callback, where waiting for XLA would never end.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::julia;
use crate::error::Result;

const NOBODY: usize = 0;
const THE_THREAD: usize = 1;

thread_local! {
    /// Who on this thread is in a callback. A Julia callback can yield to other tasks, which
    /// are free to call us, so for Julia this is the task.
    static INSIDE: AtomicUsize = const { AtomicUsize::new(NOBODY) };
}

static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Runs a host's callback on behalf of a program.
pub fn enter<R>(callback: impl FnOnce() -> R) -> R {
    INSIDE.with(|inside| {
        inside.store(julia::task().unwrap_or(THE_THREAD), Relaxed);
        RUNNING.fetch_add(1, Relaxed);
        let result = callback();
        RUNNING.fetch_sub(1, Relaxed);
        inside.store(NOBODY, Relaxed);
        result
    })
}

/// Whether any thread is in a callback.
pub fn any_running() -> bool {
    RUNNING.load(Relaxed) > 0
}

/// Refuses `action` inside a callback.
#[inline]
pub fn refuse(action: &str) -> Result<()> {
    let inside = INSIDE.with(|inside| inside.load(Relaxed));
    if inside == THE_THREAD || (inside != NOBODY && Some(inside) == julia::task()) {
        bail!(
            FailedPrecondition,
            "cannot {action} from inside a callback: XLA is waiting for the callback to return. \
             Do it before or after the program that calls back"
        );
    }
    Ok(())
}
