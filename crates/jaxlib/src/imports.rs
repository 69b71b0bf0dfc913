//! The imports of the library for which we stand in. No other library sees these.
//!
//! XLA reads some settings only from the environment, which is the host's and stays as it is.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::error::Result;

/// `None` once XLA has read the host's.
static FLAGS: OnceLock<Option<CString>> = OnceLock::new();

thread_local! {
    static THREADS: RefCell<Option<CString>> = const { RefCell::new(None) };
}

pub const NAMES: [&str; 3] = ["getenv", "Py_IsInitialized", "__cxa_atexit"];

/// # Safety
/// `slots` are where the library keeps the addresses of [`NAMES`].
pub unsafe fn stand_in(slots: [usize; 3]) {
    let ours = [getenv as *const (), has_python as _, never_destroy as _];
    for (slot, ours) in slots.into_iter().zip(ours) {
        // SAFETY: passed on to the caller.
        unsafe { AtomicUsize::from_ptr(slot as *mut usize) }.store(ours as usize, SeqCst);
    }
}

/// The profiler asks before it calls Python. A host's own may be of any version.
extern "C" fn has_python() -> c_int {
    0
}

/// `exit` would destroy the globals that XLA makes on first use under a thread that still uses them.
extern "C" fn never_destroy() -> c_int {
    0
}

pub fn set_flags(flags: &CStr) -> Result<()> {
    if FLAGS.get_or_init(|| Some(flags.into())).as_deref() != Some(flags) {
        bail!(FailedPrecondition, "XLA already has other flags");
    }
    Ok(())
}

/// Runs `create`, in which XLA sizes its pools to `count` threads.
pub fn with_threads<R>(count: Option<i32>, create: impl FnOnce() -> R) -> R {
    THREADS.set(count.and_then(|count| CString::new(count.to_string()).ok()));
    let result = create();
    THREADS.set(None);
    result
}

unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    let address = |value: &Option<CString>| value.as_deref().map(CStr::as_ptr);
    // SAFETY: XLA passes a C string.
    unsafe {
        let ours = match CStr::from_ptr(name).to_bytes() {
            b"XLA_FLAGS" => address(FLAGS.get_or_init(|| None)),
            b"PJRT_NPROC" => THREADS.try_with(|count| address(&count.borrow())).ok().flatten(),
            _ => None,
        };
        ours.unwrap_or_else(|| libc::getenv(name))
    }
}
