//! PJRT's FFI extension, which registers handlers of custom calls.

use std::ffi::{CStr, c_void};

use super::{Constant, Function, entry, profiler, serve};
use crate::binary::cpp::Span;
use crate::binary::symbols;
use crate::binary::xla::{FfiError, FfiHandler};
use crate::error::Error;
use reactant_pjrt::sys::*;

#[repr(C)]
pub struct Extension {
    pub base: PJRT_Extension_Base,
    /// The first two, for types and user data, are NULL.
    functions: [Option<Function>; 3],
}

pub static EXTENSION: Constant<Extension> = Constant(Extension {
    base: PJRT_Extension_Base {
        struct_size: size_of::<Extension>(),
        r#type: EXTENSION_FFI,
        next: &profiler::EXTENSION.0.base,
    },
    functions: [None, None, Some(entry::<PJRT_FFI_Register_Handler>)],
});

serve! {
    fn PJRT_FFI_Register_Handler(args) {
        if args.handler.is_null() {
            bail!(InvalidArgument, "the handler is NULL");
        }
        let api = &*symbols::ffi_api();
        let mut handler = FfiHandler {
            struct_size: size_of::<FfiHandler>(),
            extension: 0,
            name: Span::new(args.target_name, args.target_name_size),
            platform: Span::new(args.platform_name, args.platform_name_size),
            earlier_stages: [0; _],
            execute: args.handler,
            record: 0,
            traits: args.traits as u32,
        };
        let error: *mut c_void = crate::binary::call::catch(|| (api.register)(&mut handler))?;
        if !error.is_null() {
            let mut read = FfiError { struct_size: size_of::<FfiError>(), error, ..Default::default() };
            (api.error_details)(&mut read);
            let message = CStr::from_ptr(read.message).to_string_lossy().into();
            (api.error_destroy)(&mut read);
            return Err(Error { code: read.code, message });
        }
    }
}
