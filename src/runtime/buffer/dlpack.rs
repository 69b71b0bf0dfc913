//! Sharing arrays with other libraries through DLPack.

use std::sync::Arc;

use parking_lot::Mutex;

use super::dlpack_sys::*;
use super::storage::{Owner, Pin, Storage};
use super::transfer::{check_placement, staging};
use crate::error::Result;
use crate::pjrt::slice;
use crate::pjrt::sys::*;
use crate::runtime::{Buffer, Device, Shape};

/// What XLA's kernels assume of an argument, on the CPU. On a GPU they assume less.
const ALIGNMENT: usize = 64;

/// Another library's tensor, which is given back when this is dropped.
pub enum Lent {
    Legacy(*mut DLManagedTensor),
    Versioned(*mut DLManagedTensorVersioned),
}

impl Lent {
    /// # Safety
    /// The pointer is to a live tensor, which nobody else will delete.
    pub unsafe fn import(self, device: &Device) -> Result<Arc<Buffer>> {
        // SAFETY: passed on to the caller. Every version keeps its number and its deleter in place.
        let (tensor, owner) = unsafe {
            match self {
                Self::Legacy(managed) => ((*managed).dl_tensor, Owner::Lender),
                Self::Versioned(managed) => match (*managed).version {
                    [1, _] if (*managed).flags & READ_ONLY != 0 => {
                        ((*managed).dl_tensor, Owner::ReadOnlyLender)
                    }
                    [1, _] => ((*managed).dl_tensor, Owner::Lender),
                    [major, minor] => bail!(
                        Unimplemented,
                        "it has DLPack version {major}.{minor}, and this library speaks major version 1"
                    ),
                },
            }
        };
        // SAFETY: the tensor stays as it is until `self` is dropped.
        let array = unsafe { Strided::of(&tensor) }?;
        let is_on_host = HOST_MEMORY.contains(&tensor.device_type);
        let is_in_place = match is_on_host {
            true => device.client.is_cpu,
            false => location(device) == Ok((tensor.device_type, tensor.device_id)),
        };
        if is_in_place
            && array.is_dense()
            && array.shape.bytes() > 0
            && array.start.addr().is_multiple_of(ALIGNMENT)
            && device.client.api().has::<PJRT_Client_CreateViewOfDeviceBuffer>()
        {
            return self.view(&array, device, owner);
        }
        if !is_on_host && array.shape.bytes() > 0 {
            bail!(
                InvalidArgument,
                "it is on the DLPack device ({}, {}). To go to {device} it must be in the host's \
                 memory, or on that device, dense, row-major and aligned to {ALIGNMENT} bytes",
                tensor.device_type,
                tensor.device_id
            );
        }
        // SAFETY: as above, and it is empty or in the host's memory.
        unsafe { array.upload(device) }
    }

    fn view(self, array: &Strided, device: &Device, owner: Owner) -> Result<Arc<Buffer>> {
        type Loan = Mutex<Option<Lent>>;
        unsafe extern "C" fn give_back(_: *mut u8, loan: Raw) {
            // SAFETY: the plugin calls this at most once, with the reference from below.
            drop(unsafe { Arc::from_raw(loan.cast::<Loan>()) }.lock().take());
        }
        let Strided { shape, start, .. } = array;
        check_placement(device, shape)?;
        let loan = Arc::new(Loan::new(Some(self)));
        let args = PJRT_Client_CreateViewOfDeviceBuffer {
            client: device.client.raw,
            device_buffer_ptr: *start,
            dims: shape.dims().as_ptr(),
            num_dims: shape.dims().len(),
            element_type: shape.element_type().pjrt(),
            device: device.raw,
            on_delete_callback: Some(give_back),
            on_delete_callback_arg: Arc::into_raw(loan.clone()).cast_mut().cast(),
            ..Default::default()
        };
        // SAFETY: the memory has the shape's size, and is lent until the plugin calls back.
        let made = unsafe { device.client.api().call(args) };
        // PJRT does not say whether a plugin that fails calls back.
        let raw = made.inspect_err(|_| drop(loan.lock().take()))?.buffer;
        let storage = Storage::owned_by(owner, device.clone(), raw, shape.bytes());
        Ok(Buffer::of(storage, shape.clone()))
    }
}

// SAFETY: DLPack lets a consumer call the deleter from any thread.
unsafe impl Send for Lent {}

impl Drop for Lent {
    fn drop(&mut self) {
        // SAFETY: the tensor was handed to us, and this is its one deletion.
        unsafe {
            match *self {
                Self::Legacy(managed) => (*managed).deleter.map(|delete| delete(managed)),
                Self::Versioned(managed) => (*managed).deleter.map(|delete| delete(managed)),
            };
        }
    }
}

