//! What the plugin calls in place of the process's allocator.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;

use super::{pool, small};
use crate::error::Result;

type Block = *mut c_void;

/// Those that free come first, so that they know the pool before any block is handed out. The last
/// of each kind is C++'s aligned `operator delete` or `operator new`.
pub const NAMES: [&CStr; 5] = [
    c"free",
    c"_ZdlPvSt11align_val_t",
    c"aligned_alloc",
    c"posix_memalign",
    c"_ZnwmSt11align_val_t",
];

pub fn addresses() -> [usize; 5] {
    let hooks = [free as *const (), delete as _, aligned_alloc as _, posix_memalign as _, new as _];
    hooks.map(|hook| hook as usize)
}

/// The functions that the plugin meant to call.
pub struct Allocator {
    pub addresses: [usize; 5],
    free: unsafe extern "C" fn(Block),
    delete: unsafe extern "C" fn(Block, usize),
    aligned_alloc: unsafe extern "C" fn(usize, usize) -> Block,
    posix_memalign: unsafe extern "C" fn(*mut Block, usize, usize) -> c_int,
    new: unsafe extern "C-unwind" fn(usize, usize) -> Block,
    /// Whether all five work on glibc's heap. Other allocators are quick with aligned blocks.
    is_glibc: bool,
}

impl Allocator {
    /// `addresses` are those of [`NAMES`], or zero for one that the plugin does not import.
    #[allow(clippy::missing_transmute_annotations, reason = "the fields have the types")]
    pub fn at(addresses: [usize; 5]) -> Result<Self> {
        if addresses.contains(&0) {
            bail!(Unimplemented, "the plugin does not allocate as XLA's CPU plugin does");
        }
        let [free, delete, aligned_alloc, posix_memalign, new] = addresses;
        let is_in = |library: &str, address| {
            let file = crate::host::os::file_containing(address as *const c_void);
            file.is_some_and(|file| file.to_string_lossy().contains(library))
        };
        let is_glibc = [free, aligned_alloc, libc::malloc_usable_size as *const () as usize]
            .into_iter()
            .all(|address| is_in("/libc.so", address))
            && [delete, new].into_iter().all(|address| is_in("/libstdc++.so", address));
        // SAFETY: each address is that of the standard function of its name.
        unsafe {
            Ok(Self {
                addresses,
                free: transmute(free),
                delete: transmute(delete),
                aligned_alloc: transmute(aligned_alloc),
                posix_memalign: transmute(posix_memalign),
                new: transmute(new),
                is_glibc,
            })
        }
    }

    /// Says whether the block is kept for reuse.
    #[inline]
    unsafe fn keep(&self, block: Block) -> bool {
        // SAFETY: the caller is freeing this block, and it is glibc's.
        self.is_glibc && unsafe { small::keep(block) }
    }
}

unsafe extern "C" fn free(block: Block) {
    let pool = pool();
    // SAFETY: the plugin is done with the block.
    unsafe {
        if !pool.free(block) && !pool.original.keep(block) {
            (pool.original.free)(block);
        }
    }
}

unsafe extern "C" fn delete(block: Block, alignment: usize) {
    let original = &pool().original;
    // SAFETY: the plugin is done with the block.
    unsafe {
        if !original.keep(block) {
            (original.delete)(block, alignment);
        }
    }
}

unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> Block {
    let pool = pool();
    let reused = small::take(alignment, size).or_else(|| pool.allocate(alignment, size));
    // SAFETY: these are the plugin's arguments, but for a size that is no smaller.
    reused.unwrap_or_else(|| unsafe {
        (pool.original.aligned_alloc)(alignment, small::round_up(size))
    })
}

unsafe extern "C" fn posix_memalign(out: *mut Block, alignment: usize, size: usize) -> c_int {
    let pool = pool();
    // SAFETY: these are the plugin's arguments, but for a size that is no smaller.
    unsafe {
        let Some(block) = small::take(alignment, size).or_else(|| pool.allocate(alignment, size))
        else {
            return (pool.original.posix_memalign)(out, alignment, small::round_up(size));
        };
        out.write(block);
        0
    }
}

unsafe extern "C-unwind" fn new(size: usize, alignment: usize) -> Block {
    // SAFETY: these are the plugin's arguments, but for a size that is no smaller.
    small::take(alignment, size)
        .unwrap_or_else(|| unsafe { (pool().original.new)(small::round_up(size), alignment) })
}
