//! `memcpy`, on several cores when that pays.

use std::ffi::c_char;
use std::sync::LazyLock;
use std::thread;

use crate::error::Result;

/// Below this much each, starting a thread costs more than it saves.
const BYTES_PER_THREAD: usize = 4 << 20;

/// Beyond a few threads the memory bus is the limit.
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(8)));

/// A copy, with a NUL after it, that C frees with `free`.
pub fn malloc_copy(bytes: impl AsRef<[u8]>) -> Result<*mut c_char> {
    let bytes = bytes.as_ref();
    // SAFETY: any size may be asked for.
    let copy = unsafe { libc::malloc(bytes.len() + 1) }.cast::<u8>();
    if copy.is_null() {
        bail!(ResourceExhausted, "the host is out of memory for {} bytes", bytes.len());
    }
    // SAFETY: the block is new, and has room for the bytes and a NUL.
    unsafe {
        copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        copy.add(bytes.len()).write(0);
    }
    Ok(copy.cast())
}

#[inline]
pub fn copy(from: &[u8], to: &mut [u8]) {
    if from.len() < 2 * BYTES_PER_THREAD {
        to.copy_from_slice(from);
    } else {
        super::ctrl_c::shielded(|| super::blocking(|| copy_in_parallel(from, to)));
    }
}

fn copy_in_parallel(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    let threads = THREADS.min(from.len() / BYTES_PER_THREAD);
    let part = from.len().div_ceil(threads).next_multiple_of(4096);
    let parts = parking_lot::Mutex::new(from.chunks(part).zip(to.chunks_mut(part)));
    let work = || {
        while let Some((from, to)) = { || parts.lock().next() }() {
            to.copy_from_slice(from);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // The caller copies the share of a thread that cannot start.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}
