//! The library, once it is open.

use std::alloc::GlobalAlloc;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;
use std::sync::{Once, OnceLock};

use reactant_pjrt::sys::PJRT_Api;

use crate::binary::hlo::Hlo;
use crate::binary::{self, symbols};
use crate::error::Result;
use crate::file::Checked;
use crate::index::{self, Index};
use crate::{allocator, imports, table};

/// The loaded library. A process has one.
pub struct Jaxlib {
    pub(crate) base: usize,
    pub(crate) index: Index,
}

impl Jaxlib {
    /// Takes up the library that `dlopen` returned as `handle`. Doing so again changes nothing.
    ///
    /// # Safety
    /// `handle` is open, and is never closed.
    pub unsafe fn attach(file: Checked, handle: *mut c_void) -> Result<&'static Self> {
        static ATTACHED: OnceLock<Jaxlib> = OnceLock::new();
        // SAFETY: passed on to the caller.
        let base = unsafe { base_of(handle) }?;
        // SAFETY: a library starts with a page of its file. The first, which has the sizes of its
        // segments, is compared before the others are read.
        let is_mapped = |(index, page): (usize, &[u8])| unsafe {
            std::slice::from_raw_parts((base + index * 4096) as *const u8, page.len()) == page
        };
        if base == 0 || !file.head.chunks(4096).enumerate().all(is_mapped) {
            bail!(
                FailedPrecondition,
                "the library that was opened is not the file that was checked"
            );
        }
        let attached = ATTACHED.get_or_init(|| {
            let address = |name: &str| base + file.index.get(name).expect("`check` found it");
            binary::bind(address);
            // SAFETY: this is the pinned library, which leaves those slots writable.
            unsafe { imports::stand_in(imports::NAMES.map(address)) };
            Self { base, index: file.index }
        });
        if attached.base != base {
            bail!(FailedPrecondition, "another copy of jaxlib's library is already in use");
        }
        Ok(attached)
    }

    /// The table. Functions that it lacks have a NULL slot.
    ///
    /// `PJRT_Client_Create` reads two integer options: `cpu_device_count`, which is otherwise 4,
    /// and `num_threads`, the size of each of the client's pools.
    pub fn table(&self) -> *const PJRT_Api {
        table::get()
    }

    /// An address in the library. The table and its functions are not there.
    pub fn address(&self) -> usize {
        self.base
    }

    /// A function of the C API of MLIR, StableHLO, CHLO or Shardy. `dlsym` finds none of them.
    /// Some that the library's linker dropped are rebuilt here.
    pub fn mlir_function(&self, name: &str) -> Option<NonNull<c_void>> {
        let offset = self.index.get(name).filter(|_| index::is_c_api(name));
        let own = offset.map(|offset| (self.base + offset) as *mut c_void);
        NonNull::new(own.or_else(|| binary::mlir::rebuilt(name))?)
    }

    /// Adds one of [`crate::UNLISTED_PASSES`] to an `MlirOpPassManager`.
    ///
    /// # Safety
    /// The manager is live, and one of this library's.
    pub unsafe fn add_unlisted_pass(&self, manager: *mut c_void, name: &str) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { binary::mlir::add_unlisted_pass(manager, name) }
    }

    /// XLA's parser, printer and cost analysis of HLO. They abort on some input, and do not free
    /// all that they take, so use them in a process of their own.
    pub fn hlo(&self) -> Hlo {
        Hlo(())
    }

    /// Has the clients that are made from now on take buffers and scratch memory from `allocator`.
    /// It can be set once.
    pub fn set_allocator(&self, allocator: &'static (dyn GlobalAlloc + Sync)) -> Result<()> {
        allocator::set(allocator)
    }

    /// Gives XLA these flags in place of `XLA_FLAGS`. It can be done once, before the first client.
    /// XLA ends the process on a flag that it does not know.
    pub fn set_flags(&self, flags: &CStr) -> Result<()> {
        imports::set_flags(flags)
    }

    /// Has XLA print only from this severity up: 0 is information, 1 a warning and 2 an error.
    pub fn set_log_level(&self, least_severity: c_int) {
        static INITIALIZE: Once = Once::new();
        // SAFETY: the library is attached. Its log may be initialized only once.
        unsafe {
            INITIALIZE.call_once(|| symbols::log_initialize());
            symbols::log_set_threshold(least_severity.clamp(0, 3));
        }
    }
}

/// Where the library of an open `handle` is loaded.
unsafe fn base_of(handle: *mut c_void) -> Result<usize> {
    let mut link_map: *const usize = std::ptr::null();
    // SAFETY: passed on to the caller. A `link_map` starts with that address.
    unsafe {
        if handle.is_null()
            || libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast()) != 0
        {
            bail!(InvalidArgument, "the handle is not that of an open library");
        }
        Ok(*link_map)
    }
}
