//! What the library's linker dropped from MLIR's C API, rebuilt from what it kept.
//!
//! Each function has the signature and the contract of MLIR's headers. Every handle is a `Raw`.

/// Defines functions, and `find`, which gives one by its name. Those after `also` are defined
/// elsewhere in the file.
macro_rules! rebuild {
    ($(fn $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)? $body:block)*
     $(also $($alias:ident = $function:expr;)*)?) => {
        $(
            #[allow(non_snake_case, unused_unsafe)]
            unsafe extern "C" fn $name($($arg: $type),*) $(-> $result)? {
                // SAFETY: the caller keeps the contract of MLIR's function, which covers these calls.
                unsafe { $body }
            }
        )*

        pub fn find(name: &str) -> Option<Raw> {
            match name {
                $(stringify!($name) => Some($name as Raw),)*
                $($(stringify!($alias) => Some($function as Raw),)*)?
                _ => None,
            }
        }
    };
}

mod attributes;
mod ir;
pub mod symbols;

use std::mem::MaybeUninit;

use super::cpp::Span;
use crate::error::Result;
use reactant_pjrt::sys::Raw;

/// An `MlirStringRef`.
type Text = Span<u8>;

/// An `MlirNamedAttribute`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Named {
    name: Raw,
    value: Raw,
}

/// A type or an attribute, with its methods for one interface. Those are null if it has none.
#[repr(C)]
pub struct Interface {
    object: Raw,
    concept: Raw,
}

impl Interface {
    /// `object` is live, and `lookup` is the `InterfaceMap`'s function for the interface.
    unsafe fn of(object: Raw, lookup: unsafe fn(Raw) -> Raw) -> Self {
        // SAFETY: an object first points at its kind, which has the map after its dialect.
        Self { object, concept: unsafe { lookup(word(object, 0).byte_add(8)) } }
    }
}

/// The pointer that a live object has at this offset.
unsafe fn word(object: Raw, offset: usize) -> Raw {
    // SAFETY: passed on to the caller.
    unsafe { *object.byte_add(offset).cast() }
}

pub fn rebuilt(name: &str) -> Option<Raw> {
    ir::find(name).or_else(|| attributes::find(name))
}

/// Passes that the library has, and that a pipeline's text cannot name. None takes options.
pub const UNLISTED_PASSES: [&str; 3] = [
    "stablehlo-ext-chlo-recompose-ops",
    "stablehlo-ext-sink-constants-to-control-flow",
    "xla-sdy-stablehlo-export-pipeline",
];

/// `manager` is a live `MlirOpPassManager`.
pub unsafe fn add_unlisted_pass(manager: Raw, name: &str) -> Result<()> {
    // SAFETY: the manager takes each new pass. The options need under half of their room, and
    // stay where they are made, since they point into themselves.
    unsafe {
        match UNLISTED_PASSES.iter().position(|pass| *pass == name) {
            Some(0) => symbols::manager_add(manager, &mut symbols::new_recompose_pass()?),
            Some(1) => symbols::manager_add(manager, &mut symbols::new_sink_pass()?),
            Some(_) => {
                let mut room = MaybeUninit::<[u128; 0x200]>::uninit();
                let options = room.as_mut_ptr().cast();
                symbols::new_export_options(options);
                symbols::add_shardy_export(manager, options);
                symbols::export_options_destroy(options);
            }
            None => bail!(NotFound, "there is no pass {name}"),
        }
    }
    Ok(())
}
