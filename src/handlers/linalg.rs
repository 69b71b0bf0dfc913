//! The LAPACK calls in programs that JAX, or our compiler, lowers for the CPU.

use reactant_linalg::{Batch, Element, Routine};
use smallvec::SmallVec;

use super::{Array, Call};
use crate::error::{Context, Result};
use crate::pjrt::ElementType;
use crate::pjrt::ElementType::{C64, C128, F32, F64, S32};

/// One routine, for one element type.
#[derive(Clone, Copy)]
pub struct Lapack {
    family: &'static Family,
    element: Element,
}

struct Family {
    /// For real and for complex matrices.
    names: [&'static str; 2],
    /// Reads a call's attributes.
    form: fn(Call, Element) -> Result<Form>,
}

/// What to run, and the arrays that it takes. An array is written as its element type, then a letter
/// for each size that follows the batch's.
///
/// The types are `T` for the routine's own, `R` for its real and `C` for its complex counterpart, and
/// `I` for s32. A letter means the same size wherever it stands, `k` is the lesser of `m` and `n`,
/// and `j` is one less than `n`, if that is not 0.
struct Form {
    routine: Routine,
    operands: &'static [&'static str],
    results: &'static [&'static str],
    /// The operands that the first results start as copies of.
    overwritten: std::ops::Range<usize>,
}

fn form(
    routine: Routine,
    operands: &'static [&'static str],
    results: &'static [&'static str],
    overwritten: std::ops::Range<usize>,
) -> Result<Form> {
    Ok(Form { routine, operands, results, overwritten })
}

static FAMILIES: [Family; 15] = [
    Family {
        names: ["getrf"; 2],
        form: |_, _| form(Routine::Getrf, &["Tmn"], &["Tmn", "Ik", "I"], 0..1),
    },
    Family {
        names: ["potrf"; 2],
        form: |call, _| {
            let lower = letter(call, "uplo", "LU")? == 'L';
            form(Routine::Potrf { lower }, &["Tnn"], &["Tnn", "I"], 0..1)
        },
    },
    Family {
        names: ["geqrf"; 2],
        form: |_, _| form(Routine::Geqrf, &["Tmn"], &["Tmn", "Tk"], 0..1),
    },
    Family {
        names: ["geqp3"; 2],
        form: |_, _| form(Routine::Geqp3, &["Tmn", "In"], &["Tmn", "In", "Tk"], 0..2),
    },
    Family {
        names: ["orgqr", "ungqr"],
        form: |_, _| form(Routine::Orgqr, &["Tmn", "Tt"], &["Tmn"], 0..1),
    },
    Family { names: ["ormqr", "unmqr"], form: ormqr },
    Family { names: ["gesdd"; 2], form: gesdd },
    Family { names: ["gesvd"; 2], form: gesdd },
    Family {
        names: ["syevd", "heevd"],
        form: |call, _| {
            let lower = letter(call, "uplo", "LU")? == 'L';
            let vectors = letter(call, "mode", "VN")? == 'V';
            form(Routine::Syevd { lower, vectors }, &["Tnn"], &["Tnn", "Rn", "I"], 0..1)
        },
    },
    Family { names: ["geev"; 2], form: geev },
    Family { names: ["trsm"; 2], form: trsm },
    Family {
        names: ["gtsv"; 2],
        form: |_, _| {
            form(Routine::Gtsv, &["Tm", "Tm", "Tm", "Tmn"], &["Tm", "Tm", "Tm", "Tmn", "I"], 0..4)
        },
    },
    Family { names: ["gehrd"; 2], form: gehrd },
    Family {
        names: ["sytrd", "hetrd"],
        form: |call, _| {
            let lower = letter(call, "uplo", "LU")? == 'L';
            form(Routine::Sytrd { lower }, &["Tnn"], &["Tnn", "Rn", "Rj", "Tj", "I"], 0..1)
        },
    },
    Family { names: ["gees"; 2], form: gees },
];

fn gehrd(call: Call, _: Element) -> Result<Form> {
    let (low, high) = (call.integer("low")?, call.integer("high")?);
    if let Some(&[.., n]) = call.inputs().next().map(|a| a.dims)
        && !((1..=n.max(1)).contains(&low) && (low.min(n)..=n).contains(&high))
    {
        bail!(
            InvalidArgument,
            "`low` is {low} and `high` {high}, and they must rise from 1 to {n}"
        );
    }
    let routine = Routine::Gehrd { start: (low as usize).wrapping_sub(1), end: high as usize };
    form(routine, &["Tnn"], &["Tnn", "Tj", "I"], 0..1)
}