/// A buffer's memory, which stays in place for as long as this lives.
pub struct Exported {
    pub tensor: DLTensor,
    _keeps: (Pin, Arc<Shape>, Vec<i64>),
}

impl Buffer {
    /// Waits until no program uses it.
    pub fn export(&self) -> Result<Exported> {
        let dtype = DLDataType::of(self.shape.element_type())?;
        let (device_type, device_id) = location(&self.device)?;
        let pin = Pin::new(self.idle_storage()?);
        let (shape, strides) = (self.shape.clone(), row_major_strides(&self.shape));
        let tensor = DLTensor {
            data: if shape.bytes() == 0 { std::ptr::null_mut() } else { pin.0.address()? },
            device_type,
            device_id,
            ndim: strides.len() as i32,
            dtype,
            shape: shape.dims().as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        };
        Ok(Exported { tensor, _keeps: (pin, shape, strides) })
    }
}

/// DLPack's type and number of a device.
fn location(device: &Device) -> Result<(i32, i32)> {
    match PLATFORMS.iter().find(|(platform, _)| *platform == device.client.platform) {
        Some(&(_, CPU)) => Ok((CPU, 0)),
        Some(&(_, device_type)) => Ok((device_type, device.local_id)),
        None => bail!(Unimplemented, "DLPack has no device type for {device}; copy it to the CPU"),
    }
}

fn row_major_strides(shape: &Shape) -> Vec<i64> {
    let mut strides = vec![1; shape.dims().len()];
    for axis in (1..strides.len()).rev() {
        strides[axis - 1] = strides[axis] * shape.dims()[axis].max(1);
    }
    strides
}

/// An array in any layout.
struct Strided {
    shape: Arc<Shape>,
    start: *mut u8,
    /// The size, and the stride in bytes, of each dimension that has several elements.
    axes: Vec<(usize, isize)>,
}

impl Strided {
    /// `tensor` has as many dimensions and strides as it says.
    unsafe fn of(tensor: &DLTensor) -> Result<Self> {
        let rank = tensor.ndim as usize;
        if rank > Shape::MAX_RANK {
            bail!(
                InvalidArgument,
                "it has {} dimensions, and the limit is {}",
                tensor.ndim,
                Shape::MAX_RANK
            );
        }
        // SAFETY: passed on to the caller.
        let (dims, strides) = unsafe { (slice(tensor.shape, rank), slice(tensor.strides, rank)) };
        let shape = Arc::new(Shape::new(tensor.dtype.element_type()?, dims)?);
        if dims.len() < rank || (tensor.data.is_null() && shape.bytes() > 0) {
            bail!(InvalidArgument, "its shape or its data is NULL");
        }
        let strides = if strides.is_empty() { &row_major_strides(&shape) } else { strides };
        let element = shape.element_type().bytes() as isize;
        let axes = dims.iter().zip(strides).filter(|&(&size, _)| size > 1);
        let axes = axes.map(|(&size, &step)| (size as usize, element.wrapping_mul(step as isize)));
        let start = tensor.data.wrapping_add(tensor.byte_offset as usize);
        Ok(Self { axes: axes.collect(), shape, start })
    }

    /// The outer axes, and the size of the blocks within them that are row-major already.
    fn blocks(&self) -> (&[(usize, isize)], usize) {
        let (mut outer, mut block) = (&self.axes[..], self.shape.element_type().bytes());
        while let [rest @ .., (size, stride)] = outer
            && *stride == block as isize
        {
            (outer, block) = (rest, block * size);
        }
        (outer, block)
    }

    fn is_dense(&self) -> bool {
        self.blocks().0.is_empty()
    }

    /// Its elements are readable.
    unsafe fn upload(&self, device: &Device) -> Result<Arc<Buffer>> {
        if self.is_dense() || self.shape.bytes() == 0 {
            // SAFETY: passed on to the caller.
            let data = unsafe { slice(self.start, self.shape.bytes()) };
            return Buffer::from_host(device, self.shape.clone(), data);
        }
        let mut data = staging(&self.shape)?;
        // SAFETY: as above.
        unsafe { gather(self.start, self.blocks().0, &mut data) };
        Buffer::from_host(device, self.shape.clone(), &data)
    }
}

/// Fills `to` with the blocks that `axes` reach from `start`, which are readable.
unsafe fn gather(start: *const u8, axes: &[(usize, isize)], to: &mut [u8]) {
    let Some((&(size, stride), inner)) = axes.split_first() else {
        // SAFETY: passed on to the caller.
        return to.copy_from_slice(unsafe { slice(start, to.len()) });
    };
    for (index, part) in to.chunks_exact_mut(to.len() / size).enumerate() {
        // SAFETY: as above.
        unsafe { gather(start.wrapping_offset(stride.wrapping_mul(index as isize)), inner, part) };
    }
}
