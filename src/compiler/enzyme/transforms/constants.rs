//! What is known of a value before the program runs. No pattern need have folded it.

use crate::compiler::mlir::*;

/// How many operations deep a number is looked for.
const MAX_DEPTH: u32 = 12;

pub fn is_constant(value: MlirValue) -> bool {
    value.producer().is_some_and(|op| op.name() == "stablehlo.constant")
}

/// The number in every place of `value`.
pub fn number(value: MlirValue) -> Option<f64> {
    evaluate(value, MAX_DEPTH)
}

pub fn integer(value: MlirValue) -> Option<i64> {
    number(value).filter(|&number| is_exact(number, value.ty())).map(|number| number as i64)
}

/// Whether the number is whole, and both `f64` and the tensor's elements count that far.
pub fn is_exact(number: f64, tensor: MlirType) -> bool {
    let element = tensor.element().text();
    let bits = match element.trim_start_matches('u') {
        "i64" | "f64" => 53,
        "i32" => 31,
        "f32" => 24,
        "i16" => 15,
        "i8" | "f16" | "bf16" => 7,
        _ => return false,
    };
    let is_signed = !element.starts_with('u');
    number.fract() == 0.0 && number.abs() < 2f64.powi(bits) && (is_signed || number >= 0.0)
}

fn evaluate(value: MlirValue, depth: u32) -> Option<f64> {
    let depth = depth.checked_sub(1)?;
    let Some(op) = value.producer() else { return evaluate(unchanged_by_loop(value)?, depth) };
    // A larger integer has been rounded on its way here.
    let operand = |index| evaluate(op.operand(index), depth).filter(|it| it.abs() < 2f64.powi(53));
    let computed = match op.name().strip_prefix("stablehlo.")? {
        "constant" => return op.attribute("value").splat(),
        "reshape" | "transpose" | "broadcast_in_dim" => return evaluate(op.operand(0), depth),
        "convert" => operand(0)?,
        "negate" => -operand(0)?,
        "add" => operand(0)? + operand(1)?,
        "subtract" => operand(0)? - operand(1)?,
        "multiply" => operand(0)? * operand(1)?,
        "divide" if value.ty().element().is_integer() => (operand(0)? / operand(1)?).trunc(),
        _ => return None,
    };
    is_exact(computed, value.ty()).then_some(computed)
}

/// What a loop's argument starts as, if every trip hands it on as it is.
fn unchanged_by_loop(argument: MlirValue) -> Option<MlirValue> {
    let op =
        Some(argument.argument_owner().parent()).filter(|op| op.name() == "stablehlo.while")?;
    let (index, body) = (argument.argument_number().unsigned_abs(), op.region(1).first_block());
    (body.terminator().operand(index) == body.argument(index)).then(|| op.operand(index))
}
