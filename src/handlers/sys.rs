//! The parts of XLA's ffi/api/c_api.h that we use. `ffi-tests/pjrt/test_layouts.py` checks them.
#![allow(non_camel_case_types, reason = "the names are the header's")]

use std::ffi::{c_char, c_int, c_void};

pub const EXTENSION_METADATA: c_int = 1;
pub const STAGE_EXECUTE: c_int = 3;
pub const ATTRIBUTE_ARRAY: c_int = 1;
pub const ATTRIBUTE_DICTIONARY: c_int = 2;
pub const ATTRIBUTE_SCALAR: c_int = 3;
pub const ATTRIBUTE_STRING: c_int = 4;

/// Returns an `XLA_FFI_Error`, or NULL.
pub type XlaFfiHandler = unsafe extern "C-unwind" fn(*mut XLA_FFI_CallFrame) -> *mut c_void;

macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[repr(C)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

structs! {
    XLA_FFI_InternalExtension { struct_size: usize, r#type: c_int, next: *mut XLA_FFI_InternalExtension }
    XLA_FFI_Metadata_Extension {
        extension_base: XLA_FFI_InternalExtension, metadata: *mut XLA_FFI_Metadata,
    }
    XLA_FFI_Metadata { struct_size: usize, api_version: XLA_FFI_Api_Version, traits: u32 }
    XLA_FFI_Api_Version {
        struct_size: usize, extension_start: *mut c_void, major_version: c_int, minor_version: c_int,
    }
    XLA_FFI_Api {
        struct_size: usize, extension_start: *mut c_void, api_version: XLA_FFI_Api_Version,
        internal_api: *const c_void,
        XLA_FFI_Error_Create: unsafe extern "C" fn(*mut XLA_FFI_Error_Create_Args) -> *mut c_void,
        XLA_FFI_Error_GetDetails: unsafe extern "C" fn(*mut XLA_FFI_Error_GetDetails_Args),
        XLA_FFI_Error_Destroy: unsafe extern "C" fn(*mut XLA_FFI_Error_Destroy_Args),
        XLA_FFI_Handler_Register: *const c_void,
        XLA_FFI_Stream_Get: unsafe extern "C" fn(*mut XLA_FFI_Stream_Get_Args) -> *mut c_void,
        XLA_FFI_Type_Register: *const c_void,
        XLA_FFI_InvokeContext_Get: *const c_void,
        XLA_FFI_State_Set: *const c_void,
        XLA_FFI_State_Get: *const c_void,
        XLA_FFI_DeviceMemory_Allocate: *const c_void,
        XLA_FFI_DeviceMemory_Free: *const c_void,
        XLA_FFI_ThreadPool_Schedule: *const c_void,
        XLA_FFI_ThreadPool_NumThreads: *const c_void,
        XLA_FFI_Future_Create: *const c_void,
        XLA_FFI_Future_SetAvailable: *const c_void,
        XLA_FFI_Future_SetError: *const c_void,
        XLA_FFI_RunId_Get: unsafe extern "C" fn(*mut XLA_FFI_RunId_Get_Args) -> *mut c_void,
        XLA_FFI_DeviceOrdinal_Get: unsafe extern "C" fn(*mut XLA_FFI_DeviceOrdinal_Get_Args) -> *mut c_void,
    }
    XLA_FFI_Error_Create_Args {
        struct_size: usize, extension_start: *mut c_void, message: *const c_char, errc: c_int,
    }
    XLA_FFI_Error_GetDetails_Args {
        struct_size: usize, extension_start: *mut c_void, error: *mut c_void, message: *const c_char,
        errc: c_int,
    }
    XLA_FFI_Error_Destroy_Args { struct_size: usize, extension_start: *mut c_void, error: *mut c_void }
    XLA_FFI_RunId_Get_Args {
        struct_size: usize, extension_start: *mut c_void, ctx: *mut c_void, run_id: i64,
    }
    XLA_FFI_DeviceOrdinal_Get_Args {
        struct_size: usize, extension_start: *mut c_void, ctx: *mut c_void, device_ordinal: i32,
    }
    XLA_FFI_Stream_Get_Args {
        struct_size: usize, extension_start: *mut c_void, ctx: *mut c_void, stream: *mut c_void,
    }
    XLA_FFI_CallFrame {
        struct_size: usize, extension_start: *mut XLA_FFI_InternalExtension, api: *const XLA_FFI_Api,
        ctx: *mut c_void, stage: c_int, args: XLA_FFI_Args, rets: XLA_FFI_Rets, attrs: XLA_FFI_Attrs,
    }
    XLA_FFI_Args {
        struct_size: usize, extension_start: *mut c_void, size: usize, types: *const c_int,
        args: *const *const XLA_FFI_Buffer,
    }
    XLA_FFI_Rets {
        struct_size: usize, extension_start: *mut c_void, size: usize, types: *const c_int,
        rets: *const *const XLA_FFI_Buffer,
    }
    XLA_FFI_Attrs {
        struct_size: usize, extension_start: *mut c_void, size: usize, types: *const c_int,
        names: *const *const XLA_FFI_ByteSpan, attrs: *const *const c_void,
    }
    XLA_FFI_Buffer {
        struct_size: usize, extension_start: *mut c_void, dtype: c_int, data: *mut c_void,
        rank: usize, dims: *const i64,
    }
    XLA_FFI_ByteSpan { ptr: *const u8, len: usize }
    XLA_FFI_Scalar { dtype: c_int, value: *const c_void }
    XLA_FFI_Array { dtype: c_int, size: usize, data: *const c_void }
}
