//! The rewrite patterns of Enzyme's optimizer. The worker knows which ones it has, and
//! `verdicts.txt` which of those can be trusted.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::c_char;
use std::sync::LazyLock;

use super::worker;
use super::worker::Request;
use crate::compiler::mlir::*;
use crate::compiler::pipeline::Pass;
use crate::error::Result;

/// The first of the three passes that apply patterns. Its option lists them.
const GENERATE: &str = "enzyme-hlo-generate-td";

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    /// Some programs do not compile without it.
    Needed,
    Sound,
    /// Sound unless a loop's condition has side effects.
    Guarded,
    Off,
}

static VERDICTS: LazyLock<HashMap<&str, Verdict>> = LazyLock::new(|| {
    let entry = |line: &'static str| {
        let mut words = line.split_whitespace();
        let verdict = match words.next()? {
            "#" => return None,
            "needed" => Verdict::Needed,
            "tested" | "read" => Verdict::Sound,
            "guarded" => Verdict::Guarded,
            _ => Verdict::Off,
        };
        Some((words.next()?, verdict))
    };
    include_str!("verdicts.txt").lines().filter_map(entry).collect()
});

/// Of a pattern as a list spells it: `name<benefit>(parameter)`, where both are optional. An entry
/// can be for one value of the parameter.
fn verdict(pattern: &str) -> Verdict {
    let name = pattern.split(['<', '(']).next().unwrap_or(pattern);
    *VERDICTS.get(pattern).or(VERDICTS.get(name)).unwrap_or(&Verdict::Off)
}

fn filter(list: &str, keep: impl Fn(Verdict) -> bool) -> String {
    Vec::from_iter(list.split(';').filter(|pattern| keep(verdict(pattern.trim())))).join(";")
}

/// The option that lists these patterns. With no text at all, the pass would choose its own.
fn option(list: &str) -> String {
    format!("{{patterns={list};}}")
}

/// The passes that apply the patterns of a list.
pub fn applying(list: &str) -> [Pass; 3] {
    [
        Pass::new(GENERATE, option(list)),
        Pass::new("transform-interpreter", String::new()),
        Pass::new("enzyme-hlo-remove-transform", String::new()),
    ]
}

/// Leaves a pass only the patterns of some verdicts, and says whether it had any others.
fn retain(pass: &mut Pass, keep: fn(Verdict) -> bool) -> bool {
    let list = pass.options.strip_prefix("{patterns=").and_then(|rest| rest.strip_suffix('}'));
    let Some(list) = list.filter(|_| pass.name == GENERATE) else { return false };
    let kept = filter(list, keep);
    let had_others = kept != list.trim_end_matches(';');
    pass.options = option(&kept);
    had_others
}

pub fn drop_optional(pass: &mut Pass) -> bool {
    retain(pass, |verdict| verdict == Verdict::Needed)
}

pub fn drop_guarded(pass: &mut Pass) -> bool {
    retain(pass, |verdict| verdict != Verdict::Guarded)
}

/// Whether evaluating a loop's condition once more might be noticed.
pub fn has_condition_with_effects(module: MlirOperation) -> bool {
    const EFFECTS: [&str; 7] =
        ["composite", "custom_call", "infeed", "outfeed", "recv", "rng", "send"];
    let is_pure = |op: MlirOperation| match op.name().split_once('.') {
        Some(("stablehlo" | "chlo", name)) => !EFFECTS.contains(&name),
        _ => false,
    };
    let loops = module.descendants().into_iter().filter(|op| op.name() == "stablehlo.while");
    let conditions = loops.filter_map(|op| op.body().non_null()).flat_map(MlirBlock::operations);
    !conditions.flat_map(MlirOperation::descendants).all(is_pure)
}

/// Which rewrite patterns to use. The fields are those of Enzyme-JAX's C API.
#[repr(C)]
#[derive(Default)]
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
        excluded: excluded.join(" "),
    };
    let reply = worker::ask(request)?;
    let (main, lowering) = reply.split_once('\n').unwrap_or((&reply, ""));
    // The reply may be from the cache, so it is the worker's whole list that is kept there.
    let [main, lowering] = [main, lowering].map(|list| filter(list, |it| it != Verdict::Off));
    Ok((main, lowering))
}

/// The passes that apply the basic patterns, which fold constants and make sizes static.
pub fn simplifying() -> Result<[Pass; 3]> {
    let options = EnzymeXLATransformPassesOptions {
        max_constant_threshold: 1024,
        enable_pad_optimization_passes: true,
        enable_scatter_gather_optimization_passes: true,
        ..Default::default()
    };
    Ok(applying(&lists(&options, &[])?.0))
}
