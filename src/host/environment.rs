//! Shows a library's constructors a variable that the host's environment does not keep.

use std::ffi::{CString, OsStr, c_char};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

/// Runs `body` with the variable `name` set to `value`, unless the user has set it.
pub fn with_variable<R>(name: &str, value: &str, body: impl FnOnce() -> R) -> R {
    with_edited_variable(name, |own| own.is_none().then(|| value.into()), body)
}

/// Runs `body` with what `edit` makes of the variable `name`, if it makes anything.
///
/// `setenv` frees the old array under any thread that is reading it. So we swap in a longer copy,
/// and never free that.
pub fn with_edited_variable<R>(
    name: &str,
    edit: impl FnOnce(Option<&OsStr>) -> Option<String>,
    body: impl FnOnce() -> R,
) -> R {
    // Reachable for good, so that leak checkers do not report it. The lock keeps swaps apart.
    static KEPT: parking_lot::Mutex<Vec<usize>> = parking_lot::Mutex::new(Vec::new());
    let mut kept = KEPT.lock();
    let own = std::env::var_os(name);
    let Some(value) = edit(own.as_deref()) else { return body() };
    // SAFETY: `environ` is an aligned pointer that lives as long as the process.
    let environment = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    let original = environment.load(SeqCst);
    let added = CString::new(format!("{name}={value}")).expect("our own text has no NUL");
    let mut entries = vec![added.into_raw().cast_const()];
    if !original.is_null() {
        // SAFETY: the array ends with a null entry, and we stop there.
        let existing = (0..).map(|index| unsafe { *original.add(index) });
        entries.extend(existing.take_while(|entry| !entry.is_null()));
    }
    entries.push(std::ptr::null());
    let extended = entries.leak().as_mut_ptr();
    kept.push(extended as usize);

    environment.store(extended, SeqCst);
    let result = body();
    if environment.compare_exchange(extended, original, SeqCst, SeqCst).is_err() {
        // SAFETY: somebody added a variable meanwhile, so the host accepts changes at this time.
        unsafe {
            std::env::remove_var(name);
            own.inspect(|own| std::env::set_var(name, own));
        }
    }
    result
}
