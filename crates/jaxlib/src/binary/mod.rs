//! All that depends on the pinned file: its hashes, its symbols and the layouts of its types.
//!
//! Rust moves a value by copying its bytes. That is sound for the C++ types here, since none of
//! them points into itself.

#[macro_use]
pub mod call;
pub mod absl;
pub mod cpp;
pub mod future;
pub mod hlo;
pub mod mlir;
pub mod symbols;
pub mod xla;

/// All the functions that we call.
pub fn names() -> impl Iterator<Item = &'static str> {
    [symbols::NAMES, hlo::symbols::NAMES, mlir::symbols::NAMES].into_iter().flatten().copied()
}

/// Must come before any call. `find` gives each name's address in the loaded library.
pub fn bind(find: impl Fn(&str) -> usize) {
    symbols::bind(&find);
    hlo::symbols::bind(&find);
    mlir::symbols::bind(&find);
}
