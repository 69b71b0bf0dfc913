//! Turns a C++ exception from a plugin or a handler into an error.

use crate::error::Result;

#[cxx::bridge]
mod bridge {
    extern "C++" {
        include!("reactant-extra/src/host/exceptions.h");

        unsafe fn call_through_barrier(function: usize, argument: usize) -> Result<()>;
    }
}

const THREW: &str = "it threw a C++ exception";

/// Whether `error` came from an exception.
pub fn caught(error: &crate::error::Error) -> bool {
    error.message.contains(THREW)
}

/// Runs `call`, which must be nothing but a call of a foreign `extern "C-unwind"` function:
/// C++ may not catch a Rust panic.
#[inline]
pub fn catch<R, F: FnMut() -> R>(call: F) -> Result<R> {
    extern "C-unwind" fn run<R, F: FnMut() -> R>(frame: *mut (F, Option<R>)) {
        // SAFETY: `catch` passes its own frame, which outlives this call.
        let (call, result) = unsafe { &mut *frame };
        *result = Some(call());
    }

    let mut frame = (call, None);
    // SAFETY: `run` has the signature that the C++ side casts to, and takes this frame's type.
    unsafe {
        bridge::call_through_barrier(run::<R, F> as *const () as usize, &raw mut frame as usize)
    }
    .map_err(|exception| error!(Internal, "{THREW}: {exception}"))?;
    Ok(frame.1.expect("the call returned"))
}
