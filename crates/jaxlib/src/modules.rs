//! What XLA does to MLIR modules, and MLIR's C API does not offer.
//!
//! A registry or a module is given as the pointer that its handle holds.

use reactant_pjrt::sys::Raw;

use crate::Jaxlib;
use crate::binary::cpp::Span;
use crate::binary::symbols;
use crate::error::Result;

impl Jaxlib {
    /// Adds every dialect that XLA takes in a program.
    ///
    /// # Safety
    /// `registry` is a live one of this library.
    pub unsafe fn register_dialects(&self, registry: Raw) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { symbols::register_hlo_dialects(registry) }
    }

    /// Works out every size from those of `@main`'s parameters, and checks and removes JAX's
    /// assertions about them.
    ///
    /// # Safety
    /// `module` is a live one of this library. Handles into it are no longer valid afterwards.
    pub unsafe fn refine_shapes(&self, module: Raw) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { symbols::refine_shapes(module, true) }?.check()
    }

    /// A portable artifact for a reader of these versions of StableHLO and Shardy. What is newer is
    /// lowered first. Without a version, Shardy's is one that XLA takes to be old enough.
    ///
    /// # Safety
    /// As for [`Self::refine_shapes`]. The module is then fit only to be destroyed.
    pub unsafe fn serialize(
        &self,
        module: Raw,
        stablehlo: &str,
        shardy: Option<&str>,
    ) -> Result<Vec<u8>> {
        // SAFETY: passed on to the caller. The versions outlive the call.
        unsafe {
            let default = symbols::default_sdy_version()?;
            let shardy = Span::of(shardy.map_or(default.bytes(), str::as_bytes));
            let stablehlo = Span::of(stablehlo.as_bytes());
            let written = symbols::serialize_mlir(module, stablehlo, shardy, true, true)?;
            Ok(written.take()?.bytes().into())
        }
    }
}
