//! Shardy's propagation of shardings: its passes, and the rules that it lacks.

use crate::compiler::mlir::*;
use crate::compiler::pipeline::Pass;
use crate::compiler::provider_passes::ProviderPasses;
use crate::error::Result;

/// Enzyme's operations that move elements only along the dimensions that they are in.
const STENCILS: [&str; 6] =
    ["rotate", "multi_rotate", "multi_slice", "wrap", "extend", "update_without_corners"];

/// Lets shardings propagate through Enzyme's operations, for which the provider has no rules.
pub fn add_rules(module: MlirOperation) -> Result<()> {
    let is_stencil = |op: &MlirOperation| {
        op.name().strip_prefix("enzymexla.").is_some_and(|name| STENCILS.contains(&name))
    };
    for op in module.descendants().into_iter().filter(is_stencil) {
        let shape = (op.result_count() > 0)
            .then(|| op.result(0).ty().shape())
            .flatten()
            .unwrap_or_default();
        // Shardy names factors from `i` to `z`.
        if !(1..=18).contains(&shape.len()) {
            continue;
        }
        let factors: Vec<_> = ('i'..).take(shape.len()).map(String::from).collect();
        let sizes: Vec<_> =
            factors.iter().zip(shape).map(|(name, size)| format!("{name}={size}")).collect();
        let [operands, results] = [op.operand_count(), op.result_count()].map(|count| {
            vec![format!("[{}]", factors.join(", ")); count.unsigned_abs()].join(", ")
        });
        let rule =
            format!("#sdy.op_sharding_rule<({operands})->({results}) {{{}}}>", sizes.join(", "));
        op.set_attribute("sdy.sharding_rule", attributes::parse(op.context(), &rule)?);
    }
    Ok(())
}

pub struct Propagation {
    pub keep_sharding_rules: bool,
    pub conservative: bool,
    pub debug_origins: bool,
    pub debug_edges: bool,
    pub keep_constraints: bool,
    pub explicit_collectives: bool,
}

impl Propagation {
    /// The parts of `sdy-propagation-pipeline`, which as a whole takes none of these options.
    pub fn passes(&self, context: MlirContext) -> Result<Vec<Pass>> {
        let parts = |pipeline| ProviderPasses::parse(context, pipeline)?.passes();
        let mut passes = parts("sdy-propagation-pipeline")?;
        if self.explicit_collectives {
            let export = parts("sdy-export-pipeline{enable-insert-explicit-collectives=true}")?;
            let start = passes.iter().position(|pass| pass.name == export[0].name);
            passes.splice(start.expect("propagation ends with that pipeline").., export);
        }
        passes.retain(|pass| match &*pass.name {
            "sdy-save-module" | "sdy-inline-meshes" => false,
            "sdy-drop-sharding-rules" => !self.keep_sharding_rules,
            "sdy-sharding-constraint-to-reshard" => !self.keep_constraints,
            _ => true,
        });
        for (name, value) in [
            ("conservative-propagation", self.conservative),
            ("debug-sharding-origins", self.debug_origins),
            ("debug-propagation-edge-sharding", self.debug_edges),
        ] {
            let (default, wanted) = (format!("{name}=false"), format!("{name}={value}"));
            passes
                .iter_mut()
                .for_each(|pass| pass.options = pass.options.replace(&default, &wanted));
        }
        Ok(passes)
    }
}
