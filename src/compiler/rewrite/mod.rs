//! Our own changes to a program, made through MLIR's C API.

pub mod in_place;
pub mod linalg;
pub mod sketch;
pub mod snippet;
