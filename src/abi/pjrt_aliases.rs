//! The `pjrt_*` family: other names for calls on clients and buffers. The handles are the same.

use std::ffi::{c_char, c_int, c_void};

use super::boundary::guard;
use super::buffer::*;
use super::client::*;
use super::device::PjRtDevice;
use super::handle::Handle;

pub type HeldPjRtClient = PjRtClient;
pub type HeldPjRtBuffer = PjRtBuffer;

/// As `FreeClient`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_client_dtor(client: *mut HeldPjRtClient) {
    FreeClient(client)
}

/// As `ClientNumDevices`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_client_num_devices(client: *mut HeldPjRtClient) -> c_int {
    ClientNumDevices(client)
}

/// As `ClientNumAddressableDevices`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_client_num_addressable_devices(client: *mut HeldPjRtClient) -> c_int {
    ClientNumAddressableDevices(client)
}

/// As `ClientProcessIndex`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_client_pid(client: *mut HeldPjRtClient) -> c_int {
    ClientProcessIndex(client)
}

/// As `ClientGetDevice`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_client_get_device(
    client: *mut HeldPjRtClient,
    device_id: c_int,
) -> *mut PjRtDevice {
    ClientGetDevice(client, device_id)
}

/// As `ClientGetAddressableDevice`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_client_get_addressable_device(
    client: *mut HeldPjRtClient,
    device_id: c_int,
) -> *mut PjRtDevice {
    ClientGetAddressableDevice(client, device_id)
}

/// As `ClientGetPlatformName`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_client_platform_name(client: *mut HeldPjRtClient) -> *mut c_char {
    ClientGetPlatformName(client)
}

/// As `ArrayFromHostBuffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn pjrt_buffer_from_host(
    client: *mut HeldPjRtClient,
    data: *const c_void,
    ptype: u64,
    dim: usize,
    cshape: *const i64,
    device: *mut PjRtDevice,
) -> *mut HeldPjRtBuffer {
    unsafe { ArrayFromHostBuffer(client, data, ptype, dim, cshape, device) }
}

/// As `PjRtBufferFree`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_buffer_dtor(buffer: *mut HeldPjRtBuffer) {
    PjRtBufferFree(buffer)
}

/// As `UnsafeBufferPointer`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_buffer_unsafe_buffer_pointer(
    buffer: *mut HeldPjRtBuffer,
) -> *mut c_void {
    UnsafeBufferPointer(buffer)
}

/// As `BufferOnCPU`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_buffer_is_on_cpu(buffer: *mut HeldPjRtBuffer) -> bool {
    BufferOnCPU(buffer) != 0
}

/// As `CopyBufferToDevice`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_buffer_copy_to_device(
    buffer: *mut HeldPjRtBuffer,
    dst_device: *mut PjRtDevice,
) -> *mut HeldPjRtBuffer {
    CopyBufferToDevice(buffer, dst_device)
}

/// As `BufferToHost`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn pjrt_buffer_to_host(
    buffer: *mut HeldPjRtBuffer,
    data: *mut c_void,
) {
    unsafe { BufferToHost(buffer, data) }
}

/// Waits for the buffer, and prints its shape and elements to stdout.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_buffer_print(buffer: *mut HeldPjRtBuffer) {
    guard(|| {
        Ok(std::io::Write::write_all(
            &mut std::io::stdout(),
            PjRtBuffer::get(buffer)?.to_text()?.as_bytes(),
        )?)
    })
}

/// As `BufferToDevice`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_buffer_get_device(buffer: *mut HeldPjRtBuffer) -> *mut PjRtDevice {
    BufferToDevice(buffer)
}

/// A new handle to the buffer's client. Free it with `pjrt_client_dtor`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pjrt_buffer_get_client(
    buffer: *mut HeldPjRtBuffer,
) -> *mut HeldPjRtClient {
    guard(|| Ok(PjRtClient::new(PjRtBuffer::get(buffer)?.device.client.clone())))
}
