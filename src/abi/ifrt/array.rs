//! Arrays that span devices.

use std::collections::BTreeSet;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use parking_lot::Mutex;

use super::sharding::HeldIfrtSharding;
use crate::abi::boundary::{guard, guard_free};
use crate::abi::buffer::PjRtBuffer;
use crate::abi::client::PjRtClient;
use crate::abi::convert::{self, count, intern, malloc_copy, output, slice, slice_mut, text};
use crate::abi::device::PjRtDevice;
use crate::abi::future::FutureType;
use crate::abi::handle::{Handle, handle};
use crate::error::{Context, Result};
use crate::ifrt::{Array, Placement, pending_shards};
use crate::runtime::Future;

/// An array that spans devices, and never changes. Free each with `ifrt_free_array`.
///
/// Where a function makes arrays from others, its `c_semantics` is IFRT's `ArrayCopySemantics`. With
/// 0 or 1 the inputs stay valid, whatever becomes of the results. With 2 they are donated. Where it
/// makes one from the host's data, it always copies that before it returns.
pub struct HeldIfrtArray;
handle!(HeldIfrtArray => Array, "an IFRT array");

fn give(array: Array) -> *mut HeldIfrtArray {
    HeldIfrtArray::new(array.into())
}

fn give_list(arrays: Vec<Array>) -> Result<*mut *mut HeldIfrtArray> {
    let handles = arrays.into_iter().flat_map(|array| (give(array) as usize).to_ne_bytes());
    Ok(malloc_copy(Vec::from_iter(handles))?.cast())
}

/// Retains a host's list of arrays. `each` is what messages call one.
pub(super) fn retain(
    handles: &[*mut HeldIfrtArray],
    each: &str,
    get: impl Fn(*mut HeldIfrtArray) -> Result<Arc<Array>>,
) -> Result<Vec<Arc<Array>>> {
    let get = |(index, &handle)| get(handle).context(|| format!("{each} {index}"));
    handles.iter().enumerate().map(get).collect()
}

fn donates(semantics: c_int) -> Result<bool> {
    if !(0..=2).contains(&semantics) {
        bail!(InvalidArgument, "c_semantics is {semantics}, and must be 0, 1 or 2");
    }
    Ok(semantics == 2)
}

fn placement_of(
    client: *mut PjRtClient,
    sharding: *mut HeldIfrtSharding,
) -> Result<Arc<Placement>> {
    let placement = HeldIfrtSharding::get(sharding)?;
    placement.require_client(&PjRtClient::get(client)?, "the sharding").map(|()| placement)
}

/// Cuts up `data`, a whole array of the `ReactantElementType` `dtype_kind`, and copies each part to
/// its device.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_client_make_array_from_host_buffer(
    client: *mut PjRtClient,
    data: *const c_void,
    dtype_kind: c_int,
    ndims: c_int,
    c_shape: *const i64,
    sharding: *mut HeldIfrtSharding,
    c_semantics: c_int,
) -> *mut HeldIfrtArray {
    let _ = c_semantics;
    guard(|| unsafe {
        let shape = convert::shape(dtype_kind as u64, count(ndims, "ndims")?, c_shape)?;
        let data = slice(data.cast(), shape.bytes(), "data")?;
        Array::from_host(shape, placement_of(client, sharding)?, data).map(give)
    })
}

/// Copies `data` to one device's memory of the kind `mem_kind`. NULL or "" stands for its default.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_client_make_single_shard_array_from_host_buffer(
    client: *mut PjRtClient,
    data: *const c_void,
    dtype_kind: c_int,
    ndims: c_int,
    c_shape: *const i64,
    c_semantics: c_int,
    device: *mut PjRtDevice,
    mem_kind: *const c_char,
) -> *mut HeldIfrtArray {
    let _ = c_semantics;
    guard(|| unsafe {
        let shape = convert::shape(dtype_kind as u64, count(ndims, "ndims")?, c_shape)?;
        let data = slice(data.cast(), shape.bytes(), "data")?;
        let device = PjRtDevice::device_of(client, device)?;
        let kind = text(mem_kind, "mem_kind").ok().filter(|kind| !kind.is_empty());
        let placement = Placement::single(device, kind.map(Arc::from))?;
        let name = |array| HeldIfrtArray::new(array) as usize;
        Ok(pending_shards::upload(shape, placement.into(), data, name)? as *mut _)
    })
}

