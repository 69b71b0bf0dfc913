//! The offsets of the symbols that we use, which a prepared library has after its own end.

use std::collections::HashMap;
use std::fmt::Write;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind};
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::{binary, imports};

pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// How the names in the C APIs of MLIR and its dialects begin.
const C_APIS: [&str; 4] = ["mlir", "stablehlo", "chlo", "sdy"];

pub fn is_c_api(name: &str) -> bool {
    C_APIS.iter().any(|prefix| name.starts_with(prefix))
}

#[derive(Debug, PartialEq)]
pub struct Index(HashMap<String, usize>);

impl Index {
    /// Goes through the whole symbol table, which is too slow for each start.
    pub fn resolve(elf: &Elf) -> Result<Self> {
        let wanted: std::collections::HashSet<_> = binary::names().map(str::as_bytes).collect();
        let mut index = HashMap::new();
        for symbol in elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let name = symbol.name_bytes()?;
            let is_wanted =
                wanted.contains(name) || !name.starts_with(b"_") && is_c_api(symbol.name()?);
            if is_wanted
                && index.insert(symbol.name()?.to_owned(), symbol.address() as usize).is_some()
            {
                bail!(Internal, "it has two functions named {}", symbol.name()?);
            }
        }
        // An import stands for the slot through which the library calls it.
        let table = elf.dynamic_symbol_table();
        for (offset, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            if let (RelocationTarget::Symbol(symbol), Some(table)) = (relocation.target(), &table)
                && let name = table.symbol_by_index(symbol)?.name()?
                && imports::NAMES.contains(&name)
                && index.insert(name.into(), offset as usize).is_some()
            {
                bail!(Internal, "it has two slots for {name}");
            }
        }
        let index = Self(index);
        match index.missing()[..] {
            [] => Ok(index),
            ref missing => bail!(NotFound, "it lacks these symbols:\n{}", missing.join("\n")),
        }
    }

    pub fn missing(&self) -> Vec<&'static str> {
        let needed = binary::names().chain(imports::NAMES);
        needed.filter(|name| !self.0.contains_key(*name)).collect()
    }

    pub fn get(&self, name: &str) -> Option<usize> {
        self.0.get(name).copied()
    }

    /// A line for each symbol, and then the hash of those lines.
    pub fn encode(&self) -> Vec<u8> {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort();
        let mut text = String::new();
        for (name, offset) in entries {
            writeln!(text, "{offset:x} {name}").expect("a string takes any text");
        }
        [text.as_bytes(), &Sha256::digest(&text)].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (text, hash) = bytes.split_last_chunk::<32>()?;
        let text = str::from_utf8(text).ok().filter(|text| Sha256::digest(text)[..] == *hash)?;
        let entry = |line: &str| {
            let (offset, name) = line.split_once(' ')?;
            Some((name.into(), usize::from_str_radix(offset, 16).ok()?))
        };
        text.lines().map(entry).collect::<Option<_>>().map(Self)
    }
}
