//! Clients, devices, buffers, executables and futures, as safe Rust.

mod buffer;
mod cache;
mod client;
mod compile;
mod device;
mod executable;
mod execute;
mod fields;
mod future;
mod gate;
pub mod hlo;
pub mod ifrt;
mod in_flight;
mod loaded;
pub mod npy;
mod options;
mod saved;
mod settings;
mod shape;
pub mod sharding;
mod show;
mod signature;
mod source;
mod storage;
mod transfer;

pub use buffer::Buffer;
pub use client::Client;
pub use device::{Device, MemoryStats};
pub use executable::Executable;
pub use execute::Launch;
pub use future::Future;
pub use options::{Options, debug_options_for_host};
pub use settings::Settings;
pub use shape::Shape;
pub use signature::Signature;
pub use source::Source;
