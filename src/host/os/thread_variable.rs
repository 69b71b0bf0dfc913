//! A thread-local `int` of another ELF library, found through that library's symbol table.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;

use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSymbol, ReadCache, SymbolKind};

use super::elf::Library;
use crate::error::Result;

/// The loader's `tls_index`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ThreadVariable {
    module: usize,
    offset: usize,
}

unsafe extern "C" {
    fn __tls_get_addr(index: *const ThreadVariable) -> *mut c_void;
}

impl ThreadVariable {
    /// # Safety
    /// The library that contains `address` was loaded from `file`, and stays loaded. Adding one to
    /// its variable `name` for a while is sound.
    pub unsafe fn find(file: &File, address: usize, name: &CStr) -> Result<Self> {
        let missing = || error!(NotFound, "the plugin's symbol table has no {name:?}");
        let library = Library::containing(address).ok_or_else(missing)?;
        let offset = find_symbol(file, name.to_bytes()).ok_or_else(missing)?;
        let fits =
            library.segments(libc::PT_TLS).any(|block| offset + size_of::<c_int>() <= block.len());
        fits.then_some(Self { module: library.tls_module, offset }).ok_or_else(missing)
    }

    /// Runs `work`, which must stay on this thread, with the variable one higher.
    #[inline]
    pub fn raised<R>(&self, work: impl FnOnce() -> R) -> R {
        // SAFETY: the variable is an `int` within the library's block, and is this thread's own.
        unsafe {
            let variable = __tls_get_addr(self).cast::<c_int>();
            *variable += 1;
            let result = work();
            *variable -= 1;
            result
        }
    }
}

/// The offset of a thread-local `int`.
fn find_symbol(file: &File, name: &[u8]) -> Option<usize> {
    let file = ReadCache::new(file);
    let symbol = ElfFile64::<NativeEndian, _>::parse(&file)
        .ok()?
        .symbols()
        .find(|symbol| {
            symbol.kind() == SymbolKind::Tls
                && symbol.size() == size_of::<c_int>() as u64
                && symbol.name_bytes() == Ok(name)
        })?
        .address();
    Some(symbol as usize)
}
