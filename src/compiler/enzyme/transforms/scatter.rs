//! Derivatives of scatters.

use super::Modes;
use super::constants::{is_constant, number};
use super::indexing::Starts;
use super::reductions::{combiner, only_combiner, share};
use crate::compiler::mlir::*;
use crate::compiler::rewrite::builder::{self, Term, array, derive_as, feed, replace};
use crate::error::Result;

pub fn repair(op: MlirOperation, modes: Modes) -> Result<()> {
    if modes.forward {
        // Enzyme's rule fails if an operand has a derivative and the result needs none. A copy that
        // only the scatter uses then needs none either.
        feed(op, |_, all| all.iter().map(|x| x.reshape(&x.shape())).collect())?;
    }
    let is_unique = op.attribute("unique_indices").non_null().is_some_and(MlirAttribute::boolean);
    match only_combiner(op) {
        // Enzyme's rule crashes unless both factors have derivatives.
        Some("multiply") if is_unique || !is_constant(op.operand(0)) => {
            let factors = builder::insert(op, &op.operands(), |_, all| {
                let name = (!is_unique).then_some("multiply");
                vec![Scatter::of(op, all).again(name, all[0].like(1.0), all[2])]
            })?[0];
            let inputs = [op.operand(0), factors];
            op.replace_with(&builder::insert(op, &inputs, |_, all| vec![all[0] * all[1]])?);
            repair(factors.result_owner(), modes)
        }
        Some("maximum" | "minimum") => derive_as(op, |_, all| {
            let (scatter, x, updates, best) = (Scatter::of(op, all), all[0], all[2], all[3]);
            let stays = x.frozen().equals(best);
            let wins = updates.frozen().equals(scatter.gather(best)).binary("and", scatter.fits());
            let [old, new] = [stays, wins].map(Term::counted);
            let [x, updates] =
                [(stays, x), (wins, updates)].map(|(on, y)| on.select(y, y.like(0.0)));
            let total = scatter.again(Some("add"), x, updates);
            vec![total * share(scatter.again(Some("add"), old, new), best)]
        }),
        // Enzyme gives a gradient to every update, also to one that is dropped or overwritten.
        _ if modes.reverse && op.result_count() == 1 => feed(op, |_, all| {
            let overwrites = !is_unique && op.body().argument(0).first_use().non_null().is_none();
            let scatter = Scatter::of(op, all);
            let lands = if overwrites { scatter.is_last() } else { scatter.fits() };
            vec![all[0], all[1], lands.select(all[2], all[2].frozen())]
        }),
        _ => Ok(()),
    }
}

/// Forward mode scatters an array and its derivative at once. That has no gradient, and XLA mixes
/// the two up if they start out equal, as zeros do.
pub fn split_all(scope: MlirOperation) -> Result<()> {
    let is_joint = |op: &MlirOperation| op.name() == "stablehlo.scatter" && op.result_count() > 1;
    for op in scope.descendants().into_iter().rev().filter(is_joint) {
        let (count, body) = (op.results().len(), op.body());
        let returned = body.terminator().operands();
        let keeps = |at| returned[at] == body.argument(at);
        let overwrites = |at| returned[at] == body.argument(count + at);
        // The derivative of a constant update is written this way.
        let clears = |at: usize| number(returned[at]).is_some_and(|it| it.to_bits() == 0);
        let is_simple =
            |at| keeps(at) || overwrites(at) || clears(at) || combiner(op, at).is_some();
        if (0..count).all(is_simple) {
            replace(op, |_, all| {
                let scatter = Scatter::of(op, all);
                let single = |at: usize| {
                    let updates = all[count + 1 + at];
                    let updates = if clears(at) { updates.like(0.0) } else { updates };
                    scatter.again(combiner(op, at), all[at], updates)
                };
                (0..count).map(|at| if keeps(at) { all[at] } else { single(at) }).collect()
            })?;
        }
    }
    Ok(())
}

/// Where an operation's updates go.
struct Scatter<'a> {
    op: MlirOperation,
    numbers: MlirAttribute,
    x: Term<'a>,
    starts: Starts<'a>,
    updates: Term<'a>,
}

impl<'a> Scatter<'a> {
    fn of(op: MlirOperation, operands: &[Term<'a>]) -> Self {
        let (numbers, count) = (op.attribute("scatter_dimension_numbers"), op.results().len());
        let (vector_axis, operand_axes) = (numbers.scatter_vector_axis(), numbers.scattered_axes());
        let starts = Starts { indices: operands[count], vector_axis, operand_axes };
        Self { op, numbers, x: operands[0], starts, updates: operands[count + 1] }
    }

    /// Scatters other arrays to the same places.
    fn again(&self, combiner: Option<&str>, x: Term<'a>, updates: Term<'a>) -> Term<'a> {
        let names = ["scatter_dimension_numbers", "indices_are_sorted", "unique_indices"];
        let rest = format!("{} {{{}}}", x.combining(combiner), self.op.printed_attributes(&names));
        x.builder.op("scatter", &[x, self.starts.indices, updates], &rest, x.ty)
    }

    /// What `y` holds at each update's place.
    fn gather(&self, y: Term<'a>) -> Term<'a> {
        let rest = format!(
            "{{slice_sizes = {}, dimension_numbers = #stablehlo.gather<offset_dims = {:?},
                collapsed_slice_dims = {:?}, operand_batching_dims = {:?},
                start_indices_batching_dims = {:?}, start_index_map = {:?}, index_vector_dim = {}>}}",
            array(&self.window()),
            self.numbers.update_window_axes(),
            self.numbers.inserted_axes(),
            self.numbers.operand_batching_axes(),
            self.numbers.indices_batching_axes(),
            self.starts.operand_axes,
            self.starts.vector_axis,
        );
        let ty = y.ty.with_shape(&self.updates.shape());
        y.builder.op("gather", &[y, self.starts.indices], &rest, ty)
    }

    /// The size of one update along each axis of the operand.
    fn window(&self) -> Vec<i64> {
        let thin = [self.numbers.inserted_axes(), self.numbers.operand_batching_axes()].concat();
        let mut window = vec![1; self.x.shape().len()];
        for (axis, own) in
            self.x.other_axes(&thin).into_iter().zip(self.numbers.update_window_axes())
        {
            window[axis as usize] = self.updates.size(own);
        }
        window
    }

    /// The axes along which the updates have different starts.
    fn places(&self) -> Vec<i64> {
        self.updates.other_axes(&self.numbers.update_window_axes())
    }

    /// Which updates are within bounds.
    fn fits(&self) -> Term<'a> {
        let Starts { indices, vector_axis, .. } = self.starts;
        let listed = Vec::from_iter((vector_axis < indices.ty.rank()).then_some(vector_axis));
        let unmoved = self.starts.clamped(self.x, &self.window()).equals(indices);
        unmoved.reduce("and", 1.0, &listed).broadcast(&self.updates.shape(), &self.places())
    }

    /// Which updates are within bounds, and the last of their element.
    fn is_last(&self) -> Term<'a> {
        let (builder, places) = (self.x.builder, self.places());
        let sizes: Vec<_> = places.iter().map(|&axis| self.updates.size(axis)).collect();
        let line = builder.tensor(&[sizes.iter().product()], "i32");
        let serial = builder.op("iota", &[], "{iota_dimension = 0}", line);
        let serial = serial.reshape(&sizes).broadcast(&self.updates.shape(), &places);
        let nobody = builder.fill(-1.0, line.with_shape(&self.x.shape()));
        self.gather(self.again(Some("maximum"), nobody, serial)).equals(serial)
    }
}
