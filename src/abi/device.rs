//! Devices.

use std::ffi::c_char;
use std::sync::{Arc, Weak};

use super::boundary::guard;
use super::client::{Handles, PjRtClient};
use super::convert::{malloc_copy, output};
use super::handle::{Handle, handle};
use crate::error::Result;
use crate::runtime::{Client, Device, MemoryStats};

/// A device. It belongs to its client, has one handle for life, and is never freed by the host.
pub struct PjRtDevice;
handle!(PjRtDevice => DeviceOf, "a device");

/// Names a device without keeping its client alive.
pub struct DeviceOf(Weak<Client>, usize);

impl DeviceOf {
    pub fn new(device: &Device) -> Arc<Self> {
        Arc::new(Self(Arc::downgrade(&device.client), device.index()))
    }
}

impl PjRtDevice {
    pub fn of(device: &Device) -> *mut Self {
        Handles::of(&device.client).devices[device.index()] as *mut Self
    }

    #[inline]
    pub fn device(handle: *const Self) -> Result<Device> {
        let DeviceOf(client, index) = &*Self::get(handle)?;
        let client = client
            .upgrade()
            .ok_or_else(|| error!(InvalidArgument, "the device's client has been freed"))?;
        Ok(Device::new(client, *index))
    }

    /// The device, which must be one of `client`'s.
    #[inline]
    pub fn device_of(client: *const PjRtClient, handle: *const Self) -> Result<Device> {
        let (client, device) = (PjRtClient::get(client)?, Self::device(handle)?);
        if !Arc::ptr_eq(&client, &device.client) {
            bail!(InvalidArgument, "the device {device} belongs to another client");
        }
        Ok(device)
    }
}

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
