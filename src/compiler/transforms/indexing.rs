//! Derivatives of the operations that move elements.

use super::Modes;
use super::constants::is_constant;
use super::reductions::combiner;
use super::sketch::{self, Term, array, derive_as, feed, replace};
use crate::compiler::mlir::*;
use crate::compiler::snippet::join;
use crate::error::Result;

/// Enzyme's gradient of a flipped kernel flips it back along the wrong axes.
pub fn convolution(op: MlirOperation) -> Result<()> {
    let Some(flips) = op.attribute("window_reversal").non_null() else { return Ok(()) };
    let spatial = op.attribute("dimension_numbers").kernel_spatial_axes().into_iter().enumerate();
    let axes: Vec<_> = spatial.filter(|&(at, _)| flips.flag(at)).map(|(_, axis)| axis).collect();
    if axes.is_empty() {
        return Ok(());
    }
    op.remove_attribute("window_reversal");
    feed(op, |sketch, all| {
        let rest = format!("{{dimensions = {}}}", array(&axes));
        vec![all[0], sketch.op("reverse", &all[1..], &rest, all[1].ty)]
    })
}

/// Along one axis.
pub struct Padding {
    pub low: i64,
    pub high: i64,
    pub interior: i64,
}

/// Enzyme's gradient is for edges that are not negative, and for a filling that is constant.
pub fn pad(op: MlirOperation) -> Result<()> {
    let [low, high, interior] = ["edge_padding_low", "edge_padding_high", "interior_padding"]
        .map(|name| op.attribute(name).integers());
    if is_constant(op.operand(1)) && low.iter().chain(&high).all(|&edge| edge >= 0) {
        return Ok(());
    }
    let padding: Vec<_> = (0..low.len())
        .map(|at| Padding { low: low[at], high: high[at], interior: interior[at] })
        .collect();
    replace(op, |_, all| vec![padded(all[0], all[1], &padding)])
}

/// A pad whose gradient Enzyme gets right.
pub fn padded<'a>(x: Term<'a>, filling: Term<'a>, padding: &[Padding]) -> Term<'a> {
    let each = |field: fn(&Padding) -> i64| array(&Vec::from_iter(padding.iter().map(field)));
    let rest = format!(
        "{{edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}}}",
        each(|it| it.low.max(0)),
        each(|it| it.high.max(0)),
        each(|it| it.interior),
    );
    let grown = |(size, it): (i64, &Padding)| {
        it.low.max(0) + size + (size - 1) * it.interior + it.high.max(0)
    };
    let shape: Vec<_> = x.shape().into_iter().zip(padding).map(grown).collect();
    let [inside, values] = [x.sketch.fill(1.0, x.sketch.tensor(&x.shape(), "i1")), x]
        .map(|y| x.sketch.op("pad", &[y, y.scalar(0.0)], &rest, y.ty.with_shape(&shape)));
    let whole = inside.select(values, filling.broadcast(&shape, &[]));
    (0..).zip(padding).fold(whole, |y, (axis, it)| {
        let count = y.size(axis) + it.low.min(0) + it.high.min(0);
        if count == y.size(axis) { y } else { y.section(axis, -it.low.min(0), count, 1) }
    })
}

/// The indices of a gather or a scatter, and what they mean.
struct Starts<'a> {
    indices: Term<'a>,
    /// The axis of the indices that lists one start. It is their rank if a start is one number.
    vector_axis: i64,
    /// The operand's axis for each number of a start.
    operand_axes: Vec<i64>,
}

impl<'a> Starts<'a> {
    /// Moves each start so that its window lies within the operand.
    fn clamped(&self, operand: Term, window: &[i64]) -> Term<'a> {
        let Self { indices, vector_axis, operand_axes } = self;
        let (sketch, element) = (indices.sketch, indices.ty.element());
        let bits = element.width() - u32::from(!element.is_unsigned());
        let largest = i64::MAX >> 63u32.saturating_sub(bits);
        let room = |&axis: &i64| (operand.size(axis) - window[axis as usize]).min(largest);
        let rooms = join(operand_axes.iter().map(room));
        let limits = match operand_axes.len() {
            0 => return *indices,
            1 => sketch.constant(&rooms, indices.ty),
            count => sketch
                .constant(&format!("[{rooms}]"), indices.ty.with_shape(&[count as i64]))
                .broadcast(&indices.shape(), &[*vector_axis]),
        };
        indices.binary("maximum", indices.like(0.0)).binary("minimum", limits)
    }
}

/// A gather moves a window that is out of bounds, but its gradient, a scatter, would drop it.
pub fn gather(op: MlirOperation) -> Result<()> {
    let (numbers, window) = (op.attribute("dimension_numbers"), op.attribute("slice_sizes"));
    op.remove_attribute("indices_are_sorted");
    feed(op, |_, all| {
        let (vector_axis, operand_axes) = (numbers.gather_vector_axis(), numbers.gathered_axes());
        let starts = Starts { indices: all[1], vector_axis, operand_axes };
        vec![all[0], starts.clamped(all[0], &window.integers())]
    })
}

/// Another scatter with the dimensions of `op`.
fn scatter_like<'a>(op: MlirOperation, name: Option<&str>, operands: [Term<'a>; 3]) -> Term<'a> {
    let attributes = op.printed_attributes(&["scatter_dimension_numbers", "unique_indices"]);
    let rest = format!("{} {{{attributes}}}", operands[0].combining(name));
    operands[0].sketch.op("scatter", &operands, &rest, operands[0].ty)
}

