//! A PJRT table over the CPU client in jaxlib's library, with no Python.
//!
//! [`prepare`] the library once, when installing it. Then, in each process, [`check`] it, open it
//! with `dlopen`, and [`Jaxlib::attach`] to it.

pub mod pin;

#[cfg(target_os = "linux")]
#[macro_use]
mod error;
#[cfg(target_os = "linux")]
mod allocator;
#[cfg(target_os = "linux")]
mod binary;
#[cfg(target_os = "linux")]
mod file;
#[cfg(target_os = "linux")]
mod imports;
#[cfg(target_os = "linux")]
mod index;
#[cfg(target_os = "linux")]
mod loaded;
#[cfg(target_os = "linux")]
mod modules;
#[cfg(target_os = "linux")]
mod table;
#[cfg(all(test, target_os = "linux"))]
mod tests;

#[cfg(target_os = "linux")]
pub use self::{
    binary::hlo::{Hlo, HloStyle},
    binary::mlir::UNLISTED_PASSES,
    error::{Error, Result},
    file::{Checked, check, prepare},
    loaded::Jaxlib,
    table::{on_calling_thread, on_own_thread},
};
