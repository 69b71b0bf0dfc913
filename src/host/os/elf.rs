//! A loaded ELF library, and the slots through which it calls functions of the C library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use libc::{Elf64_Phdr, Elf64_Sym};
use object::NativeEndian;
use object::elf::*;
use parking_lot::Mutex;

use crate::error::Result;

const SLOT_TYPES: [RelocationType; 2] = match cfg!(target_arch = "aarch64") {
    true => [R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT],
    false => [R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT],
};

type Rela = Rela64<NativeEndian>;

struct Slot {
    value: &'static AtomicUsize,
    read_only: bool,
}

impl Slot {
    fn set(&self, function: usize) -> Result<()> {
        // Slots share pages, which one thread must not protect while another writes.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _lock = ONE_AT_A_TIME.lock();
        self.protect(libc::PROT_READ | libc::PROT_WRITE)?;
        self.value.store(function, SeqCst);
        self.protect(libc::PROT_READ)
    }

    fn protect(&self, protection: c_int) -> Result<()> {
        let page = (self.value.as_ptr() as usize & !(page_size() - 1)) as *mut c_void;
        // SAFETY: the page is relocated data that the loader has made read-only, as we leave it.
        if self.read_only && unsafe { libc::mprotect(page, page_size(), protection) } != 0 {
            return Err(std::io::Error::last_os_error().into());
        }
        Ok(())
    }
}

fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Has the library that contains `address`, which stays loaded, call `function` in place of `name`.
pub fn redirect(address: usize, name: &CStr, function: usize) -> Result<()> {
    let slots = Library::of_plugin(address)?.slots(name)?;
    slots.iter().try_for_each(|slot| slot.set(function))
}

/// Whether the library that contains `address`, which stays loaded, has `text` among its constants.
pub fn has_constant(address: usize, text: &CStr) -> bool {
    let Some(library) = Library::containing(address) else { return false };
    let loads = library.headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
    loads.zip(library.segments(libc::PT_LOAD)).any(|(header, segment)| {
        // SAFETY: the segment is mapped, and is read only if it is readable and never written.
        let bytes =
            || unsafe { std::slice::from_raw_parts(segment.start as *const u8, segment.len()) };
        header.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
            && memchr::memmem::find(bytes(), text.to_bytes_with_nul()).is_some()
    })
}

#[derive(Clone, Copy)]
struct Library {
    base: usize,
    headers: &'static [Elf64_Phdr],
}

impl Library {
    fn containing(address: usize) -> Option<Self> {
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a loaded object, and `search` is the pair below.
            unsafe {
                let (address, found) = &mut *search.cast::<(usize, Option<Library>)>();
                let headers =
                    std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
                let library = Library { base: (*info).dlpi_addr as usize, headers };
                *found = library.contains(*address).then_some(library);
                found.is_some().into()
            }
        }
        let mut search = (address, None);
        // SAFETY: `visit` takes this pair.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    fn of_plugin(address: usize) -> Result<Self> {
        Self::containing(address)
            .ok_or_else(|| error!(NotFound, "the plugin is not a shared library"))
    }

    fn segments(self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(move |header| {
            let start = self.base + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        })
    }

    fn contains(self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
    }

    fn dynamic(self) -> impl Iterator<Item = (DynamicTag, usize)> {
        self.segments(libc::PT_DYNAMIC)
            .flat_map(|segment| segment.step_by(size_of::<Dyn64<NativeEndian>>()))
            // SAFETY: the dynamic segment is an array of these.
            .map(|entry| unsafe { &*(entry as *const Dyn64<NativeEndian>) })
            .map(|entry| (entry.d_tag.get(NativeEndian), entry.d_val.get(NativeEndian) as usize))
            .take_while(|&(tag, _)| tag != DT_NULL)
    }

    fn value(self, wanted: DynamicTag) -> usize {
        self.dynamic().find(|&(tag, _)| tag == wanted).map_or(0, |(_, value)| value)
    }

    /// glibc makes these addresses absolute when it loads a library, and musl does not.
    fn table(self, tag: DynamicTag) -> usize {
        let value = self.value(tag);
        if value < self.base { self.base + value } else { value }
    }

    fn string(self, offset: usize) -> &'static CStr {
        // SAFETY: the library's own entries give offsets into its string table.
        unsafe { CStr::from_ptr((self.table(DT_STRTAB) + offset) as *const c_char) }
    }

    fn imports(self) -> impl Iterator<Item = (&'static CStr, &'static Rela)> {
        let symbols = self.table(DT_SYMTAB) as *const Elf64_Sym;
        [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)]
            .into_iter()
            .flat_map(move |(table, size)| {
                let count = self.value(size) / size_of::<Rela>();
                // SAFETY: the loader has just walked the same table.
                unsafe { std::slice::from_raw_parts(self.table(table) as *const Rela, count) }
            })
            .filter(|rela| rela.r_sym(NativeEndian, false) != 0)
            .map(move |rela| {
                // SAFETY: a relocation names an entry of the library's symbol table.
                let symbol = unsafe { *symbols.add(rela.r_sym(NativeEndian, false) as usize) };
                (self.string(symbol.st_name as usize), rela)
            })
    }

    fn slots(self, name: &CStr) -> Result<Vec<Slot>> {
        let mut slots = Vec::new();
        for (_, rela) in self.imports().filter(|&(import, _)| import == name) {
            if !SLOT_TYPES.contains(&rela.r_type(NativeEndian, false)) {
                bail!(Unimplemented, "the plugin keeps a pointer to {name:?} in its data");
            }
            slots.push(self.slot(name, rela)?);
        }
        Ok(slots)
    }

    fn slot(self, name: &CStr, rela: &Rela) -> Result<Slot> {
        let address = self.base + rela.r_offset.get(NativeEndian) as usize;
        // SAFETY: a slot is an aligned word that lives as long as the library.
        let value = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
        // The loader would overwrite a slot that it has yet to bind.
        if self.contains(value.load(SeqCst)) {
            bail!(Unimplemented, "the plugin has its own {name:?}, or was loaded lazily");
        }
        let protected =
            |relro: Range<usize>| (relro.start..relro.end & !(page_size() - 1)).contains(&address);
        Ok(Slot { value, read_only: self.segments(libc::PT_GNU_RELRO).any(protected) })
    }
}