pub fn scatter(op: MlirOperation, modes: Modes) -> Result<()> {
    let is_unique = op.attribute("unique_indices").non_null().is_some_and(MlirAttribute::boolean);
    if op.result_count() > 1 {
        return split_scatter(op, modes);
    }
    if combiner(op, 0) == Some("multiply") && (is_unique || !is_constant(op.operand(0))) {
        // Enzyme's rule crashes unless both factors have derivatives.
        let factors = sketch::insert(op, &op.operands(), |_, all| {
            let name = (!is_unique).then_some("multiply");
            vec![scatter_like(op, name, [all[0].like(1.0), all[1], all[2]])]
        })?[0];
        let inputs = [op.operand(0), factors];
        op.replace_with(&sketch::insert(op, &inputs, |_, all| vec![all[0] * all[1]])?);
        return scatter(factors.result_owner(), modes);
    }
    if !modes.reverse {
        return Ok(());
    }
    // Enzyme gives a gradient to every update, also to one that is dropped or overwritten.
    let overwrites = !is_unique && op.body().argument(0).first_use().non_null().is_none();
    feed(op, |_, all| {
        let counts = landing_updates(op, overwrites, [all[0], all[1], all[2]]);
        vec![all[0], all[1], counts.select(all[2], all[2].frozen())]
    })
}

/// Which updates reach the result.
fn landing_updates<'a>(
    op: MlirOperation,
    overwrites: bool,
    [x, indices, updates]: [Term<'a>; 3],
) -> Term<'a> {
    let (sketch, numbers) = (x.sketch, op.attribute("scatter_dimension_numbers"));
    let (window_axes, inserted) = (numbers.update_window_axes(), numbers.inserted_axes());
    let (batching, vector_axis) = (numbers.operand_batching_axes(), numbers.scatter_vector_axis());
    let mut window = vec![1; x.shape().len()];
    let spanned = x.other_axes(&[&inserted[..], &batching].concat());
    for (axis, &of_updates) in spanned.into_iter().zip(&window_axes) {
        window[axis as usize] = updates.size(of_updates);
    }
    let starts = Starts { indices, vector_axis, operand_axes: numbers.scattered_axes() };
    let places = updates.other_axes(&window_axes);
    if !overwrites {
        let listed = Vec::from_iter((vector_axis < indices.ty.rank()).then_some(vector_axis));
        let fits = starts.clamped(x, &window).equals(indices).reduce("and", 1.0, &listed);
        return fits.broadcast(&updates.shape(), &places);
    }
    // The last update of an element stays, so the updates' numbers are scattered and read back.
    let sizes: Vec<_> = places.iter().map(|&axis| updates.size(axis)).collect();
    let line = sketch.tensor(&[sizes.iter().product()], "i32");
    let serial = sketch.op("iota", &[], "{iota_dimension = 0}", line);
    let serial = serial.reshape(&sizes).broadcast(&updates.shape(), &places);
    let nobody = sketch.fill(-1.0, line.with_shape(&x.shape()));
    let last = scatter_like(op, Some("maximum"), [nobody, indices, serial]);
    let rest = format!(
        "{{slice_sizes = {}, dimension_numbers = #stablehlo.gather<offset_dims = {window_axes:?},
            collapsed_slice_dims = {inserted:?}, operand_batching_dims = {batching:?},
            start_indices_batching_dims = {:?}, start_index_map = {:?},
            index_vector_dim = {vector_axis}>}}",
        array(&window),
        numbers.indices_batching_axes(),
        starts.operand_axes,
    );
    sketch.op("gather", &[last, indices], &rest, serial.ty).equals(serial)
}

/// Forward mode makes a scatter of several arrays at once, which has no gradient.
fn split_scatter(op: MlirOperation, modes: Modes) -> Result<()> {
    let (count, body) = (op.results().len(), op.body());
    let returned = body.terminator().operands();
    let keeps = |at| returned[at] == body.argument(at);
    let is_apart =
        |at| keeps(at) || returned[at] == body.argument(count + at) || combiner(op, at).is_some();
    if !(0..count).all(is_apart) {
        return Ok(());
    }
    let results = sketch::insert(op, &op.operands(), |_, all| {
        let single = |at| match keeps(at) {
            true => all[at],
            false => scatter_like(op, combiner(op, at), [all[at], all[count], all[count + 1 + at]]),
        };
        (0..count).map(single).collect()
    })?;
    let made: Vec<_> = (0..count).filter(|&at| !keeps(at)).map(|at| results[at]).collect();
    op.replace_with(&results);
    made.into_iter().try_for_each(|result| super::repair(result.result_owner(), modes))
}

pub fn top_k(op: MlirOperation) -> Result<()> {
    derive_as(op, |sketch, all| {
        let (x, values, indices) = (all[0], all[1], all[2]);
        let (rank, last) = (x.ty.rank(), x.ty.rank() - 1);
        let batching = x.other_axes(&[last]);
        let rest = format!(
            "{{slice_sizes = {}, dimension_numbers = #stablehlo.gather<
                collapsed_slice_dims = [{last}], operand_batching_dims = {batching:?},
                start_indices_batching_dims = {batching:?}, start_index_map = [{last}],
                index_vector_dim = {rank}>}}",
            array(&vec![1; rank as usize]),
        );
        vec![sketch.op("gather", &[x, indices], &rest, values.ty)]
    })
}
