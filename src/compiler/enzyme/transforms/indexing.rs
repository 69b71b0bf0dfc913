//! Derivatives of the operations that move elements.

use super::constants::is_constant;
use crate::compiler::mlir::*;
use crate::compiler::rewrite::builder::{Term, array, derive_as, feed, replace};
use crate::compiler::rewrite::snippet::join;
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
    feed(op, |builder, all| {
        let rest = format!("{{dimensions = {}}}", array(&axes));
        vec![all[0], builder.op("reverse", &all[1..], &rest, all[1].ty)]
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
    let [inside, values] = [x.builder.fill(1.0, x.builder.tensor(&x.shape(), "i1")), x]
        .map(|y| x.builder.op("pad", &[y, y.scalar(0.0)], &rest, y.ty.with_shape(&shape)));
    let whole = inside.select(values, filling.broadcast(&shape, &[]));
    (0..).zip(padding).fold(whole, |y, (axis, it)| {
        let count = y.size(axis) + it.low.min(0) + it.high.min(0);
        if count == y.size(axis) { y } else { y.section(axis, -it.low.min(0), count, 1) }
    })
}

/// The indices of a gather or a scatter, and what they mean.
pub struct Starts<'a> {
    pub indices: Term<'a>,
    /// The axis of the indices that lists one start. It is their rank if a start is one number.
    pub vector_axis: i64,
    /// The operand's axis for each number of a start.
    pub operand_axes: Vec<i64>,
}

impl<'a> Starts<'a> {
    /// Moves each start so that its window lies within the operand.
    pub fn clamped(&self, operand: Term, window: &[i64]) -> Term<'a> {
        let Self { indices, vector_axis, operand_axes } = self;
        let (builder, element) = (indices.builder, indices.ty.element());
        let bits = element.width() - u32::from(!element.is_unsigned());
        let largest = i64::MAX >> 63u32.saturating_sub(bits);
        let room = |&axis: &i64| (operand.size(axis) - window[axis as usize]).min(largest);
        let rooms = join(operand_axes.iter().map(room));
        let limits = match operand_axes.len() {
            0 => return *indices,
            1 => builder.constant(&rooms, indices.ty),
            count => builder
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

pub fn top_k(op: MlirOperation) -> Result<()> {
    derive_as(op, |builder, all| {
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
        vec![builder.op("gather", &[x, indices], &rest, values.ty)]
    })
}
