//! Moving arrays between the host and devices. No two buffers ever share memory.

use std::sync::Arc;

use super::storage::{Pin, Storage};
use crate::error::{Context, Result};
use crate::host;
use crate::host::copy::copy;
use crate::host::{callback, collector, wait};
use crate::pjrt::slice;
use crate::pjrt::sys::*;
use crate::runtime::execute::in_flight;
use crate::runtime::{Buffer, Device, Future, Shape};

/// Below this, the plugin's own copy is quicker than asking it for an address.
const DIRECT_UPLOAD: usize = 1 << 20;

impl Buffer {
    pub fn from_host(device: &Device, shape: Arc<Shape>, data: &[u8]) -> Result<Arc<Self>> {
        collector::with_room(|| Self::from_host_without_collecting(device, shape.clone(), data))
    }

    /// For hosts that have let go of arrays which they still mean to use.
    pub fn from_host_without_collecting(
        device: &Device,
        shape: Arc<Shape>,
        data: &[u8],
    ) -> Result<Arc<Self>> {
        assert_eq!(data.len(), shape.bytes());
        let _span = crate::span!("upload", bytes = data.len(), device = device);
        if data.len() >= DIRECT_UPLOAD && is_plain_memory(device, &shape) {
            let buffer = Self::allocate(device, shape)?;
            // SAFETY: the buffer is new, and nobody else has it.
            copy(data, unsafe { &mut *buffer.memory(&*buffer.storage()?)? });
            return Ok(buffer);
        }
        check_placement(device, &shape)?;
        let api = device.client.api();
        let args = PJRT_Client_BufferFromHostBuffer {
            client: device.client.raw,
            data: data.as_ptr(),
            r#type: shape.element_type().pjrt(),
            dims: shape.dims().as_ptr(),
            num_dims: shape.dims().len(),
            host_buffer_semantics: IMMUTABLE_ONLY_DURING_CALL,
            device: device.raw,
            ..Default::default()
        };
        // SAFETY: `data` has the shape's size, and the plugin is done with it when it returns.
        let made =
            unsafe { api.call(args) }.context(|| format!("cannot upload {shape} to {device}"))?;
        drop(Future::new(api, made.done_with_host_buffer));
        Ok(Self::new(device, shape, made.buffer, None))
    }

    pub fn uninitialized(device: &Device, shape: Arc<Shape>) -> Result<Arc<Self>> {
        collector::with_room(|| Self::allocate(device, shape.clone()))
    }

    fn allocate(device: &Device, shape: Arc<Shape>) -> Result<Arc<Self>> {
        let api = device.client.api();
        if shape.bytes() == 0 || !api.has::<PJRT_Client_CreateUninitializedBuffer>() {
            return Self::from_host_without_collecting(device, shape.clone(), &staging(&shape)?);
        }
        check_placement(device, &shape)?;
        let args = PJRT_Client_CreateUninitializedBuffer {
            client: device.client.raw,
            shape_dims: shape.dims().as_ptr(),
            shape_num_dims: shape.dims().len(),
            shape_element_type: shape.element_type().pjrt(),
            device: device.raw,
            ..Default::default()
        };
        // SAFETY: the client and its device are live.
        let made =
            unsafe { api.call(args) }.context(|| format!("cannot allocate {shape} on {device}"))?;
        Ok(Self::new(device, shape, made.buffer, None))
    }

