//! What a handler sees of one custom call.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

use super::sys::*;
use crate::error::{Error, Result};
use crate::pjrt::{ElementType, slice};

#[derive(Clone, Copy)]
pub struct Call<'a>(pub(super) &'a XLA_FFI_CallFrame);

/// An operand or a result, in the device's memory.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    /// XLA's `PrimitiveType` code.
    pub element_type: c_int,
    pub dims: &'a [i64],
    pub data: *mut c_void,
}

impl Array<'_> {
    /// Its memory, which is never NULL.
    pub(super) fn bytes(self, element: ElementType) -> *mut [u8] {
        let size = (self.dims.iter().product::<i64>() as usize * element.bits()).div_ceil(8);
        let data = if size == 0 { std::ptr::dangling_mut() } else { self.data.cast() };
        std::ptr::slice_from_raw_parts_mut(data, size)
    }
}

pub enum Attribute<'a> {
    Text(&'a [u8]),
    /// A scalar has no `count`.
    Numbers {
        element_type: c_int,
        count: Option<usize>,
        data: *const c_void,
    },
    Dictionary(Vec<(&'a [u8], Attribute<'a>)>),
}

impl<'a> Call<'a> {
    pub fn inputs(self) -> impl ExactSizeIterator<Item = Array<'a>> {
        // SAFETY: XLA's frame holds this many operands, and every one is a buffer.
        unsafe { arrays(self.0.args.args, self.0.args.size) }
    }

    pub fn outputs(self) -> impl ExactSizeIterator<Item = Array<'a>> {
        // SAFETY: as for the inputs.
        unsafe { arrays(self.0.rets.rets, self.0.rets.size) }
    }

    pub fn attributes(self) -> impl Iterator<Item = (&'a [u8], Attribute<'a>)> {
        attributes(&self.0.attrs)
    }

    pub fn attribute(self, name: &str) -> Option<Attribute<'a>> {
        self.attributes().find(|(other, _)| *other == name.as_bytes()).map(|(_, value)| value)
    }

    pub fn text(self, name: &str) -> Result<&'a [u8]> {
        match self.attribute(name) {
            Some(Attribute::Text(text)) => Ok(text),
            _ => bail!(
                InvalidArgument,
                "it needs the string attribute `{name}` in its backend_config"
            ),
        }
    }

    /// An attribute of any integer type.
    pub fn integer(self, name: &str) -> Result<i64> {
        use ElementType::*;
        if let Some(Attribute::Numbers { element_type, count: None, data }) = self.attribute(name) {
            // SAFETY: the value has the type that XLA gives for it.
            unsafe {
                match ElementType::from_xla(element_type.into())? {
                    S64 | U64 => return Ok(*data.cast::<i64>()),
                    S32 => return Ok((*data.cast::<i32>()).into()),
                    U32 => return Ok((*data.cast::<u32>()).into()),
                    S16 => return Ok((*data.cast::<i16>()).into()),
                    U16 => return Ok((*data.cast::<u16>()).into()),
                    S8 => return Ok((*data.cast::<i8>()).into()),
                    U8 | Pred => return Ok((*data.cast::<u8>()).into()),
                    _ => {}
                }
            }
        }
        bail!(InvalidArgument, "it needs the integer attribute `{name}` in its backend_config")
    }

    /// The GPU stream that the program runs on.
    pub fn stream(self) -> Result<*mut c_void> {
        let mut args = XLA_FFI_Stream_Get_Args {
            struct_size: size_of::<XLA_FFI_Stream_Get_Args>(),
            extension_start: null_mut(),
            ctx: self.0.ctx,
            stream: null_mut(),
        };
        // SAFETY: the frame's table and context are valid during the call.
        if !unsafe { ((*self.0.api).XLA_FFI_Stream_Get)(&mut args) }.is_null() {
            bail!(FailedPrecondition, "the program has no stream");
        }
        Ok(args.stream)
    }

    /// The execution's launch id and the device's number, unless the plugin is too old to tell.
    pub(super) fn run_and_device(self) -> Option<(i64, i32)> {
        let (api, ctx, extension_start) = (self.0.api, self.0.ctx, null_mut());
        let struct_size = size_of::<XLA_FFI_RunId_Get_Args>();
        let mut run = XLA_FFI_RunId_Get_Args { struct_size, extension_start, ctx, run_id: 0 };
        let mut device =
            XLA_FFI_DeviceOrdinal_Get_Args { struct_size, extension_start, ctx, device_ordinal: 0 };
        // SAFETY: the frame's table and context are valid, and the table states its size.
        unsafe {
            if (*api).struct_size < size_of::<XLA_FFI_Api>() {
                return None;
            }
            self.take_error(((*api).XLA_FFI_RunId_Get)(&mut run)).ok()?;
            self.take_error(((*api).XLA_FFI_DeviceOrdinal_Get)(&mut device)).ok()?;
        }
        Some((run.run_id, device.device_ordinal))
    }

    /// Reads and frees an `XLA_FFI_Error`, whose code XLA does not tell. NULL is success.
    pub(super) unsafe fn take_error(self, error: *mut c_void) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        let (api, extension_start) = (self.0.api, null_mut());
        let struct_size = size_of::<XLA_FFI_Error_GetDetails_Args>();
        let mut get = XLA_FFI_Error_GetDetails_Args {
            errc: 0,
            struct_size,
            extension_start,
            error,
            message: c"".as_ptr(),
        };
        let struct_size = size_of::<XLA_FFI_Error_Destroy_Args>();
        // SAFETY: the caller owns the error. Its message is copied before it is freed.
        unsafe {
            ((*api).XLA_FFI_Error_GetDetails)(&mut get);
            let failure = error!(Internal, "{}", CStr::from_ptr(get.message).to_string_lossy());
            ((*api).XLA_FFI_Error_Destroy)(&mut XLA_FFI_Error_Destroy_Args {
                struct_size,
                extension_start,
                error,
            });
            Err(failure)
        }
    }

    /// Makes the `XLA_FFI_Error` that a handler returns.
    pub(super) fn fail(self, error: &Error) -> *mut c_void {
        let message = error.to_c_string();
        let mut args = XLA_FFI_Error_Create_Args {
            struct_size: size_of::<XLA_FFI_Error_Create_Args>(),
            extension_start: null_mut(),
            message: message.as_ptr(),
            errc: error.code as c_int,
        };
        // SAFETY: the frame's table is valid during the call, and XLA copies the message.
        unsafe { ((*self.0.api).XLA_FFI_Error_Create)(&mut args) }
    }
}

