//! The installed library: making it of the wheel's file, and knowing it again.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::LittleEndian;
use object::elf::{DT_SONAME, SHT_DYNSYM, STB_WEAK, Sym64};
use object::read::elf::{Dyn, Sym};
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::index::{Elf, Index};
use crate::pin::{self, BUILD, VERSION};

/// A host that imports JAX later would bind to any library that has the wheel's soname. This one
/// takes its place, so it cannot be longer.
const SONAME: &[u8; 16] = b"libreactant_x.so";

/// How much of each end of the library identifies it. The first part is also mapped as it is.
const END: usize = 32 << 10;

const LARGEST_INDEX: u64 = 1 << 20;

/// Turns an unpacked [`pin::LIBRARY`] into one that loads without Python, in place.
///
/// It refuses any file but the pinned one. If it is interrupted, [`check`] refuses the result.
pub fn prepare(path: &Path) -> Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    let mut bytes = Vec::new();
    if file.metadata()?.len() == BUILD.library_size {
        bytes = std::fs::read(path)?;
    }
    if hex::encode(Sha256::digest(&bytes)) != BUILD.library_sha256 {
        bail!(InvalidArgument, "it is not {}", pinned());
    }
    let elf = Elf::parse(&bytes)?;
    let index = Index::resolve(&elf)?;
    let mut head = bytes[..END].to_vec();
    for (place, new) in patches(&elf)? {
        let offset = place.addr() - bytes.as_ptr().addr();
        head[offset..][..new.len()].copy_from_slice(&new);
    }
    file.write_all_at(&head, 0)?;
    let ends = hash_of_ends(&file, &head)?;
    if ends != BUILD.ends_sha256 {
        bail!(Internal, "the hash of its ends is {ends}, which is not the pinned one");
    }
    file.write_all_at(&index.encode(), BUILD.library_size)?;
    Ok(file.sync_all()?)
}

/// The places to change in the file's data, and their new bytes.
fn patches(elf: &Elf) -> Result<Vec<(*const u8, Vec<u8>)>> {
    let (endian, sections) = (LittleEndian, elf.elf_section_table());
    let imports = sections.symbols(endian, elf.data(), SHT_DYNSYM)?;
    let mut patches = Vec::new();
    for symbol in imports.iter().filter(|symbol: &&Sym64<_>| symbol.is_undefined(endian)) {
        let name = imports.symbol_name(endian, symbol)?;
        if name.starts_with(b"Py") || name.starts_with(b"_Py") {
            patches.push((&raw const symbol.st_info, vec![STB_WEAK << 4 | symbol.st_type()]));
        }
    }
    let entries = sections.dynamic(endian, elf.data())?.map_or(&[][..], |(entries, _)| entries);
    for entry in entries.iter().filter(|entry| entry.d_tag(endian) as u64 == DT_SONAME as u64) {
        let old = entry.string(endian, imports.strings())?;
        assert_eq!(old.len(), SONAME.len(), "the new soname must fit");
        patches.push((old.as_ptr(), SONAME.to_vec()));
    }
    Ok(patches)
}

/// A file that may be opened.
pub struct Checked {
    pub(crate) head: Vec<u8>,
    pub(crate) index: Index,
}

/// Says whether a file may be opened: [`prepare`] made it, and this processor can run it.
///
/// It reads a few pages, so it tells one build from another but does not notice every damaged byte.
pub fn check(path: &Path) -> Result<Checked> {
    let file = File::open(path)?;
    let index_size = file.metadata()?.len().checked_sub(BUILD.library_size);
    let refusal = || error!(FailedPrecondition, "it is not an installed copy of {}", pinned());
    let index_size = index_size.filter(|&size| size <= LARGEST_INDEX).ok_or_else(refusal)?;
    let head = read(&file, 0, END)?;
    if hash_of_ends(&file, &head)? != BUILD.ends_sha256 {
        return Err(refusal());
    }
    let Some(mut index) = Index::decode(&read(&file, BUILD.library_size, index_size as usize)?)
    else {
        bail!(FailedPrecondition, "its index of symbols is damaged; install it again");
    };
    let missing = pin::missing_features().join(", ");
    if !missing.is_empty() {
        bail!(FailedPrecondition, "jaxlib {VERSION} needs {missing}, which this processor lacks");
    }
    // An earlier release of this crate, which used fewer symbols, may have installed it.
    if !index.missing().is_empty() {
        index = Index::resolve(&Elf::parse(&std::fs::read(path)?)?)?;
    }
    Ok(Checked { head, index })
}

fn pinned() -> String {
    format!("{} from jaxlib {VERSION} for {}", pin::LIBRARY, std::env::consts::ARCH)
}

fn read(file: &File, offset: u64, size: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; size];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

fn hash_of_ends(file: &File, head: &[u8]) -> Result<String> {
    let tail = read(file, BUILD.library_size - END as u64, END)?;
    Ok(hex::encode(Sha256::new_with_prefix(head).chain_update(tail).finalize()))
}
