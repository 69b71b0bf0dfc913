//! Derivatives of the operations that work element by element.

use super::Modes;
use super::constants::number;
use crate::compiler::mlir::*;
use crate::compiler::rewrite::builder::{Term, derive_as, feed, is_complex};
use crate::error::Result;

pub fn repair(op: MlirOperation, modes: Modes) -> Result<()> {
    let is_complex = is_complex(op.operand(0).ty());
    match &*op.name() {
        "stablehlo.clamp" => spread_bounds(op),
        "stablehlo.optimization_barrier" => derive_as(op, |_, all| all.to_vec()),
        "stablehlo.tan" => with_slope(op, |_, y| y.like(1.0) + y * y),
        "chlo.atanh" => with_slope(op, |x, _| {
            let one = x.like(1.0);
            one / ((one - x) * (one + x))
        }),
        "chlo.acosh" => with_slope(op, |x, _| {
            let one = x.like(1.0);
            (x - one).unary("rsqrt") * (x + one).unary("rsqrt")
        }),
        "chlo.digamma" => with_slope(op, |x, _| x.like(1.0).binary("chlo.polygamma", x)),
        "chlo.polygamma" => derive_as(op, |_, all| {
            let (order, x) = (all[0].frozen(), all[1]);
            vec![x * (order + order.like(1.0)).binary("chlo.polygamma", x.frozen())]
        }),
        // Enzyme's rule takes zero times infinity where the base is zero.
        "stablehlo.power" if number(op.operand(1)).is_none_or(|exponent| exponent == 0.0) => {
            with_slopes(op, |x, y, power| {
                let one = x.like(1.0);
                let base = x.is_zero().binary("and", y.is_zero()).select(one, x);
                [y * base.binary("power", y - one), power * nonzero(x).unary("log")]
            })
        }
        // Enzyme's rule squares the divisor, which overflows long before the result does.
        "stablehlo.divide" if modes.forward => {
            with_slopes(op, |_, y, quotient| [y.like(1.0) / y, (quotient / y).unary("negate")])
        }
        "enzymexla.math.hypot" => with_slopes(op, |x, y, norm| [x, y].map(|it| it / nonzero(norm))),
        "stablehlo.abs" if is_complex => derive_as(op, |_, all| {
            let (z, norm) = (all[0], all[1]);
            vec![along(z, z.frozen().unary("sign"), norm.ty)]
        }),
        "stablehlo.sign" if is_complex => derive_as(op, |builder, all| {
            let (z, unit) = (all[0], all[1]);
            let real = builder.tensor(&z.shape(), &z.ty.element().complex_part().text());
            let norm = builder.op("abs", &[z.frozen()], "", real);
            let scale = norm.is_zero().select(norm, norm.like(1.0) / nonzero(norm));
            let [radial, scale] =
                [along(z, unit, real), scale].map(|it| it.convert(z.ty.element()));
            vec![(z - unit * radial) * scale]
        }),
        _ => Ok(()),
    }
}

/// Enzyme takes the bounds of a clamp to have the operand's shape.
pub fn spread_bounds(op: MlirOperation) -> Result<()> {
    feed(op, |_, operands| {
        let shape = operands[1].shape();
        let spread = operands.iter();
        spread.map(|&it| if it.shape() == shape { it } else { it.broadcast(&shape, &[]) }).collect()
    })
}

/// `slope` takes the operand and the result.
fn with_slope(op: MlirOperation, slope: for<'a> fn(Term<'a>, Term<'a>) -> Term<'a>) -> Result<()> {
    derive_as(op, |_, all| vec![all[0] * slope(all[0].frozen(), all[1])])
}

/// `slopes` takes both operands and the result.
fn with_slopes(
    op: MlirOperation,
    slopes: for<'a> fn(Term<'a>, Term<'a>, Term<'a>) -> [Term<'a>; 2],
) -> Result<()> {
    derive_as(op, |_, all| {
        let [first, second] = slopes(all[0].frozen(), all[1].frozen(), all[2]);
        vec![all[0] * first + all[1] * second]
    })
}

fn nonzero(x: Term) -> Term {
    x.is_zero().select(x.like(1.0), x)
}

/// How far a complex number goes in the direction of `unit`.
fn along<'a>(z: Term<'a>, unit: Term<'a>, real: MlirType) -> Term<'a> {
    let product = |part| z.builder.op(part, &[z], "", real) * z.builder.op(part, &[unit], "", real);
    product("real") + product("imag")
}
