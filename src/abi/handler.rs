//! Custom calls.

use std::ffi::{c_char, c_void};

use super::boundary::{ReactantLastErrorCode, guard};
use super::convert::text;
use crate::error::Result;
use crate::handlers;
use crate::handlers::sys::XlaFfiHandler;
use crate::handlers::{Handler, ReactantHandler};

/// Adds an XLA FFI handler, an `XLA_FFI_Handler *` built against any version of XLA's headers, for
/// present and future clients of `platform` ("Host" or "cpu", "CUDA", ...). It must never be unloaded.
/// A name keeps its first handler, except that a built-in one of jaxlib's gives way. Returns a status code.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantRegisterFfiHandler(
    name: *const c_char,
    platform: *const c_char,
    handler: *mut c_void,
) -> i32 {
    let function = unsafe { std::mem::transmute::<*mut c_void, Option<XlaFfiHandler>>(handler) };
    guard(|| unsafe { register(name, platform, function.map(Handler::Ffi)) });
    ReactantLastErrorCode()
}

/// As `ReactantRegisterFfiHandler`, for a plain C function. `user_data` must stay valid for good.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantRegisterHandler(
    name: *const c_char,
    platform: *const c_char,
    handler: ReactantHandler,
    user_data: *mut c_void,
) -> i32 {
    let plain =
        handler.map(|_| Handler::Plain { function: handler, user_data: user_data as usize });
    guard(|| unsafe { register(name, platform, plain) });
    ReactantLastErrorCode()
}

unsafe fn register(
    name: *const c_char,
    platform: *const c_char,
    handler: Option<Handler>,
) -> Result<()> {
    let (name, platform) = unsafe { (text(name, "name")?, text(platform, "platform")?) };
    handlers::register_builtins()?;
    handlers::register(
        &name,
        &platform,
        handler.ok_or_else(|| error!(InvalidArgument, "handler is NULL"))?,
    )
}

/// Adds a custom call of XLA's older, untyped kind, for present and future clients of a GPU platform.
/// XLA calls it directly, so it must not throw. The CPU plugin takes none, and "Host" is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn RegisterCustomCallTarget(
    name: *const c_char,
    address: *mut c_void,
    platform: *const c_char,
) {
    let untyped = (!address.is_null()).then_some(Handler::Untyped(address as usize));
    guard(|| unsafe { register(name, platform, untyped) })
}

/// Registers `reactant_julia_callback`, with the other built-in handlers. Making a client does so too.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn registerReactantXLAFFI() {
    guard(handlers::register_builtins)
}

/// Registers `xla_throw_error` and `xla_always_throw_error`, with the other built-in handlers. Making
/// a client does so too.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn registerEnzymeJaXXLAFFI() {
    guard(handlers::register_builtins)
}
