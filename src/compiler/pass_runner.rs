//! Runs a pipeline, giving each pass to whoever has it.

use std::sync::Arc;

use super::enzyme::worker::{self, Request};
use super::enzyme::{NO_KERNELS, communication, patterns, run_in_worker, transforms};
use super::mlir::{symbols, *};
use super::pipeline::{self, Pass};
use super::provider_passes::ProviderPasses;
use super::rewrite::{factorizations, propagation};
use crate::error::{Code, Result};
use crate::plugin::jaxlib::UNLISTED_PASSES;

#[derive(Clone)]
pub enum Step {
    Named(Pass),
    Host(Arc<ProviderPasses>),
}

/// Who runs a pass.
#[derive(PartialEq)]
enum Runner {
    Worker,
    Provider,
    /// `lower-jit`, which has nothing to do in a program that we can run.
    Nobody,
}

fn runner(pass: &Pass) -> Runner {
    match pass.name.as_str() {
        "lower-jit" => Runner::Nobody,
        name if name.starts_with("sdy-") || UNLISTED_PASSES.contains(&name) => Runner::Provider,
        // With patterns of Shardy's alone, as its own pipelines have it.
        "canonicalize" if pass.options.contains("{sdy-") => Runner::Provider,
        _ => Runner::Worker,
    }
}

/// Refuses unknown passes and options.
pub fn check(context: MlirContext, passes: &[Pass]) -> Result<()> {
    let run_by = |wanted| passes.iter().filter(move |pass| runner(pass) == wanted);
    for pass in run_by(Runner::Provider) {
        ProviderPasses::named(context, pass)?;
    }
    let pipeline = pipeline::print(run_by(Runner::Worker));
    if !pipeline.is_empty() {
        // Nested under the inner modules of one that has none, they are parsed and never run.
        worker::ask(Request::Passes {
            pipeline: format!("builtin.module({pipeline})"),
            module: String::new(),
        })?;
    }
    Ok(())
}

/// If the passes fail with the optimizer's patterns, they run again without.
pub fn run(mut steps: Vec<Step>, module: MlirOperation) -> Result<()> {
    if module.name() != "builtin.module" {
        bail!(
            Unimplemented,
            "passes run on a builtin.module, not on {}: nest them under it",
            module.name()
        );
    }
    if patterns::has_condition_with_effects(module) {
        for step in &mut steps {
            if let Step::Named(pass) = step {
                patterns::drop_guarded(pass);
            }
        }
    }
    let Some(plain) = without_optimizations(&steps) else { return run_steps(steps, module) };
    let original = module.owned_copy();
    match run_steps(steps, module) {
        Err(error) if error.code != Code::Cancelled => {
            tracing::warn!("compiling without Enzyme's optimizations, after this error: {error}");
            symbols::replace_contents(module, original);
            run_steps(plain, module)
        }
        outcome => outcome,
    }
}

/// It is `None` if there are none, or if a pass of the host's would run twice.
fn without_optimizations(steps: &[Step]) -> Option<Vec<Step>> {
    let (mut plain, mut differs) = (steps.to_vec(), false);
    for step in &mut plain {
        let Step::Named(pass) = step else { return None };
        differs |= patterns::drop_optional(pass);
    }
    differs.then_some(plain)
}

fn run_steps(steps: Vec<Step>, module: MlirOperation) -> Result<()> {
    // Each trip to the worker prints and parses the module, so its passes go in batches.
    let mut batch = Vec::new();
    let mut lowers_jit = false;
    for step in steps {
        let pass = match step {
            Step::Named(pass) => pass,
            Step::Host(native) => {
                run_in_worker(&mut batch, module)?;
                native.run(module, "a pass of the host")?;
                continue;
            }
        };
        match runner(&pass) {
            Runner::Nobody => lowers_jit = true,
            Runner::Provider => {
                run_in_worker(&mut batch, module)?;
                if pass.name.contains("propagat") {
                    propagation::add_rules(module)?;
                }
                ProviderPasses::named(module.context(), &pass)?.run(module, &pass.name)?;
            }
            // SAFETY: of the handles, only the module's leaves this call.
            Runner::Worker => unsafe { rewriting(|| prepare(pass, &mut batch, module)) }?,
        }
    }
    run_in_worker(&mut batch, module)?;
    // `lower-jit` rewrites these operations and no others.
    if lowers_jit && module.descendants().iter().any(|op| op.name() == "enzymexla.jit_call") {
        bail!(Unimplemented, "{NO_KERNELS}");
    }
    Ok(())
}

/// Adds one of the worker's passes to the batch, after our own changes that it needs.
fn prepare(pass: Pass, batch: &mut Vec<Pass>, module: MlirOperation) -> Result<()> {
    if transforms::is_transform(&pass) {
        transforms::run(pass, batch, module)?;
    } else if factorizations::needs_our_lowering(&pass) {
        if factorizations::any_in(module) {
            run_in_worker(batch, module)?;
            factorizations::lower_all(module)?;
        }
        batch.push(Pass { options: factorizations::WITHOUT_LAPACK.into(), ..pass });
    } else if pass.name == communication::PASS {
        batch.extend(communication::restricted(pass));
    } else {
        batch.push(pass);
    }
    Ok(())
}
