//! The error boundary, through which every export runs.
//!
//! Julia's error hook and its Ctrl-C both `longjmp` out of the call. So the work happens in an inner
//! frame, and the outer one, which may be jumped over, holds no lock and nothing to drop.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::sync::Once;

use parking_lot::Mutex;

use crate::compiler::reactant_versions;
use crate::error::{Error, Result, catch_panic};
use crate::host::{ctrl_c, fork, julia};

/// If the host sets this, a failing function that has no `error` parameter calls it with the
/// message, as the last thing that it does. The hook may return, throw or `longjmp`.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static mut ReactantThrowError: Option<unsafe extern "C-unwind" fn(message: *const c_char)> =
    None;

thread_local! {
    static LAST_CODE: Cell<i32> = const { Cell::new(0) };
    static LAST_MESSAGE: RefCell<CString> = RefCell::default();
}

/// The error of this thread's last call, or NULL if it succeeded. It is borrowed until the thread's
/// next call.
#[unsafe(no_mangle)]
pub extern "C" fn ReactantLastError() -> *const c_char {
    if ReactantLastErrorCode() == 0 {
        return std::ptr::null();
    }
    LAST_MESSAGE
        .try_with(|message| message.borrow().as_ptr())
        .unwrap_or(c"the call failed while its thread was exiting".as_ptr())
}

/// The absl status code of this thread's last call: 0 if it succeeded.
#[unsafe(no_mangle)]
pub extern "C" fn ReactantLastErrorCode() -> i32 {
    LAST_CODE.get()
}

/// Runs an export. On failure it records the error, calls the host's hook and returns zero.
#[inline]
pub fn guard<R: Copy + Default>(body: impl FnOnce() -> Result<R> + Copy) -> R {
    enter(body).unwrap_or_else(|| {
        if let Some(hook) = unsafe { ReactantThrowError } {
            unsafe { hook(ReactantLastError()) };
        }
        R::default()
    })
}

/// Runs the first export that Reactant.jl calls, unless its version does not fit. Then Julia throws,
/// and not by way of the hook, which Reactant.jl has not set while it precompiles.
pub fn guard_start_up(body: impl FnOnce() -> Result<()> + Copy) {
    match enter(reactant_versions::check_host) {
        Some(()) => guard(body),
        None => julia::throw(unsafe { CStr::from_ptr(ReactantLastError()) }),
    }
}

/// Runs an export that has an `error` parameter, which takes the hook's place.
pub unsafe fn guard_into<R: Copy + Default>(
    error: *mut *const c_char,
    body: impl FnOnce() -> Result<R> + Copy,
) -> R {
    enter(body).unwrap_or_else(|| {
        if !error.is_null() {
            unsafe { error.write(intern(CStr::from_ptr(ReactantLastError()))) };
        }
        R::default()
    })
}

/// Runs an export that frees a handle. Finalizers call these at any time, so they report nothing.
#[inline]
pub fn guard_free(body: impl FnOnce() + Copy) {
    #[inline(never)]
    fn inner(body: impl FnOnce()) {
        let _ = catch_panic(|| fork::refuse_child().map(|()| body()));
    }
    with_interrupts_deferred(move || inner(body));
}

#[inline]
fn enter<R: Copy>(body: impl FnOnce() -> Result<R> + Copy) -> Option<R> {
    #[inline(never)]
    fn inner<R>(body: impl FnOnce() -> Result<R>) -> Option<R> {
        let result = catch_panic(|| {
            fork::refuse_child()?;
            reactant_versions::uphold_refusal()?;
            body()
        });
        result.inspect(|_| LAST_CODE.set(0)).map_err(record).ok()
    }
    with_interrupts_deferred(move || inner(body))
}

#[inline]
fn with_interrupts_deferred<R: Copy>(inner: impl FnOnce() -> R + Copy) -> R {
    // The hook belongs to our own copy of Rust's runtime. The host gets the message as an error.
    static QUIET_PANICS: Once = Once::new();
    let julia = ctrl_c::defer();
    QUIET_PANICS.call_once(|| std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}"))));
    let result = inner();
    if let Some(julia) = julia {
        ctrl_c::deliver(julia);
    }
    result
}

#[cold]
fn record(error: Error) {
    LAST_CODE.set(error.code as i32);
    let _ = LAST_MESSAGE.try_with(|message| message.replace(error.to_c_string()));
}

/// A copy that lives as long as the process, for text that hosts keep and never free.
fn intern(text: &CStr) -> *const c_char {
    static INTERNED: Mutex<BTreeSet<&[u8]>> = Mutex::new(BTreeSet::new());
    super::convert::intern(&INTERNED, text.to_bytes_with_nul()).cast()
}