fn gees(call: Call, element: Element) -> Result<Form> {
    letter(call, "sort", "N")?;
    let routine = Routine::Gees { vectors: letter(call, "mode", "VN")? == 'V' };
    match is_complex(element) {
        true => form(routine, &["Tnn"], &["Tnn", "Tnn", "Tn", "I", "I"], 0..1),
        false => form(routine, &["Tnn"], &["Tnn", "Tnn", "Tn", "Tn", "I", "I"], 0..1),
    }
}

/// One name serves all four types.
pub fn solve_perturbed(call: Call) -> Result<()> {
    static FAMILY: Family = Family {
        names: [""; 2],
        form: |_, _| form(Routine::SolvePerturbed, &["Tm", "Tm", "Tm", "Tmn"], &["Tmn"], 3..4),
    };
    let first = call.inputs().next().map_or(F32 as i32, |array| array.element_type);
    Lapack { family: &FAMILY, element: element(ElementType::from_xla(first.into())?)? }.run(call)
}

pub fn element(element: ElementType) -> Result<Element> {
    Ok(match element {
        F32 => Element::F32,
        F64 => Element::F64,
        C64 => Element::ComplexF32,
        C128 => Element::ComplexF64,
        other => bail!(InvalidArgument, "it cannot work with {other}"),
    })
}

fn ormqr(call: Call, _: Element) -> Result<Form> {
    let (left, adjoint) = (call.integer("left")? != 0, call.integer("transpose")? != 0);
    let routine = Routine::Ormqr { left, adjoint };
    match left {
        true => form(routine, &["Tmn", "Tt", "Tmp"], &["Tmp"], 2..3),
        false => form(routine, &["Tmn", "Tt", "Tpm"], &["Tpm"], 2..3),
    }
}

fn gesdd(call: Call, _: Element) -> Result<Form> {
    let mode = letter(call, "mode", "ASN")?;
    let results = match mode {
        'A' => &["Tmn", "Rk", "Tmm", "Tnn", "I"],
        'S' => &["Tmn", "Rk", "Tmk", "Tkn", "I"],
        _ => &["Tmn", "Rk", "Tmp", "Tqn", "I"],
    };
    form(Routine::Gesdd { vectors: mode != 'N' }, &["Tmn"], results, 0..1)
}

fn geev(call: Call, element: Element) -> Result<Form> {
    let left = letter(call, "compute_left", "VN")? == 'V';
    let right = letter(call, "compute_right", "VN")? == 'V';
    let results = &["Tn", "Tn", "Cnn", "Cnn", "I"][usize::from(is_complex(element))..];
    form(Routine::Geev { left, right }, &["Tnn"], results, 0..0)
}

fn trsm(call: Call, _: Element) -> Result<Form> {
    let (left, op) = (letter(call, "side", "LR")? == 'L', letter(call, "trans_x", "NTC")?);
    let routine = Routine::Trsm {
        left,
        lower: letter(call, "uplo", "LU")? == 'L',
        transpose: op != 'N',
        conjugate: op == 'C',
        unit: letter(call, "diag", "UN")? == 'U',
    };
    form(routine, if left { &["Tmm", "Tmn"] } else { &["Tnn", "Tmn"] }, &["Tmn"], 1..2)
}

/// An attribute that holds the code of one of LAPACK's option letters.
fn letter(call: Call, name: &str, choices: &str) -> Result<char> {
    let code = call.integer(name)?;
    choices.chars().find(|&choice| choice as i64 == code).ok_or_else(|| {
        error!(
            InvalidArgument,
            "`{name}` is {code}, and must be the code of a letter in {choices:?}"
        )
    })
}

fn is_complex(element: Element) -> bool {
    matches!(element, Element::ComplexF32 | Element::ComplexF64)
}

/// Every routine, with the name that programs call it by.
pub fn all() -> impl Iterator<Item = (String, Lapack)> {
    use Element::*;
    let types = [('s', F32), ('d', F64), ('c', ComplexF32), ('z', ComplexF64)];
    types.into_iter().flat_map(|(prefix, element)| {
        FAMILIES.iter().map(move |family| {
            let name = family.names[usize::from(is_complex(element))];
            (format!("lapack_{prefix}{name}_ffi"), Lapack { family, element })
        })
    })
}

impl Lapack {
    pub fn identity(self) -> (usize, usize) {
        (std::ptr::from_ref(self.family) as usize, self.element as usize)
    }

