//! All that depends on the pinned file: its hashes, its symbols and the layouts of its types.
//!
//! Rust moves a value by copying its bytes. That is sound for the C++ types here, since none of
//! them points into itself.

pub mod absl;
pub mod cpp;
pub mod future;
pub mod symbols;
pub mod xla;
