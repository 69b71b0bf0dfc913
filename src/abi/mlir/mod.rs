//! MLIR's C API. MLIR's own headers declare it.
//!
//! Most functions go straight to the provider, which the first call loads. They keep MLIR's
//! conventions and leave the last error alone. The files beside this one hold those that the
//! provider lacks, and those that must know about Enzyme.

mod attribute;
mod execution_engine;
mod ir;
mod pass;

use std::ffi::{c_char, c_void};

use super::boundary::guard;
use crate::compiler::mlir::c_api::mlir_c_api;
use crate::compiler::mlir::{self, *};

/// The provider. If it cannot be loaded, that is reported like any other error.
#[inline]
fn provider() -> Option<&'static Provider> {
    mlir::provider().ok().or_else(report_failure)
}

#[cold]
fn report_failure() -> Option<&'static Provider> {
    guard(|| mlir::provider().map(Some))
}

macro_rules! forward {
    (
        forwarded { $($name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)?;)* }
        internal $internal:tt
    ) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name($($arg: $type),*) $(-> $result)? {
            let Some(provider) = provider() else { return Default::default() };

            unsafe { (provider.$name)($($arg),*) }
        }
    )*};
}
mlir_c_api!(forward);
