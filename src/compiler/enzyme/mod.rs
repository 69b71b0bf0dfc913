//! Enzyme's passes: the process that runs them, and what keeps their results right.

pub mod communication;
pub mod patterns;
pub mod python;
pub mod transforms;
pub mod worker;

use super::mlir::{Form, MlirOperation, symbols};
use super::pipeline::{self, Pass};
use crate::error::Result;
use worker::Request;

pub const NO_KERNELS: &str = "this program calls native code (a CUDA.jl or KernelAbstractions \
    kernel, MPI, or a probabilistic trace), which needs the `lower-jit` pass. This library cannot \
    run that pass, because it works only in the process that runs the program. Write the \
    computation with array operations or `Ops.julia_callback`, or switch back with \
    `reactant-extra julia disable`";

/// Runs the passes on the module, and leaves the batch empty.
pub fn run_in_worker(batch: &mut Vec<Pass>, module: MlirOperation) -> Result<()> {
    if batch.is_empty() {
        return Ok(());
    }
    let pipeline = pipeline::print(&std::mem::take(batch));
    let after = worker::ask(Request::Passes { pipeline, module: module.text(Form::Generic) })?;
    // A pass can run `lower-jit` through its options, and so embed an address of the worker's.
    if after.contains("call_target_name = \"enzymexla_compile_") {
        bail!(Unimplemented, "{NO_KERNELS}");
    }
    let Ok(new) = module.context().parse_module(after) else {
        bail!(Unimplemented, "the passes made something that the MLIR provider cannot read");
    };
    symbols::replace_contents(module, new);
    Ok(())
}
