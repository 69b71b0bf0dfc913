//! Futures.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::boundary::{guard, guard_free};
use super::handle::{Handle, handle};
use crate::runtime::Future;

/// The end of an execution.
pub struct FutureType;
handle!(FutureType => Future, "a future");

/// One handle for all work that was over before anybody could wait. It is never freed.
static DONE: OnceLock<usize> = OnceLock::new();

impl FutureType {
    /// For hosts that may never free the handle.
    pub fn interned(future: Arc<Future>) -> *mut Self {
        if future.has_succeeded() {
            *DONE.get_or_init(|| Self::new(future) as usize) as *mut Self
        } else {
            Self::new(future)
        }
    }
}

/// Frees a future. Its execution goes on.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn FreeFuture(future: *mut FutureType) {
    if DONE.get() != Some(&(future as usize)) {
        guard_free(|| FutureType::free(future))
    }
}

/// Whether the execution has ended, well or badly.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn FutureIsReady(future: *mut FutureType) -> u8 {
    guard(|| Ok(FutureType::get(future)?.outcome().is_some().into()))
}

/// Waits for the execution, and fails if it did.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn FutureAwait(future: *mut FutureType) {
    guard(|| FutureType::get(future)?.wait())
}

/// As `FutureAwait`, for at most `seconds`. Returns whether the execution has succeeded. Running out
/// of time returns false and is not an error.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantFutureAwaitFor(future: *mut FutureType, seconds: f64) -> bool {
    guard(|| {
        if seconds.is_nan() {
            bail!(InvalidArgument, "seconds is NaN");
        }
        let timeout = Duration::try_from_secs_f64(seconds.max(0.0)).ok();
        FutureType::get(future)?
            .wait_until(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    })
}
