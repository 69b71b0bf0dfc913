//! Clients, devices, buffers, executables and futures, as safe Rust.

pub mod buffer;
mod client;
pub(crate) mod compile;
mod device;
mod executable;
pub mod execute;
mod future;
pub mod gpu_client;
mod shape;
mod show;
mod threads;

pub use buffer::Buffer;
pub use client::Client;
pub use compile::options::{OptionArguments, Options, debug_options_for_host};
pub use compile::signature::Signature;
pub use compile::source::Source;
pub use compile::worker::serve_host;
pub use device::{Device, MemoryStats};
pub use executable::Executable;
pub use execute::Launch;
pub use future::Future;
pub use gpu_client::GpuOptions;
pub use shape::Shape;
