//! The provider: jaxlib's library, which implements MLIR's, StableHLO's and Shardy's C APIs.

pub mod attributes;
pub mod c_api;
pub mod dialects;
mod ir;
pub mod lexer;
mod ownership;
pub mod shardy;
pub mod symbols;
mod text;
mod types;

use std::ffi::{c_char, c_void};
use std::ptr::NonNull;

use once_cell::sync::OnceCell;

use crate::error::Result;
use crate::plugin::jaxlib::{self, Jaxlib};
pub use ownership::{Owned, rewriting};
pub use text::{Form, collect_text};
pub use types::*;

static PROVIDER: OnceCell<Provider> = OnceCell::new();

/// Loads the provider, unless it is loaded. A failed attempt can be repeated.
#[inline]
pub fn provider() -> Result<&'static Provider> {
    PROVIDER.get_or_try_init(load)
}

#[cold]
fn load() -> Result<Provider> {
    let provider = Provider::bind(jaxlib::get()?)?;
    // SAFETY: neither takes an argument, and the cell lets one thread in.
    unsafe {
        (provider.mlirRegisterTransformsPasses)();
        (provider.mlirRegisterAllSdyPassesAndPipelines)();
    }
    Ok(provider)
}

/// The provider, for code that holds one of its objects.
fn api() -> &'static Provider {
    PROVIDER.get().expect("an MLIR object was given that this library did not make")
}

macro_rules! table {
    ($($group:ident { $($name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)?;)* })*) => {
        /// The provider's functions.
        #[allow(non_snake_case)]
        pub struct Provider {
            $($(pub $name: unsafe extern "C-unwind" fn($($type),*) $(-> $result)?,)*)*
        }

        impl Provider {
            fn bind(library: &Jaxlib) -> Result<Self> {
                Ok(Self { $($(
                    // SAFETY: the list gives the signature that MLIR's headers declare.
                    $name: unsafe { std::mem::transmute_copy(&address(library, stringify!($name))?) },
                )*)* })
            }
        }
    };
}
c_api::mlir_c_api!(table);

/// Not generic, so that 500 lookups share one copy of the code.
fn address(library: &Jaxlib, name: &str) -> Result<NonNull<c_void>> {
    library.mlir_function(name).ok_or_else(|| error!(Internal, "jaxlib's library lacks {name}"))
}
