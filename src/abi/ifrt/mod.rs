//! The `ifrt_*` family. Its clients, devices, executables and futures are the PJRT ones.

mod array;
mod client;
mod executable;
mod memory;
mod sharding;
