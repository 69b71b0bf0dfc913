//! PJRT's argument structs, which are the library's own, and the two that it does not declare.

#[allow(dead_code, reason = "it also serves other plugins")]
#[macro_use]
#[path = "../../../src/pjrt/sys.rs"]
pub mod sys;

use self::sys::Raw;

/// The arguments of a function in a table.
///
/// # Safety
/// The struct is `repr(C)`, starts with its size, and is what the function in `SLOT` takes.
pub unsafe trait Call: Copy {
    const NAME: &str;
    const SLOT: usize;
}

sized_structs! {
    PJRT_Buffer_UnpaddedDimensions = 61 { buffer: Raw, unpadded_dims: *const i64, num_dims: usize }
    PJRT_Buffer_DynamicDimensionIndices = 62 {
        buffer: Raw, dynamic_dim_indices: *const usize, num_dynamic_dims: usize,
    }
}