    /// Copies bytes out of its row-major form, from `offset` on.
    #[inline]
    pub fn read(&self, offset: usize, to: &mut [u8]) -> Result<()> {
        let range = self.range(offset, to.len())?;
        let storage = self.ready_storage()?;
        let _span = crate::span!("download", bytes = to.len(), device = self.device);
        if to.is_empty() {
            Ok(())
        } else if is_plain_memory(&self.device, &self.shape) {
            // SAFETY: programs only read a ready buffer, and `storage` keeps it from being donated.
            copy(&unsafe { &*self.memory(&storage)? }[range], to);
            Ok(())
        } else if to.len() == self.shape.bytes() {
            self.download(&storage, to)
        } else if self.shape.element_type().is_whole_bytes() && self.device.client.is_row_major() {
            self.download_part(&storage, offset, to)
        } else {
            to.copy_from_slice(&self.to_vec()?[range]);
            Ok(())
        }
    }

    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut data = staging(&self.shape)?;
        self.read(0, &mut data)?;
        Ok(data)
    }

    /// Overwrites bytes of its row-major form, once no running program uses it.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        let range = self.range(offset, from.len())?;
        let _span = crate::span!("write", bytes = from.len(), device = self.device);
        let pin = Pin::new(self.writable_storage()?);
        if from.is_empty() {
            return Ok(());
        }
        let gpu = self.device.gpu().filter(|_| self.shape.element_type().is_whole_bytes());
        if gpu.is_none() && !is_plain_memory(&self.device, &self.shape) {
            // PJRT cannot write in place. Running programs keep the old memory.
            let mut data = if from.len() == self.shape.bytes() {
                staging(&self.shape)?
            } else {
                self.to_vec()?
            };
            data[range].copy_from_slice(from);
            let new = Self::from_host(&self.device, self.shape.clone(), &data)?.storage()?;
            if let Some(storage) = &mut *self.storage.lock() {
                *storage = new;
            }
            return Ok(());
        }
        if pin.is_in_use() {
            callback::refuse("write to a buffer that is in use")?;
            wait::poll(|| !pin.is_in_use())?;
        }
        if let Some(gpu) = gpu {
            let start = self.address()?.wrapping_add(offset);
            // SAFETY: the range is within the buffer, and nothing that was using it still does.
            return host::blocking(|| unsafe { gpu.write(start, from) });
        }
        in_flight::wait_for_readers(&pin.0)?;
        // SAFETY: nothing that was using the memory still does.
        copy(from, &mut unsafe { &mut *self.memory(&pin.0)? }[range]);
        Ok(())
    }

    /// A new buffer with the same contents, on a device of any client.
    pub fn copy_to(&self, device: &Device) -> Result<Arc<Self>> {
        let storage = self.ready_storage()?;
        let _span = crate::span!("copy", bytes = self.shape.bytes(), device = device);
        let client = &self.device.client;
        if is_plain_memory(&self.device, &self.shape) {
            // SAFETY: as in `read`.
            return Self::from_host(device, self.shape.clone(), unsafe {
                &*self.memory(&storage)?
            });
        }
        let (is_cuda, is_same) = (client.platform == "cuda", *device == self.device);
        if !client.is_cpu && Arc::ptr_eq(client, &device.client) && (is_cuda || !is_same) {
            let args = PJRT_Buffer_CopyToDevice {
                buffer: storage.raw,
                dst_device: device.raw,
                ..Default::default()
            };
            // SAFETY: the buffer and the device are live, and of one client.
            match collector::with_room(|| unsafe { client.api().call(args) }) {
                // Older plugins refuse to copy within a device.
                Err(_) if is_same => {}
                made => {
                    let copy = Self::new(device, self.shape.clone(), made?.dst_buffer, None);
                    // A write in place must not overtake the copy, so wait until it is made.
                    return if is_cuda { copy.address().map(|_| copy) } else { Ok(copy) };
                }
            }
        }
        Self::from_host(device, self.shape.clone(), &self.to_vec()?)
    }

    /// Waits for a result of dynamic size, and copies it to a plain buffer of that size. The
    /// plugin's own has room for the bounds, and no program of ours could take it.
    pub(crate) fn unpadded(&self) -> Result<Arc<Self>> {
        let (storage, api) = (self.ready_storage()?, self.device.client.api());
        let args = PJRT_Buffer_UnpaddedDimensions { buffer: storage.raw, ..Default::default() };
        // SAFETY: the buffer is live, and owns the list.
        let dims = host::blocking(|| unsafe {
            api.call(args).map(|found| slice(found.unpadded_dims, found.num_dims).to_vec())
        })?;
        let shape = Arc::new(Shape::new(self.shape.element_type(), &dims)?);
        let mut data = staging(&shape)?;
        if !data.is_empty() {
            self.download(&storage, &mut data)?;
        }
        Self::from_host(&self.device, shape, &data)
    }

    #[inline]
    pub(crate) fn range(&self, offset: usize, size: usize) -> Result<std::ops::Range<usize>> {
        match offset.checked_add(size) {
            Some(end) if end <= self.shape.bytes() => Ok(offset..end),
            _ => bail!(
                OutOfRange,
                "offset {offset} and size {size} reach past the {} bytes of the {} buffer",
                self.shape.bytes(),
                self.shape
            ),
        }
    }

    /// The bytes of a buffer in plain memory.
    #[inline]
    fn memory(&self, storage: &Storage) -> Result<*mut [u8]> {
        let start =
            if self.shape.bytes() == 0 { std::ptr::dangling_mut() } else { storage.address()? };
        Ok(std::ptr::slice_from_raw_parts_mut(start, self.shape.bytes()))
    }

    fn download(&self, storage: &Storage, to: &mut [u8]) -> Result<()> {
        callback::refuse("download this buffer")?;
        let order = self.shape.row_major();
        let tiled = PJRT_Buffer_MemoryLayout_Tiled {
            struct_size: size_of::<PJRT_Buffer_MemoryLayout_Tiled>(),
            minor_to_major: order.as_ptr(),
            minor_to_major_size: order.len(),
            ..Default::default()
        };
        let struct_size = size_of::<PJRT_Buffer_MemoryLayout>();
        let layout = PJRT_Buffer_MemoryLayout {
            struct_size,
            tiled,
            r#type: LAYOUT_TILED,
            ..Default::default()
        };
        let args = PJRT_Buffer_ToHostBuffer {
            src: storage.raw,
            host_layout: &layout,
            dst: to.as_mut_ptr(),
            dst_size: to.len(),
            ..Default::default()
        };
        let api = self.device.client.api();
        // SAFETY: `to` outlives the transfer, which `finish` awaits.
        Future::new(api, host::blocking(|| unsafe { api.call(args) })?.event).finish()
    }

    fn download_part(&self, storage: &Storage, offset: usize, to: &mut [u8]) -> Result<()> {
        callback::refuse("download this buffer")?;
        let args = PJRT_Buffer_CopyRawToHost {
            buffer: storage.raw,
            dst: to.as_mut_ptr(),
            offset: offset as i64,
            transfer_size: to.len() as i64,
            ..Default::default()
        };
        let api = self.device.client.api();
        // SAFETY: the range is within the buffer, and `to` outlives the transfer.
        Future::new(api, host::blocking(|| unsafe { api.call(args) })?.event).finish()
    }
}

/// Whether we can copy such an array's bytes ourselves.
#[inline]
fn is_plain_memory(device: &Device, shape: &Shape) -> bool {
    let api = device.client.api();
    device.client.is_cpu
        && shape.element_type().is_whole_bytes()
        && api.has::<PJRT_Buffer_UnsafePointer>()
        && api.has::<PJRT_Client_CreateUninitializedBuffer>()
}

#[inline]
pub(crate) fn check_placement(device: &Device, shape: &Shape) -> Result<()> {
    let (element_type, (_, version)) = (shape.element_type(), device.client.api().version());
    if version < element_type.since_pjrt() {
        bail!(
            Unimplemented,
            "{} has no type {element_type}: its PJRT is 0.{version}",
            device.client.plugin
        );
    }
    if !device.is_addressable {
        bail!(InvalidArgument, "the device {device} belongs to another process");
    }
    Ok(())
}

/// Zeroed host memory for an array. Running out is an error and not an abort.
pub(crate) fn staging(shape: &Shape) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    if data.try_reserve_exact(shape.bytes()).is_err() {
        bail!(ResourceExhausted, "the host is out of memory for a copy of {shape}");
    }
    data.resize(shape.bytes(), 0);
    Ok(data)
}
