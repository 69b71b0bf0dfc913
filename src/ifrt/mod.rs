//! IFRT: arrays that span devices, and programs that take and return them.

mod array;
mod execute;
mod global_shapes;
pub mod pending_shards;
mod placement;
mod transfer;

pub use array::Array;
pub use execute::ArrayExecutable;
pub use placement::Placement;
