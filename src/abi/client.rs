//! Clients.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use super::boundary::{guard, guard_free};
use super::convert::{fill, malloc_copy};
use super::device::{DeviceOf, PjRtDevice};
use super::handle::{Handle, handle};
use crate::runtime::Client;

/// A connection to one platform's devices.
pub struct PjRtClient;
handle!(PjRtClient => Client, "a client");

/// The one handle of a client, and of each of its devices. Hosts compare them.
pub struct Handles {
    client: usize,
    pub devices: Vec<usize>,
}

impl Handles {
    /// The first call makes them, and the host must then free the client.
    pub fn of(client: &Arc<Client>) -> &Self {
        let handles = client.handles.get_or_init(|| {
            let devices =
                client.devices().map(|device| PjRtDevice::new(DeviceOf::new(&device)) as usize);
            Box::new(Self {
                client: PjRtClient::new(client.clone()) as usize,
                devices: devices.collect(),
            })
        });
        handles.downcast_ref().expect("nothing else is stored there")
    }
}

impl Drop for Handles {
    fn drop(&mut self) {
        self.devices.iter().for_each(|&device| PjRtDevice::free(device as *const _));
    }
}

impl PjRtClient {
    /// Gives a new client to the host.
    pub fn open(client: Arc<Client>) -> *mut Self {
        Self::of(&client)
    }

    pub fn of(client: &Arc<Client>) -> *mut Self {
        Handles::of(client).client as *mut Self
    }
}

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
