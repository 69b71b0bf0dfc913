//! The declarations of PJRT's C API, for those who call it and those who serve it.

pub mod sys;

/// The arguments of a function in a plugin's table.
///
/// # Safety
/// The struct is `repr(C)`, starts with its size, and is what the function in `SLOT` takes.
pub unsafe trait Call: Copy {
    const NAME: &str;
    const SLOT: usize;
}
