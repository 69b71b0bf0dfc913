//! Ctrl-C in Julia. In any other host it is the host's own affair.
//!
//! Julia delivers it by a `longjmp` from a safepoint. Every export therefore runs between [`defer`]
//! and [`deliver`], and the waits of `wait.rs` look for it meanwhile.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::julia::{self, Julia};
use super::{callback, os};

/// How often Julia's main thread looks for Ctrl-C, and how often it serves a callback's I/O.
const SLICE: Duration = Duration::from_millis(5);
const SLICE_IN_CALLBACK: Duration = Duration::from_micros(500);

/// How far into a thread's state we look for `defer_signal`. In Julia 1.10 the field is at 2,984 of
/// 12,800 bytes, and in 1.12 at 3,904 of 4,416.
const STATE_BYTES: usize = 4416;

#[inline]
pub fn defer() -> Option<&'static Julia> {
    julia::current().inspect(|julia| (julia.sigatomic_begin)())
}

/// Throws Julia's `InterruptException` if Ctrl-C came. No caller may hold a lock or a destructor.
#[inline]
pub fn deliver(julia: &Julia) {
    if has_come(julia) {
        os::mask_forced_throw(false);
    }
    (julia.sigatomic_end)();
}

/// Runs `work`, which takes long enough for a held-down Ctrl-C to force a throw, without one.
pub fn shielded<R>(work: impl FnOnce() -> R) -> R {
    let Some(julia) = julia::main_thread() else { return work() };
    os::mask_forced_throw(true);
    let result = work();
    // Else the mask stays until our frames are gone.
    if !has_come(julia) {
        os::mask_forced_throw(false);
    }
    result
}

/// Sleeps for a short while, and says whether Ctrl-C has come.
pub fn comes_during(julia: &Julia, sleep: impl FnOnce(Duration)) -> bool {
    shielded(|| {
        // A callback on another thread that prints needs this thread to run the event loop.
        if callback::any_running() {
            julia.run(|| (julia.process_events)());
            sleep(SLICE_IN_CALLBACK);
        } else {
            sleep(SLICE);
        }
    });
    has_come(julia)
}

/// Whether Julia will throw when this export returns. Inside `disable_sigint`, it will not.
#[inline]
fn has_come(julia: &Julia) -> bool {
    julia.signal_pending.load(Relaxed) != 0
        && (julia.threadid)() == 0
        && deferrals(julia) == Some(1)
}

/// This thread's `defer_signal`. It has no getter, and its offset changes between versions, so we
/// find the field that `jl_sigatomic_begin` counts up. If there is none, Ctrl-C takes effect only
/// when the export returns.
#[cold]
fn deferrals(julia: &Julia) -> Option<c_int> {
    static FIELD: OnceLock<Option<usize>> = OnceLock::new();
    // SAFETY: the thread's state has at least `STATE_BYTES`, and only those are read.
    let read = |field: usize| unsafe { (julia.get_ptls_states)().add(field).read_volatile() };
    // Our own deferral keeps `sigatomic_end` from throwing here.
    let counts = |&field: &usize| {
        let before = read(field);
        (julia.sigatomic_begin)();
        let during = read(field);
        (julia.sigatomic_end)();
        during == before.wrapping_add(1) && read(field) == before
    };
    FIELD.get_or_init(|| (0..STATE_BYTES / size_of::<c_int>()).find(counts)).map(read)
}
