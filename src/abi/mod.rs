//! Every export, a file per object. An export checks its arguments, calls safe Rust and reports.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "every block here relies on one fact: hosts pass pointers as the header says"
)]

mod boundary;
mod buffer;
mod client;
mod client_handles;
mod compiler;
mod convert;
mod cuda;
mod device;
mod distributed;
mod dlpack;
mod element;
mod embed;
#[cfg(target_os = "linux")]
mod entry;
mod executable;
mod future;
mod handle;
mod handler;
mod hlo;
mod hlo_graph;
mod ifrt;
/// cbindgen:ignore
mod mlir;
mod pjrt_aliases;
mod plugin;
mod process;
mod profiler;
mod refused;
mod sharding_hlo;
mod sharding_op;
mod version;
