//! Reads what JAX's `Exported.serialize()` writes: a FlatBuffer that holds a module, and says how
//! to call it.

use flatbuffers::{
    Follow, ForwardsUOffset, InvalidFlatbuffer, Vector, Verifiable, Verifier, VerifierOptions,
};

use crate::compiler::rewrite::entry::Convention;
use crate::error::{Error, Result};

// The fields of `Exported`.
const IN_AVALS: u16 = 3;
const PLATFORMS: u16 = 9;
const ORDERED_EFFECTS: u16 = 10;
const DISABLED_CHECKS: u16 = 12;
const MODULE: u16 = 13;
const CALLING_CONVENTION: u16 = 14;
const KEPT_ARGUMENTS: u16 = 15;
const UNIQUE_AVALS: u16 = 19;
const IN_AVAL_INDICES: u16 = 22;
// Those of `AbstractValue` and `DisabledSafetyCheck`.
const KIND: u16 = 0;
const SHAPE: u16 = 1;
const DTYPE: u16 = 2;

const TOKEN_KIND: i8 = 1;
const PLATFORM_CHECK_KIND: i8 = 0;
const CALLING_CONVENTIONS: std::ops::RangeInclusive<u16> = 9..=10;

/// What each `DType` is in a module. A `float0` is a boolean, and a random key is several words.
#[rustfmt::skip]
const ELEMENTS: [&str; 30] = [
    "i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "f16", "f32", "f64",
    "complex<f32>", "complex<f64>", "bf16", "i4", "ui4", "f8E4M3B11FNUZ", "f8E4M3FN", "f8E4M3FNUZ",
    "f8E5M2", "f8E5M2FNUZ", "i1", "f8E4M3", "f8E3M4", "f8E8M0FNU", "f4E2M1FN",
    "2xui32", "4xui32", "4xui32",
];

pub struct JaxExport<'a> {
    root: Table<'a>,
    /// A portable artifact.
    pub module: &'a [u8],
}

impl<'a> JaxExport<'a> {
    /// The format has no magic number. It starts with a small offset, as no text does.
    pub fn is_one(file: &[u8]) -> bool {
        matches!(file, [low @ 1..=255, 0, 0, 0, ..] if low % 4 == 0)
    }

    pub fn read(file: &'a [u8]) -> Result<Self> {
        let root = follow::<ForwardsUOffset<Table>>(file, 0)?;
        let module = root.list::<u8>(MODULE)?.bytes();
        if !module.starts_with(super::bytecode::MAGIC) {
            return Err(damaged());
        }
        Ok(Self { root, module })
    }

    /// How its module is called on `platform`, which is a client's name for it.
    pub fn convention(&self, platform: &str) -> Result<Convention> {
        let version = self.root.field::<u16>(CALLING_CONVENTION)?.unwrap_or(0);
        if !CALLING_CONVENTIONS.contains(&version) {
            bail!(
                Unimplemented,
                "it has JAX's calling convention {version}, and this release knows {} to {}",
                CALLING_CONVENTIONS.start(),
                CALLING_CONVENTIONS.end()
            );
        }
        let kept = Vec::from_iter(self.root.list::<u16>(KEPT_ARGUMENTS)?.iter().map(usize::from));
        let arguments = self.arguments()?;
        if !kept.is_sorted_by(|a, b| a < b) || kept.last() >= Some(&arguments.len()) {
            return Err(damaged());
        }
        let if_dropped = |(index, &argument): (usize, _)| {
            kept.binary_search(&index).is_err().then(|| mlir_type(argument)).transpose()
        };
        Ok(Convention {
            platform_index: self.platform_index(platform)?,
            tokens: self.root.tables(ORDERED_EFFECTS)?.len(),
            dropped: arguments.iter().enumerate().map(if_dropped).collect::<Result<_>>()?,
        })
    }

