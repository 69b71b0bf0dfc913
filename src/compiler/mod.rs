//! MLIR and Enzyme for Reactant.jl.
//!
//! Two components do the work. The *provider* is a library with MLIR's C API, in which hosts
//! build their modules. The *worker* is a process that runs Enzyme's passes on a module's text.

mod booleans;
mod communication;
pub mod dialects;
pub mod in_place;
pub mod julia;
pub mod lexer;
mod linalg;
pub mod location;
pub mod manager;
pub mod mlir;
mod passes;
pub mod patterns;
pub mod pipeline;
pub mod program;
pub mod python;
pub mod shardy;
mod snippet;
pub mod symbols;
mod transforms;
pub mod versions;
mod worker;

use std::path::PathBuf;

use crate::error::Result;
use crate::plugin::{self, COMPILER};
pub use passes::NO_KERNELS;

/// Installs the provider and the worker, from `wheels` if any are given, and returns their folder.
pub fn install(wheels: &[PathBuf]) -> Result<PathBuf> {
    let python = python::find()?;
    let folder = plugin::install(&COMPILER, wheels)?;
    python::choose(&python)?;
    Ok(folder)
}

fn installed() -> Result<PathBuf> {
    let folder = COMPILER.dir()?;
    if !folder.exists() {
        bail!(
            NotFound,
            "MLIR and Enzyme are not installed in {}. Run `reactant-extra install compiler`",
            folder.display()
        );
    }
    Ok(folder)
}
