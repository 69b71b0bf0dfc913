//! Buffers, and what can be asked of one.

use std::sync::OnceLock;

use super::serve;
use crate::binary::cpp::Unique;
use crate::binary::{symbols, xla};
use crate::error::Result;
use reactant_pjrt::sys::*;

/// The lists that PJRT lends to the caller live as long as the buffer.
pub struct Buffer {
    raw: Unique,
    unpadded_dims: OnceLock<Box<[i64]>>,
    dynamic_dims: OnceLock<Box<[usize]>>,
}

impl Buffer {
    #[inline]
    pub fn handle(raw: Unique) -> Raw {
        let buffer = Self { raw, unpadded_dims: OnceLock::new(), dynamic_dims: OnceLock::new() };
        Box::into_raw(Box::new(buffer)).cast()
    }

    /// XLA's buffer behind a live `PJRT_Buffer`.
    #[inline]
    pub unsafe fn raw(handle: Raw) -> Raw {
        // SAFETY: passed on to the caller.
        unsafe { (*handle.cast::<Self>()).raw.get() }
    }

    /// The sizes of a live `PJRT_Buffer`'s contents. It waits for those that a program computes.
    pub unsafe fn unpadded_dims<'a>(handle: Raw) -> Result<&'a [i64]> {
        // SAFETY: passed on to the caller.
        unsafe {
            let Self { raw, unpadded_dims, .. } = &*handle.cast();
            if !symbols::buffer_dynamic_dims(raw.get()).get().contains(&true) {
                return Ok(symbols::buffer_dims(raw.get()).get());
            }
            if let Some(dims) = unpadded_dims.get() {
                return Ok(dims);
            }
            let dims = symbols::buffer_logical_dims(raw.get())?.take()?;
            Ok(unpadded_dims.get_or_init(|| dims[..].into()))
        }
    }
}

serve! {
    fn PJRT_Buffer_Destroy(args) {
        if !args.buffer.is_null() {
            drop(Box::from_raw(args.buffer.cast::<Buffer>()));
        }
    }

    fn PJRT_Buffer_ElementType(args) {
        args.r#type = symbols::type_to_pjrt(symbols::buffer_type(Buffer::raw(args.buffer)));
    }

    fn PJRT_Buffer_Dimensions(args) {
        let dims = symbols::buffer_dims(Buffer::raw(args.buffer));
        (args.dims, args.num_dims) = (dims.data, dims.size);
    }

    fn PJRT_Buffer_UnpaddedDimensions(args) {
        let dims = Buffer::unpadded_dims(args.buffer)?;
        (args.unpadded_dims, args.num_dims) = (dims.as_ptr(), dims.len());
    }

    fn PJRT_Buffer_DynamicDimensionIndices(args) {
        let buffer = &*args.buffer.cast::<Buffer>();
        let indices = buffer.dynamic_dims.get_or_init(|| {
            let is_dynamic = symbols::buffer_dynamic_dims(buffer.raw.get()).get();
            (0..is_dynamic.len()).filter(|&index| is_dynamic[index]).collect()
        });
        (args.dynamic_dim_indices, args.num_dynamic_dims) = (indices.as_ptr(), indices.len());
    }

    fn PJRT_Buffer_Memory(args) {
        args.memory = symbols::buffer_memory(Buffer::raw(args.buffer));
    }

    fn PJRT_Buffer_IsDeleted(args) {
        args.is_deleted = symbols::buffer_is_deleted(Buffer::raw(args.buffer));
    }

    fn PJRT_Buffer_ReadyEvent(args) {
        args.event = symbols::buffer_ready(Buffer::raw(args.buffer))?.into_event().into_raw();
    }

    fn PJRT_Buffer_UnsafePointer(args) {
        let reference = symbols::buffer_reference(Buffer::raw(args.buffer))?.take()?;
        args.buffer_pointer = xla::address_of(&reference);
    }
}