unsafe fn arrays<'a>(
    list: *const *const XLA_FFI_Buffer,
    count: usize,
) -> impl ExactSizeIterator<Item = Array<'a>> {
    // SAFETY: the caller passes a list from a live frame.
    unsafe {
        slice(list, count).iter().map(|&buffer| {
            let XLA_FFI_Buffer { dtype, data, rank, dims, .. } = *buffer;
            Array { element_type: dtype, dims: slice(dims, rank), data }
        })
    }
}

fn attributes(list: &XLA_FFI_Attrs) -> impl Iterator<Item = (&[u8], Attribute<'_>)> {
    // SAFETY: the three arrays have `size` entries, and each value has the type given beside it.
    (0..list.size).filter_map(move |index| unsafe {
        let bytes = |span: *const XLA_FFI_ByteSpan| slice((*span).ptr, (*span).len);
        let value = *list.attrs.add(index);
        let value = match *list.types.add(index) {
            ATTRIBUTE_STRING => Attribute::Text(bytes(value.cast())),
            ATTRIBUTE_SCALAR => {
                let XLA_FFI_Scalar { dtype, value } = *value.cast();
                Attribute::Numbers { element_type: dtype, count: None, data: value }
            }
            ATTRIBUTE_ARRAY => {
                let XLA_FFI_Array { dtype, size, data } = *value.cast();
                Attribute::Numbers { element_type: dtype, count: Some(size), data }
            }
            ATTRIBUTE_DICTIONARY => Attribute::Dictionary(attributes(&*value.cast()).collect()),
            _ => return None,
        };
        Some((bytes(*list.names.add(index)), value))
    })
}
