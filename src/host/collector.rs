//! Tells a garbage-collected host about the buffer memory that it cannot see.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{ctrl_c, julia};
use crate::error::{Code, Result};

/// Asks the host to collect garbage: all of it if `full` is true, else what is cheap to find.
pub type ReactantCollector = Option<unsafe extern "C" fn(full: bool, user_data: *mut c_void)>;

/// The least growth in buffer bytes that is worth a collection.
const STEP: usize = 256 << 20;

static LIVE: AtomicUsize = AtomicUsize::new(0);
/// The least that has been live since the last collection, and since the last full one.
static AFTER_ANY: AtomicUsize = AtomicUsize::new(0);
static AFTER_FULL: AtomicUsize = AtomicUsize::new(0);
static REGISTERED: Mutex<(ReactantCollector, usize)> = Mutex::new((None, 0));

/// Bytes that count as live until this is dropped.
pub struct LiveBytes(usize);

impl LiveBytes {
    #[inline]
    pub fn new(bytes: usize) -> Self {
        // Arrays this small weigh about as much as their wrappers, which the host does see.
        let bytes = if bytes < 256 { 0 } else { bytes };
        if bytes > 0 {
            LIVE.fetch_add(bytes, Relaxed);
        }
        Self(bytes)
    }
}

impl Drop for LiveBytes {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            let live = LIVE.fetch_sub(self.0, Relaxed) - self.0;
            for mark in [&AFTER_ANY, &AFTER_FULL] {
                if live < mark.load(Relaxed) {
                    mark.fetch_min(live, Relaxed);
                }
            }
        }
    }
}

pub fn register(collector: ReactantCollector, user_data: *mut c_void) {
    *REGISTERED.lock() = (collector, user_data as usize);
}

/// Runs `allocate`. The host collects first if buffers have piled up, and again if memory ran out.
///
/// Finalizers call us meanwhile: the caller holds no lock, and has retained all that it needs.
#[inline]
pub fn with_room<T>(allocate: impl FnMut() -> Result<T>) -> Result<T> {
    with_room_if(allocate, || true)
}

/// As [`with_room`], for work that runs a second time only if it `can_repeat` after its failure.
#[inline]
pub fn with_room_if<T>(
    mut work: impl FnMut() -> Result<T>,
    can_repeat: impl FnOnce() -> bool,
) -> Result<T> {
    if has_outgrown(&AFTER_ANY) {
        collect(false);
        // What survives a quick collection is old, and only a full one frees it.
        if has_outgrown(&AFTER_FULL) {
            collect(true);
        }
    }
    match work() {
        // The collection also serves a host that tries again by itself.
        Err(error) if error.code == Code::ResourceExhausted && can_repeat() & collect(true) => {
            work()
        }
        result => result,
    }
}

#[inline]
fn has_outgrown(mark: &AtomicUsize) -> bool {
    let mark = mark.load(Relaxed);
    LIVE.load(Relaxed) > mark.saturating_add(STEP.max(mark / 4))
}

/// Says whether the host has a collector.
#[cold]
fn collect(full: bool) -> bool {
    let (registered, user_data) = *REGISTERED.lock();
    let collected = match registered {
        Some(collector) => {
            // SAFETY: the host registered this function for this data.
            unsafe { collector(full, user_data as *mut c_void) };
            true
        }
        None => ctrl_c::shielded(|| julia::collect(full)),
    };
    let live = LIVE.load(Relaxed);
    AFTER_ANY.store(live, Relaxed);
    if full {
        AFTER_FULL.store(live, Relaxed);
    }
    collected
}
