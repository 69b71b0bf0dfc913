//! All that depends on the operating system. `not_linux.rs` stands in for what only Linux has.

pub mod subnormals;

#[cfg(target_os = "linux")]
mod elf;
#[cfg(target_os = "linux")]
pub mod imports;
#[cfg(target_os = "linux")]
pub mod limits;
#[cfg(target_os = "linux")]
pub mod signals;
#[cfg(target_os = "linux")]
pub mod system;
#[cfg(target_os = "linux")]
pub use elf::has_constant;
#[cfg(target_os = "linux")]
pub use reactant_jaxlib as jaxlib;
#[cfg(not(target_os = "linux"))]
mod not_linux;
#[cfg(not(target_os = "linux"))]
pub use not_linux::*;

#[cfg(unix)]
pub mod library;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;
