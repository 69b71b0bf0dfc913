//! The provider: the library that implements MLIR's, StableHLO's and Shardy's C APIs.

pub mod attributes;
pub mod c_api;
pub mod dialects;
mod ir;
pub mod lexer;
pub mod location;
mod ownership;
pub mod shardy;
pub mod symbols;
mod text;
mod types;

use std::ffi::{c_char, c_void};

use once_cell::sync::OnceCell;

use crate::error::Result;
use crate::plugin::PROVIDER_LIBRARY;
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
    let path = super::installed()?.join(PROVIDER_LIBRARY);
    let describe = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        error!(FailedPrecondition, "cannot load MLIR from {}: {cause}", path.display())
    };
    // SAFETY: this is the pinned provider, whose initialisers only set up its own state.
    let library = unsafe { libloading::Library::new(&path) }.map_err(describe)?;
    // The host's MLIR objects may live until the process ends.
    let provider = Provider::bind(Box::leak(Box::new(library))).map_err(describe)?;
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
            fn bind(library: &'static libloading::Library) -> Result<Self, libloading::Error> {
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
fn address(library: &libloading::Library, name: &str) -> Result<*mut c_void, libloading::Error> {
    // SAFETY: the symbol is only read as an address.
    Ok(*unsafe { library.get::<*mut c_void>(name) }?)
}
