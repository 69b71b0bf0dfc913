//! The process that we are a guest in.

pub mod callback;
pub mod collector;
pub mod copy;
pub mod ctrl_c;
pub mod disk_cache;
pub mod exceptions;
mod exit;
pub mod folders;
pub mod fork;
pub mod housekeeping;
pub mod julia;
pub mod log;
#[cfg(target_os = "linux")]
pub mod memory_pool;
pub mod os;
pub mod settings;
pub mod trace;
pub mod wait;

pub use julia::blocking;
#[cfg(not(target_os = "linux"))]
pub use os::memory_pool;
pub use wait::offload;

/// A lock for a few instructions on the path of every call. Unlocking it is a plain store.
pub type BriefLock<T> = spin::mutex::SpinMutex<T, spin::Yield>;
