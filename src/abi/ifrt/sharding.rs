//! Shardings that name their devices.

use std::ffi::c_char;

use super::memory::IfrtMemoryKind;
use crate::abi::boundary::{guard, guard_free};
use crate::abi::client::PjRtClient;
use crate::abi::convert::{self, count, fill, malloc_copy, slice};
use crate::abi::device::PjRtDevice;
use crate::abi::handle::{Handle, handle};
use crate::abi::sharding_hlo::HloSharding;
use crate::error::Result;
use crate::ifrt::Placement;

/// An `HloSharding`, the devices that its numbers stand for, and a kind of memory.
pub struct HeldIfrtSharding;
handle!(HeldIfrtSharding => Placement, "an IFRT sharding");

/// Binds a sharding's device numbers to places in `device_list`. Free the result with
/// `free_ifrt_sharding`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_sharding_from_xla_hlo_sharding(
    client: *mut PjRtClient,
    device_list: *const *mut PjRtDevice,
    num_devices: i32,
    memory_kind: *mut IfrtMemoryKind,
    xla_hlo_sharding: *mut HloSharding,
) -> *mut HeldIfrtSharding {
    guard(|| {
        let devices =
            unsafe { slice(device_list, count(num_devices, "num_devices")?, "device_list") }?;
        let devices = devices.iter().map(|&device| PjRtDevice::device_of(client, device));
        let placement = Placement::new(
            devices.collect::<Result<_>>()?,
            Option::clone(&*IfrtMemoryKind::get(memory_kind)?),
            HloSharding::get(xla_hlo_sharding)?,
        )?;
        Ok(HeldIfrtSharding::new(placement.into()))
    })
}

/// Frees an IFRT sharding.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn free_ifrt_sharding(sharding: *mut HeldIfrtSharding) {
    guard_free(|| HeldIfrtSharding::free(sharding))
}

/// Its `HloSharding`, which for a single device is replicated. Free that with `free_hlo_sharding`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_sharding_to_xla_hlo_sharding(
    sharding: *mut HeldIfrtSharding,
) -> *mut HloSharding {
    guard(|| Ok(HloSharding::new(HeldIfrtSharding::get(sharding)?.sharding.clone())))
}

/// Whether it was made for one device, and not from an `HloSharding`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_sharding_is_single_device_sharding(
    sharding: *mut HeldIfrtSharding,
) -> bool {
    guard(|| Ok(HeldIfrtSharding::get(sharding)?.is_single_device))
}

/// Whether each of its devices has the whole array.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_sharding_is_fully_replicated(
    sharding: *mut HeldIfrtSharding,
) -> bool {
    guard(|| Ok(HeldIfrtSharding::get(sharding)?.is_fully_replicated()))
}

/// Describes it. Free the text with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_sharding_to_string(sharding: *mut HeldIfrtSharding) -> *mut c_char {
    guard(|| malloc_copy(HeldIfrtSharding::get(sharding)?.to_string()))
}

/// The number of its devices, those of other processes included.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_sharding_devices_size(sharding: *mut HeldIfrtSharding) -> i32 {
    guard(|| Ok(HeldIfrtSharding::get(sharding)?.devices.len() as i32))
}

/// Fills `devices`, which has room for `ifrt_sharding_devices_size`. They belong to the client.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_sharding_to_device_list(
    sharding: *mut HeldIfrtSharding,
    devices: *mut *mut PjRtDevice,
) {
    guard(|| unsafe {
        fill(
            devices,
            HeldIfrtSharding::get(sharding)?.devices.iter().map(PjRtDevice::of),
            "devices",
        )
    })
}

/// Gives the start and the size of each device's part of an array, as `array_size_len` numbers for
/// each device in turn. Where a dimension does not divide evenly, the last parts are smaller.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_sharding_to_index_domains(
    sharding: *mut HeldIfrtSharding,
    array_size_list: *const i64,
    array_size_len: i32,
    index_domain_origins: *mut i64,
    index_domain_shapes: *mut i64,
) {
    guard(|| unsafe {
        let dims = convert::dims(count(array_size_len, "array_size_len")?, array_size_list)?;
        let domains = HeldIfrtSharding::get(sharding)?.index_domains(dims)?;
        let origins = domains.iter().flat_map(|domain| &domain.origin);
        fill(index_domain_origins, origins.copied(), "index_domain_origins")?;
        let shapes = domains.iter().flat_map(|domain| &domain.dims);
        fill(index_domain_shapes, shapes.copied(), "index_domain_shapes")
    })
}