    pub fn run(self, call: Call) -> Result<()> {
        let Form { routine, operands, results, overwritten } =
            (self.family.form)(call, self.element)?;
        let mut sizes = Sizes { element: self.element, batch: None, letters: [None; 26] };
        let operands = sizes.check_all("operand", call.inputs(), operands)?;
        let results = sizes.check_all("result", call.outputs(), results)?;
        if let (Some(reflections), Some(most)) = (sizes.get(b't'), sizes.get(b'k'))
            && reflections > most
        {
            bail!(
                InvalidArgument,
                "tau has {reflections} entries, and the matrix only {most} reflections"
            );
        }

        let mut inputs = SmallVec::<[_; 3]>::new();
        for (index, Batch { rows, columns, bytes }) in operands.into_iter().enumerate() {
            let target = overwritten.contains(&index).then(|| index - overwritten.start);
            let alias = results.iter().position(|result| result.bytes.cast::<u8>() == bytes.cast());
            match (target, alias.filter(|_| !bytes.is_empty())) {
                (Some(target), Some(alias)) if target == alias => {}
                (_, Some(alias)) => {
                    bail!(InvalidArgument, "result {alias} cannot alias operand {index}")
                }
                // SAFETY: XLA's arrays have the sizes that were checked, and these two are apart.
                (Some(target), None) => unsafe {
                    bytes
                        .cast::<u8>()
                        .copy_to_nonoverlapping(results[target].bytes.cast(), bytes.len())
                },
                // SAFETY: as above, and no result is this operand.
                (None, None) => inputs.push(Batch { rows, columns, bytes: unsafe { &*bytes } }),
            }
        }
        let mut outputs: SmallVec<[_; 6]> = results
            .into_iter()
            .map(|Batch { rows, columns, bytes }| Batch {
                rows,
                columns,
                // SAFETY: XLA gives each result its own memory, for this call to write.
                bytes: unsafe { &mut *bytes },
            })
            .collect();
        reactant_linalg::run(routine, self.element, sizes.count(), &inputs, &mut outputs)
            .map_err(|_| error!(ResourceExhausted, "there is not enough memory for its workspace"))
    }
}

/// The sizes that a call's arrays have shown so far.
struct Sizes<'a> {
    element: Element,
    batch: Option<&'a [i64]>,
    letters: [Option<i64>; 26],
}

impl<'a> Sizes<'a> {
    fn get(&self, letter: u8) -> Option<i64> {
        match letter {
            b'k' => Some(self.get(b'm')?.min(self.get(b'n')?)),
            b'j' => Some((self.get(b'n')? - 1).max(0)),
            _ => self.letters[usize::from(letter - b'a')],
        }
    }

    fn count(&self) -> usize {
        self.batch.unwrap_or_default().iter().product::<i64>() as usize
    }

    fn check_all(
        &mut self,
        role: &str,
        arrays: impl ExactSizeIterator<Item = Array<'a>>,
        forms: &[&str],
    ) -> Result<SmallVec<[Batch<*mut [u8]>; 6]>> {
        if arrays.len() != forms.len() {
            bail!(InvalidArgument, "it takes {} {role}s, and has {}", forms.len(), arrays.len());
        }
        let each = arrays.zip(forms).enumerate();
        each.map(|(index, (array, form))| {
            self.check(array, form).context(|| format!("{role} {index}"))
        })
        .collect()
    }

    fn check(&mut self, array: Array<'a>, form: &str) -> Result<Batch<*mut [u8]>> {
        let (expected, letters) = (self.element_type(&form[..1]), &form.as_bytes()[1..]);
        let Some(batch_rank) = array.dims.len().checked_sub(letters.len()) else {
            bail!(
                InvalidArgument,
                "its sizes are {:?}, and it needs {} or more",
                array.dims,
                letters.len()
            );
        };
        let (batch, inner) = array.dims.split_at(batch_rank);
        let mut dims = SmallVec::<[i64; 4]>::from_slice(self.batch.get_or_insert(batch));
        for (&letter, &size) in letters.iter().zip(inner) {
            self.letters[usize::from(letter - b'a')].get_or_insert(size);
            dims.extend(self.get(letter));
        }
        let actual = ElementType::from_xla(array.element_type.into())?;
        if (actual, array.dims) != (expected, &dims) {
            bail!(
                InvalidArgument,
                "it is {actual}{:?}, and must be {expected}{dims:?}",
                array.dims
            );
        }
        if inner.iter().any(|&size| size > i32::MAX.into()) {
            bail!(InvalidArgument, "its sizes {inner:?} are past LAPACK's limit of {}", i32::MAX);
        }
        let [rows, columns] = [0, 1].map(|axis| inner.get(axis).map_or(1, |&size| size as usize));
        Ok(Batch { rows, columns, bytes: array.bytes(expected) })
    }

    fn element_type(&self, letter: &str) -> ElementType {
        let (real, complex) = match self.element {
            Element::F32 | Element::ComplexF32 => (F32, C64),
            Element::F64 | Element::ComplexF64 => (F64, C128),
        };
        match letter {
            "I" => S32,
            "C" => complex,
            "T" if is_complex(self.element) => complex,
            _ => real,
        }
    }
}