    /// There is none in an export for one platform.
    fn platform_index(&self, platform: &str) -> Result<Option<usize>> {
        let names = Vec::from_iter(self.root.list::<ForwardsUOffset<&str>>(PLATFORMS)?);
        let mut index = names.iter().position(|&name| name == platform);
        for check in self.root.tables(DISABLED_CHECKS)? {
            if check.field::<i8>(KIND)?.unwrap_or(0) == PLATFORM_CHECK_KIND {
                index = index.or(Some(0));
            }
        }
        let Some(index) = index else {
            bail!(
                InvalidArgument,
                "JAX exported it for {}, and the client is for {platform}. Export it with \
                 platforms=[{platform:?}]",
                names.join(" and ")
            );
        };
        Ok((names.len() > 1).then_some(index))
    }

    /// JAX writes them as they come, or each kind once, or both.
    fn arguments(&self) -> Result<Vec<Table<'a>>> {
        let indices = self.root.list::<u32>(IN_AVAL_INDICES)?;
        if indices.is_empty() {
            return self.root.tables(IN_AVALS);
        }
        let unique = self.root.tables(UNIQUE_AVALS)?;
        let find = |index: u32| unique.get(index as usize).copied().ok_or_else(damaged);
        indices.iter().map(find).collect()
    }
}

fn mlir_type(value: Table) -> Result<String> {
    if value.field::<i8>(KIND)? == Some(TOKEN_KIND) {
        return Ok("!stablehlo.token".into());
    }
    let dtype = value.field::<u8>(DTYPE)?.unwrap_or(0);
    let Some(element) = ELEMENTS.get(usize::from(dtype)) else {
        bail!(Unimplemented, "an unused argument has JAX's type {dtype}, which is unknown to us");
    };
    let size = |text: &str| text.parse::<u64>().map_or("?x".into(), |size| format!("{size}x"));
    let sizes = value.list::<ForwardsUOffset<&str>>(SHAPE)?.iter().map(size);
    Ok(format!("tensor<{}{element}>", String::from_iter(sizes)))
}

fn damaged() -> Error {
    error!(InvalidArgument, "it starts as JAX's serialized exports do, but is cut short or damaged")
}

/// A table whose fields are verified one by one, as they are read.
#[derive(Clone, Copy)]
struct Table<'a> {
    file: &'a [u8],
    at: usize,
}

impl<'a> Follow<'a> for Table<'a> {
    type Inner = Self;

    unsafe fn follow(file: &'a [u8], at: usize) -> Self {
        Self { file, at }
    }
}

impl Verifiable for Table<'_> {
    fn run_verifier(verifier: &mut Verifier, at: usize) -> Result<(), InvalidFlatbuffer> {
        verifier.visit_table(at).map(|table| _ = table.finish())
    }
}

impl<'a> Table<'a> {
    fn field<T: Follow<'a> + Verifiable>(self, number: u16) -> Result<Option<T::Inner>> {
        let options = VerifierOptions::default();
        let mut verifier = Verifier::new(&options, self.file);
        let place = verifier.visit_table(self.at).and_then(|mut table| table.deref(4 + 2 * number));
        place.map_err(|_| damaged())?.map(|at| follow::<T>(self.file, at)).transpose()
    }

    fn list<T: Follow<'a> + 'a>(self, number: u16) -> Result<Vector<'a, T>>
    where
        Vector<'a, T>: Verifiable,
    {
        Ok(self.field::<ForwardsUOffset<Vector<T>>>(number)?.unwrap_or_default())
    }

    fn tables(self, number: u16) -> Result<Vec<Self>> {
        Ok(self.list::<ForwardsUOffset<Table>>(number)?.iter().collect())
    }
}

fn follow<'a, T: Follow<'a> + Verifiable>(file: &'a [u8], at: usize) -> Result<T::Inner> {
    let options = VerifierOptions::default();
    T::run_verifier(&mut Verifier::new(&options, file), at).map_err(|_| damaged())?;
    // SAFETY: the verifier has found a `T` there.
    Ok(unsafe { T::follow(file, at) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FILE: &[u8] = include_bytes!("../../../ffi-tests/runtime/exports/jax-0.10-static.bin");

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn damage_ends_without_a_panic(edits in prop::collection::vec((0..FILE.len(), any::<u8>()), 0..40)) {
            let mut file = FILE.to_vec();
            edits.iter().for_each(|&(at, byte)| file[at] = byte);
            let read = JaxExport::read(&file).and_then(|export| export.convention("cpu"));
            prop_assert!(read.is_ok() || !edits.is_empty());
        }
    }
}
