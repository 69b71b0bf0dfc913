//! The library's version.

use std::ffi::c_char;

/// The library's version, as "major.minor.patch". Releases with the same major version only add to
/// the ABI. The text is never freed, and the last error stays as it is.
#[unsafe(no_mangle)]
pub extern "C" fn ReactantVersion() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
