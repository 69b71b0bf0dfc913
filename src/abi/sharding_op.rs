//! `OpSharding`: a sharding as XLA's protocol buffer has it.

use std::ffi::c_char;
use std::sync::Arc;

use prost::Message;

use super::boundary::{guard, guard_free};
use super::convert::{fill, slice};
use super::executable::PjRtLoadedExecutable;
use super::handle::{Handle, handle};
use crate::error::{Context, Result};
use crate::sharding::ShardingProto;

/// How an array is split among devices, as the message of that name in XLA's xla_data.proto.
pub struct OpSharding;
handle!(OpSharding => ShardingProto, "an OpSharding");

/// Reads a serialized `OpSharding`. Free the result with `free_op_sharding`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantOpShardingDecode(
    proto: *const c_char,
    size: usize,
) -> *mut OpSharding {
    guard(|| {
        let proto = ShardingProto::decode(unsafe { slice(proto.cast::<u8>(), size, "proto") }?);
        Ok(OpSharding::new(proto.context(|| "the bytes are not an OpSharding")?.into()))
    })
}

/// Fills `op_shardings` with the sharding of each of the program's parameters. With one partition
/// they are all replicated. Free each with `free_op_sharding`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PjRtLoadedExecutableGetParameterShardings(
    exec: *mut PjRtLoadedExecutable,
    op_shardings: *mut *mut OpSharding,
    num_op_shardings: i32,
) {
    guard(|| {
        let shardings = PjRtLoadedExecutable::get(exec)?.parameter_shardings()?;
        unsafe { give(shardings, "parameters", op_shardings, num_op_shardings) }
    })
}

/// Fills `op_shardings` with the sharding of each of the program's results. With one partition
/// they are all replicated. Free each with `free_op_sharding`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PjRtLoadedExecutableGetOuputShardings(
    exec: *mut PjRtLoadedExecutable,
    op_shardings: *mut *mut OpSharding,
    num_op_shardings: i32,
) {
    guard(|| {
        let shardings = PjRtLoadedExecutable::get(exec)?.result_shardings()?;
        unsafe { give(shardings, "results", op_shardings, num_op_shardings) }
    })
}

unsafe fn give(
    shardings: Vec<ShardingProto>,
    what: &str,
    to: *mut *mut OpSharding,
    room: i32,
) -> Result<()> {
    if shardings.len() as i64 != i64::from(room) {
        bail!(
            InvalidArgument,
            "the program has {} {what}, and num_op_shardings is {room}",
            shardings.len()
        );
    }
    unsafe {
        slice(to, shardings.len(), "op_shardings")?;
        fill(to, shardings.into_iter().map(Arc::new).map(OpSharding::new), "op_shardings")
    }
}

/// Frees an `OpSharding`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn free_op_sharding(op_sharding: *mut OpSharding) {
    guard_free(|| OpSharding::free(op_sharding))
}

/// 0 replicated, 1 maximal, 2 tuple, 3 tiled, 4 manual, 5 unknown or 6 unreduced.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_to_op_sharding_type(op_sharding: *mut OpSharding) -> i32 {
    guard(|| Ok(OpSharding::get(op_sharding)?.kind))
}

/// Whether it is in a group of arrays that are to be sharded together.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_is_shard_group(op_sharding: *mut OpSharding) -> bool {
    guard(|| Ok(OpSharding::get(op_sharding)?.is_shard_group))
}

/// 0 if the group's shardings must be the same, and 1 if they should be alike.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_to_shard_group_type(op_sharding: *mut OpSharding) -> i32 {
    guard(|| Ok(OpSharding::get(op_sharding)?.shard_group_type))
}

/// The group's number.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_to_shard_group_id(op_sharding: *mut OpSharding) -> i32 {
    guard(|| Ok(OpSharding::get(op_sharding)?.shard_group_id as i32))
}

/// Whether the devices along the last dimension of the tiles hold the same data.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_replicate_on_last_tile_dim(
    op_sharding: *mut OpSharding,
) -> bool {
    guard(|| Ok(OpSharding::get(op_sharding)?.replicate_on_last_tile_dim))
}

/// Fills a host's array with a list of the message, whose numbers may be wider.
unsafe fn fill_list<N: Copy + Into<i64>>(
    op_sharding: *mut OpSharding,
    array: *mut i32,
    list: fn(&ShardingProto) -> &Vec<N>,
    name: &str,
) {
    guard(|| {
        let sharding = OpSharding::get(op_sharding)?;
        let narrow = list(&sharding).iter().map(|&number| i32::try_from(number.into()).ok());
        let Some(numbers) = narrow.collect::<Option<Vec<_>>>() else {
            bail!(OutOfRange, "the sharding's {name} do not fit in 32 bits");
        };
        unsafe { fill(array, numbers, name) }
    })
}

