//! DLPack. Include dlpack.h for its structs.

use super::boundary::{guard, guard_free};
use super::buffer::PjRtBuffer;
use super::convert::output;
use super::device::PjRtDevice;
use super::handle::Handle;
use crate::error::{Context, Result};
use crate::runtime::buffer::dlpack::{Exported, Lent};
use crate::runtime::buffer::dlpack_sys::{DLManagedTensor, DLManagedTensorVersioned, VERSION};

/// Makes a buffer of a DLPack tensor, and takes the tensor over even if it fails. Its deleter is
/// called once, on any thread, when neither the buffer nor a program needs it.
///
/// The two share memory if the tensor is on `device`, dense, row-major and aligned to 64 bytes. Any
/// other tensor in the host's memory is copied. Programs never write to shared memory, even if it
/// is donated. `CopyToBuffer` does, unless the tensor is read-only: then the buffer moves to a copy.
/// Free the result with `PjRtBufferFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantBufferFromDLPackVersioned(
    tensor: *mut DLManagedTensorVersioned,
    device: *mut PjRtDevice,
) -> *mut PjRtBuffer {
    guard(|| unsafe { import(Lent::Versioned(output(tensor, "tensor")?), device) })
}

/// As `ReactantBufferFromDLPackVersioned`, for the struct of DLPack before 1.0.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantBufferFromDLPack(
    tensor: *mut DLManagedTensor,
    device: *mut PjRtDevice,
) -> *mut PjRtBuffer {
    guard(|| unsafe { import(Lent::Legacy(output(tensor, "tensor")?), device) })
}

/// Waits for the programs that use the buffer, and returns a DLPack tensor that shares its memory.
/// That stays valid until the tensor's deleter is called, even if the buffer is freed or donated.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantBufferToDLPackVersioned(
    buffer: *mut PjRtBuffer,
) -> *mut DLManagedTensorVersioned {
    unsafe extern "C-unwind" fn delete(managed: *mut DLManagedTensorVersioned) {
        unsafe { release(managed, (*managed).manager_ctx.cast()) }
    }
    guard(|| {
        let exported = export(buffer)?;
        Ok(Box::into_raw(Box::new(DLManagedTensorVersioned {
            version: VERSION,
            flags: 0,
            dl_tensor: exported.tensor,
            manager_ctx: Box::into_raw(exported).cast(),
            deleter: Some(delete),
        })))
    })
}

/// As `ReactantBufferToDLPackVersioned`, for the struct of DLPack before 1.0.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantBufferToDLPack(buffer: *mut PjRtBuffer) -> *mut DLManagedTensor {
    unsafe extern "C-unwind" fn delete(managed: *mut DLManagedTensor) {
        unsafe { release(managed, (*managed).manager_ctx.cast()) }
    }
    guard(|| {
        let exported = export(buffer)?;
        Ok(Box::into_raw(Box::new(DLManagedTensor {
            dl_tensor: exported.tensor,
            manager_ctx: Box::into_raw(exported).cast(),
            deleter: Some(delete),
        })))
    })
}

unsafe fn import(tensor: Lent, device: *mut PjRtDevice) -> Result<*mut PjRtBuffer> {
    let buffer = unsafe { tensor.import(&PjRtDevice::device(device)?) };
    buffer.context(|| "cannot import the DLPack tensor").map(PjRtBuffer::new)
}

fn export(buffer: *mut PjRtBuffer) -> Result<Box<Exported>> {
    let buffer = PjRtBuffer::get(buffer)?;
    buffer.export().context(|| format!("cannot export {} to DLPack", buffer.shape)).map(Box::new)
}

unsafe fn release<Managed>(managed: *mut Managed, exported: *mut Exported) {
    guard_free(|| unsafe { drop((Box::from_raw(managed), Box::from_raw(exported))) })
}
