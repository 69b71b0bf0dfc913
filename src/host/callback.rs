//! Knows when a thread is inside a host's callback, where waiting for XLA would never end.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::julia;
use crate::error::Result;

thread_local! {
    static THREAD_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// A Julia task in a callback can yield to others, which are free to call us, and can resume on
/// another thread. So there the task counts, and not the thread.
static TASKS_INSIDE: Mutex<Vec<usize>> = Mutex::new(Vec::new());

static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Runs a host's callback on behalf of a program.
pub fn enter<R>(callback: impl FnOnce() -> R) -> R {
    let task = julia::task();
    match task {
        Some(task) => TASKS_INSIDE.lock().push(task),
        None => THREAD_INSIDE.set(true),
    }
    RUNNING.fetch_add(1, Relaxed);
    let result = callback();
    RUNNING.fetch_sub(1, Relaxed);
    match task {
        Some(task) => TASKS_INSIDE.lock().retain(|&other| other != task),
        None => THREAD_INSIDE.set(false),
    }
    result
}

/// Whether any thread is in a callback.
#[inline]
pub fn any_running() -> bool {
    RUNNING.load(Relaxed) > 0
}

/// Refuses `action` inside a callback.
#[inline]
pub fn refuse(action: &str) -> Result<()> {
    let task_is_inside = || julia::task().is_some_and(|task| TASKS_INSIDE.lock().contains(&task));
    if any_running() && (THREAD_INSIDE.get() || task_is_inside()) {
        bail!(
            FailedPrecondition,
            "cannot {action} from inside a callback: XLA is waiting for the callback to return. \
             Do it before or after the program that calls back"
        );
    }
    Ok(())
}
