//! Our own changes to a program, made through MLIR's C API.

pub mod builder;
pub mod entry;
pub mod factorizations;
pub mod in_place;
pub mod older;
pub mod propagation;
pub mod snippet;
