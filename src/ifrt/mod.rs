//! IFRT: arrays that span devices, and programs that take and return them.

mod array;
mod client;
mod execute;
mod global_shapes;
mod memory;
mod placement;
mod transfer;

pub use array::Array;
pub(super) use execute::Plan;
pub use memory::Memory;
pub use placement::Placement;
