//! Gives a plugin settings that XLA reads only from the environment, which is the host's.
//!
//! We stand in for two functions of the C library, in that plugin's own import slots.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::elf;
use crate::error::Result;

thread_local! {
    /// The name and the value of a variable that plugins see on this thread.
    static SHOWN: Cell<Option<(&'static CStr, &'static CStr)>> = const { Cell::new(None) };
}

static LEAST_SEVERITY: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    static stderr: *mut libc::FILE;
}

/// Runs `body`, in which the library that contains `address` finds `value` in the variable `name`.
/// Other threads and libraries do not.
pub fn with_variable<R>(
    address: usize,
    name: &'static CStr,
    value: &'static CStr,
    body: impl FnOnce() -> R,
) -> R {
    if let Err(reason) = elf::redirect(address, c"getenv", getenv as *const () as usize) {
        tracing::info!("the plugin reads {name:?} by itself: {reason}");
    }
    let outer = SHOWN.replace(Some((name, value)));
    let result = body();
    SHOWN.set(outer);
    result
}

unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the plugin passes a C string.
    unsafe {
        let shown = SHOWN.get().filter(|(shown, _)| *shown == CStr::from_ptr(name));
        shown.map_or_else(|| libc::getenv(name).cast_const(), |(_, value)| value.as_ptr())
    }
}

/// Drops the log lines below this absl severity that the library which contains `address` prints.
pub fn quieten(address: usize, least_severity: usize) -> Result<()> {
    LEAST_SEVERITY.store(least_severity, Relaxed);
    elf::redirect(address, c"fwrite", fwrite as *const () as usize)
}

/// absl writes each entry of its log with one call.
unsafe extern "C" fn fwrite(
    data: *const c_void,
    size: usize,
    count: usize,
    stream: *mut libc::FILE,
) -> usize {
    // SAFETY: these are the plugin's arguments, so `data` has that many bytes.
    unsafe {
        let is_dropped = stream == stderr
            && !data.is_null()
            && severity(std::slice::from_raw_parts(data.cast(), size * count))
                .is_some_and(|severity| severity < LEAST_SEVERITY.load(Relaxed));
        if is_dropped { count } else { libc::fwrite(data, size, count, stream) }
    }
}

/// That of an entry such as `I0102 19:41:00.123456 ...`. Fatal ones and other text have none.
fn severity(text: &[u8]) -> Option<usize> {
    if text.starts_with(b"WARNING: All log messages before absl::InitializeLog()") {
        return Some(0);
    }
    let [letter, date @ .., b' ', _, _, b':'] = text.first_chunk::<9>()? else { return None };
    b"IWE".iter().position(|known| known == letter && date.iter().all(u8::is_ascii_digit))
}
