//! Each thread's few small, aligned blocks, kept for its next execution.
//!
//! glibc serves an aligned request by splitting a larger chunk under its heap's lock, which takes a
//! fifth of a tiny program's time. These are real `malloc` blocks, so anybody may free them.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

/// XLA's alignment, and the step between sizes.
const LINE: usize = 64;
const SIZES: usize = 16;
const MOST_BYTES_OF_A_SIZE: usize = 32 << 10;

/// Blocks of one size, linked through their first word.
struct Stack {
    top: Cell<*mut c_void>,
    bytes: Cell<usize>,
}

struct Cache([Stack; SIZES]);

thread_local! {
    static CACHE: Cache =
        const { Cache([const { Stack { top: Cell::new(null_mut()), bytes: Cell::new(0) } }; SIZES]) };
}

/// The size to ask for, so that the block can later serve the same request.
#[inline]
pub fn round_up(size: usize) -> usize {
    if size < SIZES * LINE { size.next_multiple_of(LINE) } else { size }
}

#[inline]
pub fn take(alignment: usize, size: usize) -> Option<*mut c_void> {
    let lines = size.div_ceil(LINE);
    if alignment > LINE || lines >= SIZES {
        return None;
    }
    CACHE.try_with(|cache| cache.pop(lines)).ok()?
}

/// Says whether the block was kept.
///
/// # Safety
/// `block` is NULL or glibc's, and its owner is done with it.
#[inline]
pub unsafe fn keep(block: *mut c_void) -> bool {
    if !(block as usize).is_multiple_of(LINE) {
        return false;
    }
    // SAFETY: passed on to the caller. NULL has the size 0.
    let lines = unsafe { libc::malloc_usable_size(block) } / LINE;
    let push = |cache: &Cache| {
        let Stack { top, bytes } = &cache.0[lines];
        let has_room = bytes.get() < MOST_BYTES_OF_A_SIZE;
        if has_room {
            // SAFETY: the block is aligned, has at least a line, and is now ours.
            unsafe { block.cast::<*mut c_void>().write(top.replace(block)) };
            bytes.set(bytes.get() + lines * LINE);
        }
        has_room
    };
    (1..SIZES).contains(&lines) && CACHE.try_with(push) == Ok(true)
}

impl Cache {
    #[inline]
    fn pop(&self, lines: usize) -> Option<*mut c_void> {
        let Stack { top, bytes } = &self.0[lines];
        (!top.get().is_null()).then(|| {
            bytes.set(bytes.get() - lines * LINE);
            // SAFETY: `keep` wrote the link.
            top.replace(unsafe { *top.get().cast() })
        })
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        for lines in 0..SIZES {
            while let Some(block) = self.pop(lines) {
                // SAFETY: the block is glibc's, and ours.
                unsafe { libc::free(block) };
            }
        }
    }
}
