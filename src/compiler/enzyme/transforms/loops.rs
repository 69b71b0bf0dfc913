//! Loops in the one form whose gradient Enzyme gets right: the first value is an `i64` that counts
//! from zero by one.

use super::constants::{integer, is_exact};
use crate::compiler::mlir::*;
use crate::compiler::rewrite::builder::{self, Term, array, feed};
use crate::compiler::rewrite::snippet::{self, join};
use crate::error::Result;

/// Makes a loop in front of `before`, and returns it. `trip` adds operations in front of the one
/// that it is given. It takes the counter and then the other values, and returns the next of those.
pub fn repeat(
    before: MlirOperation,
    trips: i64,
    starts: &[MlirValue],
    trip: impl FnOnce(MlirOperation, &[MlirValue]) -> Result<Vec<MlirValue>>,
) -> Result<MlirOperation> {
    let counter = builder::insert(before, starts, |builder, starts| {
        let index = builder.tensor(&[], "i64");
        let [zero, one, limit] = [0, 1, trips].map(|it| builder.constant(&it.to_string(), index));
        let operands = [&[zero], starts].concat();
        let types: Vec<_> = operands.iter().map(|operand| operand.ty).collect();
        let head = join(types.iter().enumerate().map(|(at, ty)| format!("%p{at}: {}", ty.text())));
        let rest: String = (1..types.len()).map(|at| format!(", %p{at}")).collect();
        let regions = format!(
            "({{ ^bb0({head}):
                %more = stablehlo.compare LT, %p0, {limit} : (tensor<i64>, tensor<i64>) -> tensor<i1>
                stablehlo.return %more : tensor<i1>
            }}, {{ ^bb0({head}):
                %next = stablehlo.add %p0, {one} : tensor<i64>
                stablehlo.return %next{rest} : {}
            }})",
            join(types.iter().map(|ty| ty.text())),
        );
        builder.emit("while", &operands, &regions, &types)
    })?[0];
    let op = counter.result_owner();
    let body = op.region(1).first_block();
    let end = body.terminator();
    let arguments: Vec<_> = (0..=starts.len()).map(|at| body.argument(at)).collect();
    end.set_operands(&[vec![end.operand(0)], trip(end, &arguments)?].concat());
    Ok(op)
}

/// The value of a loop that its condition compares, if each trip adds a constant to it.
struct Counter {
    place: usize,
    step: i64,
    direction: String,
    limit: MlirValue,
}

impl Counter {
    fn of(op: MlirOperation) -> Option<Self> {
        let compare = op.body().terminator().operand(0).producer();
        let compare = compare.filter(|it| it.name() == "stablehlo.compare")?;
        let place =
            (0..op.operands().len()).find(|&at| op.body().argument(at) == compare.operand(0))?;
        let body = op.region(1).first_block();
        let (counter, next) = (body.argument(place), body.terminator().operand(place).producer()?);
        let step = match (&*next.name(), &next.operands()[..]) {
            ("stablehlo.add", &[a, b] | &[b, a]) if a == counter => integer(b)?,
            ("stablehlo.subtract", &[a, b]) if a == counter => -integer(b)?,
            _ => return None,
        };
        let direction = compare.attribute("comparison_direction").direction().text().into_owned();
        Some(Self { place, step, direction, limit: compare.operand(1) })
    }

    /// The first value and the number of trips.
    fn range(&self, op: MlirOperation) -> Option<(i64, i64)> {
        let (start, limit) = (integer(op.operand(self.place))?, integer(self.limit)?);
        let span = match (&*self.direction, self.step.signum()) {
            ("LT", 1) => limit - start,
            ("LE", 1) => limit - start + 1,
            ("GT", -1) => start - limit,
            ("GE", -1) => start - limit + 1,
            _ => return None,
        };
        let trips = (span.max(0) + self.step.abs() - 1) / self.step.abs();
        is_exact((start + trips * self.step) as f64, self.limit.ty()).then_some((start, trips))
    }
}

pub fn count_from_zero(op: MlirOperation) -> Result<()> {
    let counter = Counter::of(op);
    match counter.as_ref().map(|counter| (counter, counter.range(op))) {
        Some((_, Some((_, 0)))) => op.replace_with(&op.operands()),
        Some((counter, Some((start, trips)))) => recount(op, counter, start, trips)?,
        Some((Counter { place: 0, step: 1, direction, .. }, None)) if direction == "LT" => {}
        // Enzyme would miscompute the number of trips from the condition. If it cannot read that,
        // it counts them as they happen.
        _ => feed(op.body().terminator(), |_, more| vec![more[0].binary("and", more[0])])?,
    }
    Ok(())
}

