//! Buffers.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use super::boundary::{guard, guard_free};
use super::client::PjRtClient;
use super::convert;
use super::convert::{slice, slice_mut};
use super::device::PjRtDevice;
use super::handle::{Handle, handle};
use crate::error::Result;
use crate::runtime::Buffer;

/// An array on a device.
pub struct PjRtBuffer;
handle!(PjRtBuffer => Buffer, "a buffer");

/// Copies `data`, an array of the element type `ptype` and the `dim` dimensions `cshape`, to a device.
/// The caller may reuse `data` at once. Free the result with `PjRtBufferFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ArrayFromHostBuffer(
    client: *mut PjRtClient,
    data: *const c_void,
    ptype: u64,
    dim: usize,
    cshape: *const i64,
    device: *mut PjRtDevice,
) -> *mut PjRtBuffer {
    guard(|| unsafe {
        let (device, shape) =
            (PjRtDevice::device_of(client, device)?, convert::shape(ptype, dim, cshape)?);
        let data = slice(data.cast(), shape.bytes(), "data")?;
        Buffer::from_host(&device, shape, data).map(PjRtBuffer::new)
    })
}

/// Makes a buffer whose contents are arbitrary. Free it with `PjRtBufferFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn UninitPJRTBuffer(
    client: *mut PjRtClient,
    device: *mut PjRtDevice,
    ptype: u64,
    shapeLen: u64,
    shape: *const u64,
) -> *mut PjRtBuffer {
    guard(|| {
        let shape = unsafe { convert::shape(ptype, shapeLen as usize, shape.cast()) }?;
        Buffer::uninitialized(&PjRtDevice::device_of(client, device)?, shape).map(PjRtBuffer::new)
    })
}

/// Copies a buffer to a device of any client, or to its own. Free the copy with `PjRtBufferFree`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn CopyBufferToDevice(
    buffer: *mut PjRtBuffer,
    dst_device: *mut PjRtDevice,
) -> *mut PjRtBuffer {
    guard(|| {
        PjRtBuffer::get(buffer)?.copy_to(&PjRtDevice::device(dst_device)?).map(PjRtBuffer::new)
    })
}

/// Frees a buffer, donated or not. Running programs keep its memory for as long as they need it.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PjRtBufferFree(buffer: *mut PjRtBuffer) {
    guard_free(|| PjRtBuffer::free(buffer))
}

/// Waits for the buffer and copies all of it to `data`. Fails if the execution that computes it did.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn BufferToHost(buffer: *mut PjRtBuffer, data: *mut c_void) {
    guard(|| {
        let buffer = PjRtBuffer::get(buffer)?;
        buffer.read(0, unsafe { slice_mut(data.cast(), buffer.shape.bytes(), "data") }?)
    })
}

/// As `BufferToHost`, for the `size` bytes from `offset` on. `bufferP` is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn CopyFromBuffer(
    client: *mut PjRtClient,
    buffer: *mut PjRtBuffer,
    data: *mut c_void,
    offset: usize,
    size: usize,
    bufferP: *mut *mut PjRtBuffer,
) {
    let _ = bufferP;
    guard(|| {
        buffer_of(client, buffer)?.read(offset, unsafe { slice_mut(data.cast(), size, "data") }?)
    })
}

/// Overwrites `size` bytes of the buffer from `offset` on. Programs that were launched earlier see
/// the old contents. The handle stays the same, so `bufferP` is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn CopyToBuffer(
    client: *mut PjRtClient,
    buffer: *mut PjRtBuffer,
    data: *const c_void,
    offset: usize,
    size: usize,
    bufferP: *mut *mut PjRtBuffer,
) {
    let _ = bufferP;
    guard(|| buffer_of(client, buffer)?.write(offset, unsafe { slice(data.cast(), size, "data") }?))
}

fn buffer_of(client: *mut PjRtClient, buffer: *mut PjRtBuffer) -> Result<Arc<Buffer>> {
    let buffer = PjRtBuffer::get(buffer)?;
    if client != PjRtClient::of(&buffer.device.client)
        && !Arc::ptr_eq(&PjRtClient::get(client)?, &buffer.device.client)
    {
        bail!(InvalidArgument, "the buffer belongs to another client");
    }
    Ok(buffer)
}

/// Waits for the programs that use the buffer, and returns its address in the device's memory. That
/// is valid until the buffer is freed or donated. The host may write there while no program uses it.
/// Elements of under 8 bits are packed.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn UnsafeBufferPointer(buffer: *mut PjRtBuffer) -> *mut c_void {
    guard(|| Ok(PjRtBuffer::get(buffer)?.address()?.cast()))
}

/// The buffer's dimensions, borrowed until it is freed.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn BufferShape(buffer: *mut PjRtBuffer) -> *const i64 {
    guard(|| Ok(PjRtBuffer::get(buffer)?.shape.dims().as_ptr()))
}

/// The number of the buffer's dimensions.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn BufferNDimensions(buffer: *mut PjRtBuffer) -> i64 {
    guard(|| Ok(PjRtBuffer::get(buffer)?.shape.dims().len() as i64))
}

/// The buffer's `ReactantElementType`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn BufferPrimitiveType(buffer: *mut PjRtBuffer) -> c_int {
    guard(|| Ok(PjRtBuffer::get(buffer)?.shape.element_type() as c_int))
}

/// Whether the buffer is in the host's memory.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn BufferOnCPU(buffer: *mut PjRtBuffer) -> u8 {
    guard(|| Ok(PjRtBuffer::get(buffer)?.device.client.is_cpu.into()))
}

/// The buffer's device. It belongs to the client.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn BufferToDevice(buffer: *mut PjRtBuffer) -> *mut PjRtDevice {
    guard(|| Ok(PjRtDevice::of(&PjRtBuffer::get(buffer)?.device)))
}

/// The buffer's client: the handle that was returned when it was made.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn BufferToClient(buffer: *mut PjRtBuffer) -> *mut PjRtClient {
    guard(|| Ok(PjRtClient::of(&PjRtBuffer::get(buffer)?.device.client)))
}
