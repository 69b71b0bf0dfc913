//! Enzyme's passes: the process that runs them, and what keeps their results right.

pub mod booleans;
pub mod communication;
pub mod patterns;
pub mod python;
pub mod transforms;
pub mod worker;
