//! Clients, devices, buffers, executables and futures, as safe Rust.

pub(crate) mod buffer;
mod client;
pub(crate) mod compile;
mod cost;
mod device;
mod executable;
pub(crate) mod execute;
mod future;
pub(crate) mod gpu_client;
mod memory;
mod pjrt_executable;
mod shape;
mod show;
mod threads;

pub use buffer::Buffer;
pub use client::Client;
pub use compile::options::{OptionArguments, Options, debug_options_for_host};
pub use compile::saved;
pub use compile::signature::Signature;
pub use compile::source::Source;
pub use cost::{Cost, MemoryUsage};
pub use device::{Device, MemoryStats};
pub use executable::Executable;
pub use execute::launch::Launch;
pub use future::Future;
pub use gpu_client::GpuOptions;
pub use memory::Memory;
pub use pjrt_executable::PjrtExecutable;
pub use shape::Shape;
