//! Keeps `optimize-communication` to rewrites that are right, and that any plugin can partition.

use super::patterns;
use crate::compiler::pipeline::Pass;

pub const PASS: &str = "optimize-communication";

const LOWER: &str = "lower_multirotate;lower_multislice;lower_multipad";

/// The rewrites that stay off, whatever the host asks for.
const OFF: [&str; 7] = [
    // These make `_SPMDInternalOp_*` custom calls, which only upstream's own build of XLA knows.
    "rotate_spmd",
    "multipad_custom_call",
    "multirotate_custom_call",
    "multislice_custom_call",
    "wrap_custom_call",
    // It forgets that an update which starts out of bounds is moved.
    "dus_of_concat_slices",
    // It regroups floating-point sums and products, which can then overflow or cancel.
    "reorder_associative",
];

/// The pass without those rewrites, and then the passes that lower what it has left.
pub fn restricted(pass: Pass) -> impl Iterator<Item = Pass> {
    let asked = pass.options.trim_matches(['{', '}']).split_whitespace().map(String::from);
    let kept = asked.filter(|option| !OFF.contains(&option.split('=').next().unwrap_or_default()));
    let options = Vec::from_iter(kept.chain(OFF.map(|name| format!("{name}=0")))).join(" ");
    let passes = [Pass::new(PASS, format!("{{{options}}}"))].into_iter();
    passes
        .chain(patterns::applying(LOWER))
        .map(move |each| Pass { nest: pass.nest.clone(), ..each })
}
