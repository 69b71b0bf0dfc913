//! Finding and loading the makers' binaries.

mod compiler;
mod component;
mod cuda;
mod find;
mod flags;
mod inspection;
pub mod jaxlib;
mod load;
mod open;
pub mod trial;

pub use compiler::{COMPILER, WORKER_FOLDER};
pub use component::{Component, Wheel};
pub use cuda::{CUDA_PLUGIN, ptxas};
pub use find::{CPU_PLUGIN, KnownPlugin};
pub use flags::current_flags;
pub use inspection::{XPROF, XPROF_LIBRARY};
pub use jaxlib::CPU;
pub use load::Plugin;
