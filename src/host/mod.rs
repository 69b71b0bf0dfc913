//! The process that we are a guest in, and all that depends on the operating system.

pub mod barrier;
pub mod callback;
pub mod chore;
pub mod collector;
pub mod copy;
pub mod cuda;
pub mod float;
pub mod folders;
pub mod fork;
pub mod julia;
pub mod log;
pub mod store;
pub mod trace;
pub mod wait;

mod exit;

#[cfg(target_os = "linux")]
mod elf;
#[cfg(target_os = "linux")]
pub mod imports;
#[cfg(target_os = "linux")]
pub mod limits;
#[cfg(target_os = "linux")]
pub mod pool;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
pub mod signals;
#[cfg(target_os = "linux")]
pub mod system;
#[cfg(target_os = "linux")]
pub mod thread_variable;
#[cfg(target_os = "linux")]
pub use elf::has_constant;
#[cfg(not(target_os = "linux"))]
mod elsewhere;
#[cfg(not(target_os = "linux"))]
pub use elsewhere::*;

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

pub use julia::blocking;
pub use wait::offload;

/// A lock for a few instructions on the path of every call. Unlocking it is a plain store.
pub type BriefLock<T> = spin::mutex::SpinMutex<T, spin::Yield>;
