//! MLIR and Enzyme for Reactant.jl.
//!
//! Two components do the work. The *provider* is jaxlib's library, with MLIR's C API, in which hosts
//! build their modules. The *worker* is a process that runs Enzyme's passes on a module's text.

pub mod enzyme;
pub mod export;
pub mod mlir;
pub mod pass_manager;
mod pass_runner;
pub mod pipeline;
pub mod program;
pub mod provider_passes;
pub mod reactant_versions;
pub mod rewrite;

use std::path::PathBuf;

use crate::error::Result;
use crate::plugin::COMPILER;

fn installed() -> Result<PathBuf> {
    let folder = COMPILER.dir()?;
    if !folder.exists() {
        bail!(
            NotFound,
            "Enzyme's passes are not installed in {}. Run `reactant-extra install compiler`",
            folder.display()
        );
    }
    Ok(folder)
}
