//! A forked child has XLA's state but none of its threads, so any work there would hang.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::Result;

static IN_CHILD: AtomicBool = AtomicBool::new(false);

/// From now on, a forked child is refused. Until a plugin is in use, it can do as it likes.
pub fn watch() {
    extern "C" fn mark_child() {
        IN_CHILD.store(true, Relaxed);
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handler only stores to an atomic.
        unsafe { super::os::in_forked_children(mark_child) };
    });
}

#[inline]
pub fn refuse_child() -> Result<()> {
    if IN_CHILD.load(Relaxed) {
        bail!(
            FailedPrecondition,
            "this process was forked from one that had started XLA, whose threads do not survive \
             a fork. Fork before the first client is made, or start a new process (spawn or exec)"
        );
    }
    Ok(())
}