fn recount(op: MlirOperation, counter: &Counter, start: i64, trips: i64) -> Result<()> {
    let &Counter { place, step, limit, .. } = counter;
    // From the new counter and the other values to the old loop's.
    let as_before = |before, values: &[MlirValue]| {
        builder::insert(before, values, |_, values| {
            let (mut index, mut values) = (values[0], values[1..].to_vec());
            if step != 1 {
                index = index * index.like(step as f64);
            }
            if start != 0 {
                index = index + index.like(start as f64);
            }
            if index.ty != limit.ty() {
                index = index.convert(limit.ty().element());
            }
            values.insert(place, index);
            values
        })
    };
    let mut starts = op.operands();
    starts.remove(place);
    let new = repeat(op, trips, &starts, |end, values| {
        let mut next = snippet::inline(op.region(1).first_block(), &as_before(end, values)?, end);
        next.remove(place);
        Ok(next)
    })?;
    // These say how to checkpoint.
    for named in op.attributes().iter().filter(|it| it.name.string().text().starts_with("enzyme."))
    {
        new.set_attribute(&named.name.string().text(), named.attribute);
    }
    op.replace_with(&as_before(op, &new.results())?);
    Ok(())
}

/// Computes the results of `op` in a loop over the leading dimensions `batch`. Operands and results
/// whose inner types lack those are sliced and stacked. `each` computes one place, in front
/// of the operation that it is given.
pub fn map(
    op: MlirOperation,
    batch: &[i64],
    [inner_operands, inner_results]: [&[MlirType]; 2],
    each: impl FnOnce(MlirOperation, &[MlirValue]) -> Result<Vec<MlirValue>>,
) -> Result<Vec<MlirValue>> {
    let trips = batch.iter().product();
    let rows = |count, inner: MlirType| [vec![count], inner.shape().unwrap_or_default()].concat();
    let outer: Vec<_> = op.results().iter().take(inner_results.len()).map(|it| it.ty()).collect();
    let operands = builder::insert(op, &op.operands(), |_, all| {
        let pairs = all.iter().zip(inner_operands);
        pairs.map(|(&x, &ty)| if x.ty == ty { x } else { x.reshape(&rows(trips, ty)) }).collect()
    })?;
    let mut results = builder::insert(op, &[], |builder, _| {
        let stack = |(&outer, &ty): (&MlirType, &MlirType)| match outer == ty {
            true => ty,
            false => ty.with_shape(&rows(trips, ty)),
        };
        outer.iter().zip(inner_results).map(stack).map(|ty| builder.fill(0.0, ty)).collect()
    })?;
    let trip = |end, values: &[MlirValue]| {
        let parts = builder::insert(end, &[&values[..1], &operands].concat(), |_, all| {
            all[1..].iter().zip(inner_operands).map(|(&x, &ty)| row(x, all[0], ty)).collect()
        })?;
        builder::insert(end, &[values, &each(end, &parts)?].concat(), |_, all| {
            let (stacks, parts) = all[1..].split_at(inner_results.len());
            stacks.iter().zip(parts).map(|(&stack, &part)| with_row(stack, all[0], part)).collect()
        })
    };
    if trips > 0 {
        results = repeat(op, trips, &results, trip)?.results().split_off(1);
    }
    builder::insert(op, &results, |builder, all| {
        all.iter().zip(outer).map(|(&stack, ty)| builder.op("reshape", &[stack], "", ty)).collect()
    })
}

/// The operands that say where a row starts.
fn row_start<'a>(stack: Term<'a>, index: Term<'a>) -> Vec<Term<'a>> {
    (0..stack.ty.rank()).map(|axis| if axis == 0 { index } else { index.like(0.0) }).collect()
}

fn row<'a>(stack: Term<'a>, index: Term<'a>, ty: MlirType) -> Term<'a> {
    if stack.ty == ty {
        return stack;
    }
    let shape = ty.shape().unwrap_or_default();
    let thin = [&[1], &shape[..]].concat();
    let operands = [vec![stack], row_start(stack, index)].concat();
    let rest = format!("{{slice_sizes = {}}}", array(&thin));
    stack.builder.op("dynamic_slice", &operands, &rest, ty.with_shape(&thin)).reshape(&shape)
}

fn with_row<'a>(stack: Term<'a>, index: Term<'a>, part: Term<'a>) -> Term<'a> {
    if stack.ty == part.ty {
        return part;
    }
    let thin = part.reshape(&[vec![1], part.shape()].concat());
    let operands = [vec![stack, thin], row_start(stack, index)].concat();
    stack.builder.op("dynamic_update_slice", &operands, "", stack.ty)
}
