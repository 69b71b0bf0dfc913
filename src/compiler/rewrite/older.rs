//! Lowers the operations that an older StableHLO lacks, and that XLA does not lower for it.

use super::builder::{Builder, Term, replace};
use crate::compiler::mlir::*;
use crate::error::Result;

type Lowering = for<'a> fn(&'a Builder, &[Term<'a>]) -> Vec<Term<'a>>;

/// Each with the version that added it.
const LOWERINGS: [(&str, [i64; 3], Lowering); 1] = [("stablehlo.fma", [1, 24, 0], fma)];

/// The module has fixed sizes.
pub fn lower(module: MlirOperation, version: [i64; 3]) -> Result<()> {
    let lower = |op: MlirOperation| {
        let name = op.name();
        let found = LOWERINGS.iter().find(|(other, added, _)| name == *other && version < *added);
        found.map_or(Ok(()), |&(.., lowering)| replace(op, lowering))
    };
    // SAFETY: none of these operations holds another, and the list is not used again.
    unsafe { rewriting(|| module.descendants().into_iter().try_for_each(lower)) }
}

/// A product of narrower numbers is exact in 64 bits.
fn fma<'a>(builder: &'a Builder, operands: &[Term<'a>]) -> Vec<Term<'a>> {
    let wide = builder.tensor(&[], "f64").element();
    let [a, b, c] = [0, 1, 2].map(|index| operands[index].convert(wide));
    vec![(a * b + c).convert(operands[0].ty.element())]
}