/// Makes an array from its parts on the host. Each of `host_buffers` has `ndims` dimensions, and goes
/// to the places that `addressable_shard_indices` lists among the sharding's devices in this process.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_make_array_from_host_buffer_shards(
    client: *mut PjRtClient,
    host_buffers: *const *const c_void,
    num_buffers: c_int,
    host_buffer_shapes: *const *const i64,
    addressable_shard_indices: *const *const i64,
    addressable_shard_indices_sizes: *const i64,
    dtype_kind: c_int,
    ndims: c_int,
    final_buffer_shape: *const i64,
    sharding: *mut HeldIfrtSharding,
    c_host_buffer_semantics: i32,
) -> *mut HeldIfrtArray {
    let _ = c_host_buffer_semantics;
    guard(|| unsafe {
        let (buffers, rank) = (count(num_buffers, "num_buffers")?, count(ndims, "ndims")?);
        let data = slice(host_buffers, buffers, "host_buffers")?;
        let shapes = slice(host_buffer_shapes, buffers, "host_buffer_shapes")?;
        let places = slice(addressable_shard_indices, buffers, "addressable_shard_indices")?;
        let sizes =
            slice(addressable_shard_indices_sizes, buffers, "addressable_shard_indices_sizes")?;
        let piece = |index: usize| {
            let shape = convert::shape(dtype_kind as u64, rank, shapes[index])?;
            let data = slice(data[index].cast(), shape.bytes(), "a host buffer")?;
            let size = count(sizes[index], "a number of shard indices")?;
            Ok((shape, data, slice(places[index], size, "a list of shard indices")?))
        };
        let pieces = (0..buffers).map(piece).collect::<Result<Vec<_>>>()?;
        let dims = convert::dims(rank, final_buffer_shape)?.to_vec();
        Array::from_host_shards(&dims, placement_of(client, sharding)?, &pieces).map(give)
    })
}

/// Joins an array for each of the sharding's devices in this process, in their order. Each must have
/// the size of its index domain.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_client_assemble_array_from_single_shards(
    client: *mut PjRtClient,
    ndims: i32,
    c_shape: *const i64,
    sharding: *mut HeldIfrtSharding,
    narrays: i32,
    c_arrays: *const *mut HeldIfrtArray,
    c_semantics: i32,
) -> *mut HeldIfrtArray {
    guard(|| {
        let dims = unsafe { convert::dims(count(ndims, "ndims")?, c_shape) }?.to_vec();
        let handles = unsafe { slice(c_arrays, count(narrays, "narrays")?, "c_arrays") }?;
        let get = |handle: *mut HeldIfrtArray| {
            HeldIfrtArray::get(handle)
                .or_else(|error| pending_shards::find(handle as usize).ok_or(error))
        };
        let (arrays, placement) = (retain(handles, "shard", get)?, placement_of(client, sharding)?);
        pending_shards::forget();
        Array::assemble(&dims, placement, &arrays, donates(c_semantics)?).map(give)
    })
}

/// Gives `*narrays` arrays, one for each of its devices in this process. If
/// `c_single_device_shard_semantics` is not 0, it must have no others. Free the list with `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_array_disassemble_into_single_device_arrays(
    array: *mut HeldIfrtArray,
    c_semantics: i32,
    c_single_device_shard_semantics: i32,
    narrays: *mut i32,
) -> *mut *mut HeldIfrtArray {
    guard(|| {
        let (narrays, all) =
            (unsafe { output(narrays, "narrays") }?, c_single_device_shard_semantics != 0);
        *narrays = 0;
        let arrays = HeldIfrtArray::get(array)?.disassemble(all, donates(c_semantics)?)?;
        *narrays = arrays.len() as i32;
        give_list(arrays)
    })
}

