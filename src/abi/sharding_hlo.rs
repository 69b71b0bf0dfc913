//! `HloSharding`: a checked sharding in XLA's normal form.

use std::ffi::c_char;

use super::boundary::{guard, guard_free};
use super::convert::{count, fill, malloc_copy};
use super::handle::{Handle, handle};
use super::sharding_op::OpSharding;
use crate::error::Result;
use crate::sharding::{Sharding, ShardingKind as Kind};

/// How an array is split among devices, checked and in XLA's normal form.
pub struct HloSharding;
handle!(HloSharding => Sharding, "an HloSharding");

/// Checks a sharding. Free the result with `free_hlo_sharding`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_from_op_sharding(
    op_sharding: *mut OpSharding,
) -> *mut HloSharding {
    guard(|| Ok(HloSharding::new(Sharding::from_proto(&*OpSharding::get(op_sharding)?)?.into())))
}

/// The sharding as a message. Free it with `free_op_sharding`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_to_op_sharding(
    hlo_sharding: *mut HloSharding,
) -> *mut OpSharding {
    guard(|| Ok(OpSharding::new(HloSharding::get(hlo_sharding)?.to_proto().into())))
}

/// Frees an `HloSharding`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn free_hlo_sharding(hlo_sharding: *mut HloSharding) {
    guard_free(|| HloSharding::free(hlo_sharding))
}

/// The sharding as XLA prints it, with its metadata. Free it with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_to_string(hlo_sharding: *const HloSharding) -> *mut c_char {
    guard(|| malloc_copy(format!("{:#}", HloSharding::get(hlo_sharding)?)))
}

/// Whether it has a sharding for each array of a tuple.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_is_tuple(hlo_sharding: *mut HloSharding) -> bool {
    guard(|| Ok(HloSharding::get(hlo_sharding)?.kind() == Kind::Tuple))
}

/// Whether every device has all of the array, or of each array of a tuple.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_is_replicated(hlo_sharding: *mut HloSharding) -> bool {
    guard(|| Ok(HloSharding::get(hlo_sharding)?.is(Kind::Replicated)))
}

/// Whether it is replicated, or all on one device.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_is_maximal(hlo_sharding: *mut HloSharding) -> bool {
    guard(|| Ok(HloSharding::get(hlo_sharding)?.is_maximal()))
}

/// Whether each device has an array of its own.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_is_manual(hlo_sharding: *mut HloSharding) -> bool {
    guard(|| Ok(HloSharding::get(hlo_sharding)?.is(Kind::Manual)))
}

/// Whether it is left for the compiler to choose.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_is_unknown(hlo_sharding: *mut HloSharding) -> bool {
    guard(|| Ok(HloSharding::get(hlo_sharding)?.is(Kind::Unknown)))
}

/// Whether it is neither maximal, manual, unknown nor unreduced.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_is_tiled(hlo_sharding: *mut HloSharding) -> bool {
    guard(|| Ok(HloSharding::get(hlo_sharding)?.is_tiled()))
}

/// Whether the devices along the last dimension of the tiles hold the same data.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_replicate_on_last_tile_dim(
    hlo_sharding: *mut HloSharding,
) -> bool {
    guard(|| Ok(HloSharding::get(hlo_sharding)?.replicates_on_last_tile_dim()))
}

/// The number of dimensions of the tiles, subgroups included.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_tile_assignment_dimensions_size(
    hlo_sharding: *mut HloSharding,
) -> i32 {
    guard(|| Ok(HloSharding::get(hlo_sharding)?.tile_assignment().0.len() as i32))
}

/// Fills `dims` with the number of tiles along each of the first `size` dimensions.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn hlo_sharding_tile_assignment_dimensions(
    hlo_sharding: *mut HloSharding,
    dims: *mut i64,
    size: i32,
) {
    guard(|| unsafe {
        fill_first(dims, &HloSharding::get(hlo_sharding)?.tile_assignment().0, size, "dims")
    })
}

/// The number of tiles.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_tile_assignment_devices_size(
    hlo_sharding: *mut HloSharding,
) -> i32 {
    guard(|| Ok(HloSharding::get(hlo_sharding)?.tile_assignment().1.len() as i32))
}

/// Fills `devices` with the devices of the first `size` tiles, in row-major order.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn hlo_sharding_tile_assignment_devices(
    hlo_sharding: *mut HloSharding,
    devices: *mut i64,
    size: i32,
) {
    guard(|| unsafe {
        fill_first(devices, &HloSharding::get(hlo_sharding)?.tile_assignment().1, size, "devices")
    })
}

unsafe fn fill_first(array: *mut i64, numbers: &[i64], size: i32, name: &str) -> Result<()> {
    let Some(first) = numbers.get(..count(size, "size")?) else {
        bail!(OutOfRange, "the sharding has {} {name}, and size is {size}", numbers.len());
    };
    unsafe { fill(array, first.iter().copied(), name) }
}

/// Whether both split an array alike, and combine unreduced values alike.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_check_eq(
    hlo_sharding: *mut HloSharding,
    other: *mut HloSharding,
) -> bool {
    guard(|| {
        let (sharding, other) = (HloSharding::get(hlo_sharding)?, HloSharding::get(other)?);
        Ok(sharding == other && sharding.reductions() == other.reductions())
    })
}

/// Whether both split an array alike.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hlo_sharding_check_eq_ignoring_metadata(
    hlo_sharding: *mut HloSharding,
    other: *mut HloSharding,
) -> bool {
    guard(|| Ok(HloSharding::get(hlo_sharding)? == HloSharding::get(other)?))
}
