//! Devices.

use std::ffi::c_char;

use super::boundary::guard;
use super::client_handles::PjRtClient;
pub use super::client_handles::PjRtDevice;
use super::convert::{malloc_copy, output};
use crate::runtime::MemoryStats;

/// The device's client: the handle that was returned when it was made.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn DeviceToClient(device: *mut PjRtDevice) -> *mut PjRtClient {
    guard(|| Ok(PjRtClient::of(&PjRtDevice::device(device)?.client)))
}

/// The device's model. Free it with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn DeviceGetKind(device: *mut PjRtDevice) -> *mut c_char {
    guard(|| malloc_copy(&PjRtDevice::device(device)?.kind))
}

/// The id that `ClientGetAddressableDevice` takes.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PjRtDeviceGetLocalDeviceId(device: *mut PjRtDevice) -> i64 {
    guard(|| Ok(PjRtDevice::device(device)?.local_id.into()))
}

/// The id that `ClientGetDevice` takes.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PjRtDeviceGetGlobalDeviceId(device: *mut PjRtDevice) -> i64 {
    guard(|| Ok(PjRtDevice::device(device)?.id.into()))
}

/// The hardware's own number, such as a CUDA ordinal. PJRT makes it the local id.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PjRtDeviceGetLocalHardwareId(device: *mut PjRtDevice) -> i64 {
    PjRtDeviceGetLocalDeviceId(device)
}

/// Whether this process can use the device.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_device_is_addressable(device: *mut PjRtDevice) -> bool {
    guard(|| Ok(PjRtDevice::device(device)?.is_addressable))
}

/// Fills `jlstats`. On the CPU it counts the device's buffers, and the pool's figures are the whole
/// process's.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PjRtDeviceGetAllocatorStats(
    device: *mut PjRtDevice,
    jlstats: *mut MemoryStats,
) {
    guard(|| {
        *unsafe { output(jlstats, "jlstats") }? = PjRtDevice::device(device)?.memory_stats()?;
        Ok(())
    })
}
