//! The derivative of the inverse Fourier transform to real numbers.

use super::indexing::{Padding, padded};
use crate::compiler::mlir::*;
use crate::compiler::rewrite::builder::{array, derive_as};
use crate::compiler::rewrite::snippet::join;
use crate::error::Result;

/// Enzyme's gradient scales by a factor that it has rounded to `f32`.
pub fn inverse_real(op: MlirOperation) -> Result<()> {
    if op.result(0).ty().element().text() != "f64" {
        return Ok(());
    }
    let lengths = op.attribute("fft_length").integers();
    derive_as(op, |builder, all| {
        let (half, result, last) = (all[0], all[1], all[0].ty.rank() - 1);
        let (count, length) = (half.size(last), result.size(last));
        // Each frequency stands for its mirror image too, unless it is its own.
        let weights = (0..count).map(|at| if at == 0 || 2 * at == length { "1.0" } else { "2.0" });
        let weights =
            builder.constant(&format!("[{}]", join(weights)), result.ty.with_shape(&[count]));
        let weights = weights.convert(half.ty.element()).broadcast(&half.shape(), &[last]);
        let missing =
            |axis| Padding { low: 0, high: result.size(axis) - half.size(axis), interior: 0 };
        let whole =
            padded(half * weights, half.scalar(0.0), &Vec::from_iter((0..=last).map(missing)));
        let rest =
            format!("{{fft_type = #stablehlo<fft_type IFFT>, fft_length = {}}}", array(&lengths));
        vec![builder.op("real", &[builder.op("fft", &[whole], &rest, whole.ty)], "", result.ty)]
    })
}
