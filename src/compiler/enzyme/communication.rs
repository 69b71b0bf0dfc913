//! Keeps `optimize-communication` to what any plugin can partition.
//!
//! It can turn rotations, wraps and slices into `_SPMDInternalOp_*` custom calls, which only
//! upstream's own build of XLA knows. Plain StableHLO takes their place.

use super::patterns;
use crate::compiler::pipeline::Pass;

pub const PASS: &str = "optimize-communication";

const LOWER: &str = "lower_multirotate;lower_multislice;lower_multipad";

/// The pass without those rewrites, and then those that lower what it has left.
pub fn without_custom_calls(pass: Pass) -> impl Iterator<Item = Pass> {
    let makes_call = |option: &str| {
        let name = option.split('=').next().unwrap_or_default();
        name == "rotate_spmd" || name.ends_with("_custom_call")
    };
    let options = pass.options.trim_matches(['{', '}']).split_whitespace();
    let kept = Vec::from_iter(options.filter(|option| !makes_call(option))).join(" ");
    let off = "rotate_spmd=0 multirotate_custom_call=0 multislice_custom_call=0 wrap_custom_call=0";
    let passes = [Pass::new(PASS, format!("{{{off} {kept}}}"))].into_iter();
    passes
        .chain(patterns::applying(LOWER))
        .map(move |each| Pass { nest: pass.nest.clone(), ..each })
}
