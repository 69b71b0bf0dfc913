//! What the system calls this machine, this thread and this moment.

use std::ffi::{CStr, c_char};

/// The text that `fill` writes, with a NUL after it, into a buffer of the size that it is given.
fn text_from<R>(fill: impl FnOnce(*mut c_char, usize) -> R) -> String {
    let mut buffer = [0u8; 256];
    fill(buffer.as_mut_ptr().cast(), buffer.len() - 1);
    CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into_owned()
}

pub fn host_name() -> String {
    // SAFETY: the buffer has that size.
    text_from(|buffer, size| unsafe { libc::gethostname(buffer, size) })
}

/// The number by which XLA's own profiler knows this thread.
pub fn thread_id() -> i64 {
    // SAFETY: it takes no arguments.
    let ask = || unsafe { libc::syscall(libc::SYS_gettid) };
    thread_local!(static ID: std::cell::OnceCell<i64> = const { std::cell::OnceCell::new() });
    ID.with(|id| *id.get_or_init(ask))
}

pub fn thread_name() -> String {
    // SAFETY: the buffer has that size.
    text_from(|buffer, size| unsafe {
        libc::pthread_getname_np(libc::pthread_self(), buffer, size)
    })
}

/// The local time, in a format of `strftime`.
pub fn local_time(format: &CStr) -> String {
    // SAFETY: all zeros is a valid `tm`, and the buffer has that size.
    text_from(|buffer, size| unsafe {
        let mut time = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut time);
        libc::strftime(buffer, size, format.as_ptr(), &time)
    })
}
