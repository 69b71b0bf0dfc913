//! The rewrite patterns of Enzyme's optimization pipeline. The worker knows which ones it has.

use std::borrow::Cow;
use std::ffi::c_char;

use super::worker::{self, Request};
use crate::error::Result;

/// Which rewrite patterns to use. The fields are those of Enzyme-JAX's C API.
#[repr(C)]
pub struct EnzymeXLATransformPassesOptions {
    pub max_constant_threshold: i64,
    pub while_unroll_threshold: i64,
    /// 0 for none, 1 for up, 2 for down.
    pub reshape_propagate: u32,
    /// 0 for none, 1 for up, 2 for down.
    pub transpose_propagate: u32,
    pub no_nan: bool,
    pub all_finite: bool,
    pub dus_to_concat: bool,
    pub dus_slice_simplify: bool,
    pub sum_to_reducewindow: bool,
    pub sum_to_conv: bool,
    pub aggressive_sum_to_conv: bool,
    pub while_concat: bool,
    pub aggressive_propagation: bool,
    pub is_sharded: bool,
    pub raise_shlo_to_blas_lapack: bool,
    pub recognize_comms: bool,
    pub lower_comms: bool,
    pub enable_self_to_convolution_like_passes: bool,
    pub enable_structured_tensors_detection_passes: bool,
    pub enable_structured_tensors_passes: bool,
    pub enable_scatter_gather_optimization_passes: bool,
    pub enable_slice_to_batch_passes: bool,
    pub enable_reduce_slice_fusion_passes: bool,
    pub enable_concat_to_batch_passes: bool,
    pub enable_loop_raising_passes: bool,
    pub enable_licm_optimization_passes: bool,
    pub loop_unswitch_threshold: i64,
    pub enable_pad_optimization_passes: bool,
    pub excluded_passes: *const *const c_char,
    pub num_excluded_passes: usize,
}

/// The worker's defaults for two options that the struct lacks.
const ENABLE_DOT_FORMATION_PASSES: bool = true;
const MAX_REUSED_CONST_PROP_SIZE: i64 = 1024;

/// The pinned worker's versions read out of bounds when they evaluate a concatenation of splat
/// integer constants, as `x[[1, 6, 12]]` makes. They only optimize, so they are always left out.
const UNSOUND: &str = "gather_op_canon scatter_op_canon reduce_const_prop";

/// The main patterns and the lowering patterns, each separated by semicolons.
pub fn lists(
    options: &EnzymeXLATransformPassesOptions,
    excluded: &[Cow<str>],
) -> Result<(String, String)> {
    let arguments: [&dyn ToString; 30] = [
        &options.max_constant_threshold,
        &options.while_unroll_threshold,
        &options.reshape_propagate,
        &options.transpose_propagate,
        &options.no_nan,
        &options.all_finite,
        &options.dus_to_concat,
        &options.dus_slice_simplify,
        &options.sum_to_reducewindow,
        &options.sum_to_conv,
        &options.aggressive_sum_to_conv,
        &options.while_concat,
        &options.aggressive_propagation,
        &options.is_sharded,
        &options.raise_shlo_to_blas_lapack,
        &options.recognize_comms,
        &options.lower_comms,
        &options.enable_structured_tensors_detection_passes,
        &options.enable_structured_tensors_passes,
        &options.enable_scatter_gather_optimization_passes,
        &options.enable_slice_to_batch_passes,
        &options.enable_reduce_slice_fusion_passes,
        &options.enable_concat_to_batch_passes,
        &options.enable_loop_raising_passes,
        &options.enable_licm_optimization_passes,
        &options.loop_unswitch_threshold,
        &options.enable_pad_optimization_passes,
        &options.enable_self_to_convolution_like_passes,
        &ENABLE_DOT_FORMATION_PASSES,
        &MAX_REUSED_CONST_PROP_SIZE,
    ];
    let request = Request::Patterns {
        options: arguments.map(ToString::to_string).join(" "),
        excluded: format!("{UNSOUND} {}", excluded.join(" ")),
    };
    let reply = worker::ask(request)?;
    let (main, lowering) = reply.split_once('\n').unwrap_or((&reply, ""));
    Ok((main.to_owned(), lowering.to_owned()))
}