/// Copies a buffer to an array on the same device.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_pjrt_array_create(
    client: *mut PjRtClient,
    buffer: *mut PjRtBuffer,
) -> *mut HeldIfrtArray {
    guard(|| {
        let (client, array) =
            (PjRtClient::get(client)?, Array::from_buffer(&*PjRtBuffer::get(buffer)?)?);
        array.placement.require_client(&client, "the buffer").map(|()| give(array))
    })
}

/// A copy, which stays valid when the array is donated. It takes no memory until then.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_copy_array(array: *mut HeldIfrtArray) -> *mut HeldIfrtArray {
    guard(|| HeldIfrtArray::get(array)?.copy().map(give))
}

/// Copies arrays to the devices and the memory of `dst_sharding`, cut as it says. Free the list with
/// `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_copy_arrays_to_device_with_sharding(
    client: *mut PjRtClient,
    arrays: *const *mut HeldIfrtArray,
    num_arrays: i32,
    dst_sharding: *mut HeldIfrtSharding,
    c_semantics: i32,
) -> *mut *mut HeldIfrtArray {
    guard(|| {
        let (placement, donate) = (HeldIfrtSharding::get(dst_sharding)?, donates(c_semantics)?);
        PjRtClient::get(client)?;
        let handles = unsafe { slice(arrays, count(num_arrays, "num_arrays")?, "arrays") }?;
        let arrays = retain(handles, "array", |handle| HeldIfrtArray::get(handle))?;
        give_list(Array::reshard_all(&arrays, &placement, donate)?)
    })
}

/// Waits for the array, and gathers all of it into `data`. Fails if the execution that computes it
/// did, or if a part is only in another process.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_array_copy_to_host_buffer(
    array: *mut HeldIfrtArray,
    data: *mut c_void,
) {
    guard(|| unsafe { read(array, data) }.map(drop))
}

/// As `ifrt_array_copy_to_host_buffer`, so the future has already ended. The array stays valid,
/// whatever `semantics` is.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_CopyArrayToHostBuffer(
    array: *mut HeldIfrtArray,
    data: *mut c_void,
    semantics: c_int,
) -> *mut FutureType {
    let _ = semantics;
    guard(|| {
        Ok(FutureType::interned(Future::done(unsafe { read(array, data) }?.placement.client())))
    })
}

unsafe fn read(array: *mut HeldIfrtArray, data: *mut c_void) -> Result<Arc<Array>> {
    let array = HeldIfrtArray::get(array)?;
    array.read(unsafe { slice_mut(data.cast(), array.shape.bytes(), "data") }?).map(|()| array)
}

/// Frees an array, donated or not.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_free_array(array: *mut HeldIfrtArray) {
    guard_free(|| HeldIfrtArray::free(array))
}

/// As `ifrt_free_array`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_array_dtor(array: *mut HeldIfrtArray) {
    ifrt_free_array(array)
}

/// The whole array's dimensions. The list is never freed.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_array_shape(array: *mut HeldIfrtArray) -> *const i64 {
    static SHAPES: Mutex<BTreeSet<&[i64]>> = Mutex::new(BTreeSet::new());
    guard(|| Ok(intern(&SHAPES, HeldIfrtArray::get(array)?.shape.dims())))
}

/// The number of the array's dimensions.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_array_ndims(array: *mut HeldIfrtArray) -> i64 {
    guard(|| Ok(HeldIfrtArray::get(array)?.shape.dims().len() as i64))
}

/// The array's `ReactantElementType`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_array_eltype(array: *mut HeldIfrtArray) -> c_int {
    guard(|| Ok(HeldIfrtArray::get(array)?.shape.element_type() as c_int))
}

/// The array's client: the handle that was returned when it was made.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_array_to_client(array: *mut HeldIfrtArray) -> *mut PjRtClient {
    guard(|| Ok(PjRtClient::of(HeldIfrtArray::get(array)?.placement.client())))
}

/// The array's sharding. Free it with `free_ifrt_sharding`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_array_to_sharding(
    array: *mut HeldIfrtArray,
) -> *mut HeldIfrtSharding {
    guard(|| Ok(HeldIfrtSharding::new(HeldIfrtArray::get(array)?.placement.clone())))
}
