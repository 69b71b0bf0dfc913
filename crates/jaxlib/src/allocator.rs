//! A Rust allocator as a client's `allocator` option.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{LazyLock, OnceLock};

use crate::binary::absl::StatusOr;
use crate::binary::cpp::{Function, Methods};
use crate::binary::xla::MemoryMethods;
use crate::error::Result;

type Allocator = &'static (dyn GlobalAlloc + Sync);
type Allocate = extern "C" fn(&mut MaybeUninit<StatusOr<Box<Block>>>, usize, usize);

static ALLOCATOR: OnceLock<Allocator> = OnceLock::new();

pub fn set(allocator: Allocator) -> Result<()> {
    ALLOCATOR.set(allocator).map_err(|_| error!(FailedPrecondition, "XLA already has an allocator"))
}

/// It is empty, for XLA's own allocator, unless one has been set.
pub fn option() -> Function {
    unsafe extern "C" {
        safe fn reactant_jaxlib_allocator_body() -> *const c_void;
    }
    static METHODS: LazyLock<Methods<Allocate>> =
        LazyLock::new(|| Methods::new(reactant_jaxlib_allocator_body()));
    extern "C" fn allocate(
        to: &mut MaybeUninit<StatusOr<Box<Block>>>,
        size: usize,
        alignment: usize,
    ) {
        let failure = || error!(ResourceExhausted, "Out of memory allocating {size} bytes.");
        to.write(StatusOr::new(Block::new(size, alignment).ok_or_else(failure)));
    }
    ALLOCATOR
        .get()
        .map_or_else(Function::default, |_| Function::new(&METHODS, allocate as Allocate))
}

/// A `CpuMemory`.
#[repr(C)]
struct Block {
    methods: &'static MemoryMethods<Block>,
    start: *mut u8,
    size: usize,
    layout: Layout,
    allocator: Allocator,
}

impl Block {
    fn new(size: usize, alignment: usize) -> Option<Box<Self>> {
        extern "C" fn delete(_: Box<Block>) {}
        extern "C" fn base(block: &Block) -> *mut u8 {
            block.start
        }
        extern "C" fn size_of_block(block: &Block) -> usize {
            block.size
        }
        static METHODS: MemoryMethods<Block> =
            MemoryMethods { destroy: 0, delete, base, size: size_of_block };

        let allocator = *ALLOCATOR.get()?;
        let layout = Layout::from_size_align(size.max(1), alignment).ok()?;
        // SAFETY: the size is not zero.
        let start = unsafe { allocator.alloc(layout) };
        (!start.is_null())
            .then(|| Box::new(Self { methods: &METHODS, start, size, layout, allocator }))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block came from this allocator with this layout, and XLA is done with it.
        unsafe { self.allocator.dealloc(self.start, self.layout) }
    }
}
