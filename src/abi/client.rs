//! Clients.

use std::ffi::{c_char, c_int};

use super::boundary::{guard, guard_free};
pub use super::client_handles::PjRtClient;
use super::client_handles::PjRtDevice;
use super::convert::{fill, malloc_copy};
use super::handle::Handle;
use crate::runtime::Client;

/// Frees a client. Its buffers, executables and futures stay valid, and so do its devices until the
/// last buffer and executable are freed.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn FreeClient(client: *mut PjRtClient) {
    guard_free(|| {
        Client::release_finished_work();
        PjRtClient::free(client);
    })
}

/// The number of devices, those of other processes included.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ClientNumDevices(client: *mut PjRtClient) -> c_int {
    guard(|| Ok(PjRtClient::get(client)?.devices().count() as c_int))
}

/// The number of devices that this process can use.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ClientNumAddressableDevices(client: *mut PjRtClient) -> c_int {
    guard(|| Ok(PjRtClient::get(client)?.addressable_devices().count() as c_int))
}

/// This process's place among those that share the devices.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ClientProcessIndex(client: *mut PjRtClient) -> c_int {
    guard(|| Ok(PjRtClient::get(client)?.process_index))
}

/// The device with this global id. It belongs to the client.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ClientGetDevice(
    client: *mut PjRtClient,
    device_id: c_int,
) -> *mut PjRtDevice {
    guard(|| Ok(PjRtDevice::of(&PjRtClient::get(client)?.device(device_id)?)))
}

/// The device of this process with this local id. It belongs to the client.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ClientGetAddressableDevice(
    client: *mut PjRtClient,
    device_id: c_int,
) -> *mut PjRtDevice {
    guard(|| Ok(PjRtDevice::of(&PjRtClient::get(client)?.addressable_device(device_id)?)))
}

/// The platform's name, such as "cpu" or "cuda". Free it with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ClientGetPlatformName(client: *mut PjRtClient) -> *mut c_char {
    guard(|| malloc_copy(&PjRtClient::get(client)?.platform))
}

/// Fills `out_devices`, which has room for `ClientNumDevices`. They belong to the client.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ClientGetDevices(
    client: *mut PjRtClient,
    out_devices: *mut *mut PjRtDevice,
) {
    guard(|| {
        let client = PjRtClient::get(client)?;
        unsafe {
            fill(out_devices, client.devices().map(|device| PjRtDevice::of(&device)), "out_devices")
        }
    })
}

/// Fills `out_devices`, which has room for `ClientNumAddressableDevices`. They belong to the client.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ClientGetAddressableDevices(
    client: *mut PjRtClient,
    out_devices: *mut *mut PjRtDevice,
) {
    guard(|| {
        let client = PjRtClient::get(client)?;
        unsafe {
            fill(
                out_devices,
                client.addressable_devices().map(|device| PjRtDevice::of(&device)),
                "out_devices",
            )
        }
    })
}
