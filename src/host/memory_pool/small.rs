//! Each thread's few small, aligned blocks, kept for its next execution.
//!
//! glibc serves an aligned request by splitting a larger chunk under its heap's lock, which takes a
//! fifth of a tiny program's time.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// XLA's alignment, and the step between sizes.
const LINE: usize = 64;
const SIZES: usize = 16;
const MOST_BYTES_OF_A_SIZE: usize = 32 << 10;

/// The size of a small block, in lines.
#[derive(Clone, Copy)]
pub struct Size(usize);

/// Blocks of one size, linked through their first word.
struct Stack {
    top: Cell<*mut u8>,
    bytes: Cell<usize>,
}

struct Cache([Stack; SIZES]);

thread_local! {
    static CACHE: Cache =
        const { Cache([const { Stack { top: Cell::new(null_mut()), bytes: Cell::new(0) } }; SIZES]) };
}

impl Size {
    #[inline]
    pub fn of(layout: Layout) -> Option<Self> {
        let lines = layout.size().div_ceil(LINE);
        (layout.align() <= LINE && (1..SIZES).contains(&lines)).then_some(Self(lines))
    }

    fn layout(self) -> Layout {
        Layout::from_size_align(self.0 * LINE, LINE).expect("it is small")
    }

    #[inline]
    pub fn allocate(self) -> *mut u8 {
        let kept = CACHE.try_with(|cache| cache.pop(self)).ok().flatten();
        // SAFETY: the size is not zero.
        kept.unwrap_or_else(|| unsafe { System.alloc(self.layout()) })
    }

    /// # Safety
    /// `block` came from [`Self::allocate`] with this size, and its owner is done with it.
    #[inline]
    pub unsafe fn free(self, block: *mut u8) {
        let push = |cache: &Cache| {
            let Stack { top, bytes } = &cache.0[self.0];
            let has_room = bytes.get() < MOST_BYTES_OF_A_SIZE;
            if has_room {
                // SAFETY: the block is aligned, has at least a line, and is now ours.
                unsafe { block.cast::<*mut u8>().write(top.replace(block)) };
                bytes.set(bytes.get() + self.0 * LINE);
            }
            has_room
        };
        if CACHE.try_with(push) != Ok(true) {
            // SAFETY: passed on to the caller.
            unsafe { System.dealloc(block, self.layout()) }
        }
    }
}

impl Cache {
    #[inline]
    fn pop(&self, size: Size) -> Option<*mut u8> {
        let Stack { top, bytes } = &self.0[size.0];
        (!top.get().is_null()).then(|| {
            bytes.set(bytes.get() - size.0 * LINE);
            // SAFETY: `free` wrote the link.
            top.replace(unsafe { *top.get().cast() })
        })
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        for size in (1..SIZES).map(Size) {
            while let Some(block) = self.pop(size) {
                // SAFETY: the block is ours, and came from the system with this layout.
                unsafe { System.dealloc(block, size.layout()) };
            }
        }
    }
}