/// Fills `tile_assignment_dimensions` with the number of tiles along each dimension.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn op_sharding_tile_assignment_dimensions(
    op_sharding: *mut OpSharding,
    tile_assignment_dimensions: *mut i32,
) {
    let array = tile_assignment_dimensions;
    unsafe {
        fill_list(
            op_sharding,
            array,
            |it| &it.tile_assignment_dimensions,
            "tile_assignment_dimensions",
        )
    }
}

/// How many numbers `op_sharding_tile_assignment_dimensions` gives.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_tile_assignment_dimensions_size(
    op_sharding: *mut OpSharding,
) -> i32 {
    guard(|| Ok(OpSharding::get(op_sharding)?.tile_assignment_dimensions.len() as i32))
}

/// Whether `op_sharding_tile_assignment_dimensions` gives any.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_has_tile_assignment_dimensions(
    op_sharding: *mut OpSharding,
) -> bool {
    op_sharding_tile_assignment_dimensions_size(op_sharding) > 0
}

/// Fills `tile_assignment_devices` with each tile's device, unless an iota gives them.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn op_sharding_tile_assignment_devices(
    op_sharding: *mut OpSharding,
    tile_assignment_devices: *mut i32,
) {
    let array = tile_assignment_devices;
    unsafe {
        fill_list(op_sharding, array, |it| &it.tile_assignment_devices, "tile_assignment_devices")
    }
}

/// How many numbers `op_sharding_tile_assignment_devices` gives.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_tile_assignment_devices_size(
    op_sharding: *mut OpSharding,
) -> i32 {
    guard(|| Ok(OpSharding::get(op_sharding)?.tile_assignment_devices.len() as i32))
}

/// Whether `op_sharding_tile_assignment_devices` gives any.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_has_tile_assignment_devices(
    op_sharding: *mut OpSharding,
) -> bool {
    op_sharding_tile_assignment_devices_size(op_sharding) > 0
}

/// Fills `iota_reshape_dims` with the shape that the devices 0, 1, 2, ... are put in.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn op_sharding_iota_reshape_dims(
    op_sharding: *mut OpSharding,
    iota_reshape_dims: *mut i32,
) {
    let array = iota_reshape_dims;
    unsafe { fill_list(op_sharding, array, |it| &it.iota_reshape_dims, "iota_reshape_dims") }
}

/// How many numbers `op_sharding_iota_reshape_dims` gives.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_iota_reshape_dims_size(op_sharding: *mut OpSharding) -> i32 {
    guard(|| Ok(OpSharding::get(op_sharding)?.iota_reshape_dims.len() as i32))
}

/// Whether `op_sharding_iota_reshape_dims` gives any.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_has_iota_reshape_dims(op_sharding: *mut OpSharding) -> bool {
    op_sharding_iota_reshape_dims_size(op_sharding) > 0
}

/// Fills `iota_transpose_perm` with the order in which the dimensions of that shape are taken.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn op_sharding_iota_transpose_perm(
    op_sharding: *mut OpSharding,
    iota_transpose_perm: *mut i32,
) {
    let array = iota_transpose_perm;
    unsafe { fill_list(op_sharding, array, |it| &it.iota_transpose_perm, "iota_transpose_perm") }
}

/// How many numbers `op_sharding_iota_transpose_perm` gives.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_iota_transpose_perm_size(op_sharding: *mut OpSharding) -> i32 {
    guard(|| Ok(OpSharding::get(op_sharding)?.iota_transpose_perm.len() as i32))
}

/// Whether `op_sharding_iota_transpose_perm` gives any.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_has_iota_transpose_perm(op_sharding: *mut OpSharding) -> bool {
    op_sharding_iota_transpose_perm_size(op_sharding) > 0
}

/// Fills `last_tile_dims` with the sharding type of each subgroup.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn op_sharding_last_tile_dims(
    op_sharding: *mut OpSharding,
    last_tile_dims: *mut i32,
) {
    unsafe { fill_list(op_sharding, last_tile_dims, |it| &it.last_tile_dims, "last_tile_dims") }
}

/// How many numbers `op_sharding_last_tile_dims` gives.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_last_tile_dims_size(op_sharding: *mut OpSharding) -> i32 {
    guard(|| Ok(OpSharding::get(op_sharding)?.last_tile_dims.len() as i32))
}

/// Whether `op_sharding_last_tile_dims` gives any.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn op_sharding_has_last_tile_dims(op_sharding: *mut OpSharding) -> bool {
    op_sharding_last_tile_dims_size(op_sharding) > 0
}
