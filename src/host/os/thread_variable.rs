//! A thread-local `int` of another ELF library, found through that library's symbol table.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use libc::{Elf64_Ehdr, Elf64_Shdr, Elf64_Sym};

use super::elf::Library;
use crate::error::Result;

const SHT_SYMTAB: u32 = 2;
const STT_TLS: u8 = 6;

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
        let offset = find_symbol(file, name.to_bytes_with_nul())?.ok_or_else(missing)?;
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
fn find_symbol(file: &File, name: &[u8]) -> io::Result<Option<usize>> {
    let mut reader = BufReader::with_capacity(1 << 17, file);
    let header: Elf64_Ehdr = read(&mut reader)?;
    reader.seek(SeekFrom::Start(header.e_shoff))?;
    let sections =
        (0..header.e_shnum).map(|_| read(&mut reader)).collect::<io::Result<Vec<Elf64_Shdr>>>()?;
    let symbols = sections.iter().find(|section| section.sh_type == SHT_SYMTAB);
    let Some((symbols, names)) =
        symbols.and_then(|symbols| Some((symbols, sections.get(symbols.sh_link as usize)?)))
    else {
        return Ok(None);
    };
    reader.seek(SeekFrom::Start(symbols.sh_offset))?;
    let mut found = vec![0; name.len()];
    for _ in 0..symbols.sh_size as usize / size_of::<Elf64_Sym>() {
        let symbol: Elf64_Sym = read(&mut reader)?;
        if symbol.st_info & 0xf == STT_TLS
            && symbol.st_size == size_of::<c_int>() as u64
            && file.read_exact_at(&mut found, names.sh_offset + u64::from(symbol.st_name)).is_ok()
            && found == name
        {
            return Ok(Some(symbol.st_value as usize));
        }
    }
    Ok(None)
}

/// One of ELF's structs, the largest of which has 64 bytes.
fn read<T: Copy>(reader: &mut impl Read) -> io::Result<T> {
    let bytes = &mut [0; 64][..size_of::<T>()];
    reader.read_exact(bytes)?;
    // SAFETY: ELF's structs are integers alone, for which any bytes are valid.
    Ok(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}
