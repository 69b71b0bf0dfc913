//! Our own changes to a program, made through MLIR's C API.

pub mod builder;
pub mod factorizations;
pub mod in_place;
pub mod propagation;
pub mod snippet;
