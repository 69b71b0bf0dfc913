//! The handlers that Reactant.jl and Enzyme emit calls to.

use std::ffi::c_void;

use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use super::{Call, Handler, cuda, register};
use crate::error::{Code, Context, Error, Result};
use crate::host::{callback, exceptions};
use crate::pjrt::ElementType;

/// Every client has these, whether or not the host asks for them.
pub fn register_builtins() -> Result<()> {
    static DONE: OnceCell<()> = OnceCell::new();
    let register_all = || {
        for (name, platforms, handler) in super::jaxlib::all() {
            platforms.iter().try_for_each(|on| register(&name, on, Handler::Jaxlib(handler)))?;
        }
        register("reactant_julia_callback", "cpu", Handler::Native(julia_callback))?;
        register("xla_throw_error", "cpu", Handler::Native(throw_if))?;
        register("xla_always_throw_error", "cpu", Handler::Native(throw))?;
        register("reactant_julia_callback", "cuda", Handler::Native(julia_callback_on_cuda))?;
        register("xla_throw_error", "cuda", Handler::Native(throw_if_on_cuda))?;
        register("xla_always_throw_error", "cuda", Handler::Native(throw))
    };
    DONE.get_or_try_init(register_all).copied()
}

fn julia_callback(call: Call) -> Result<()> {
    const HOST: i32 = 1;
    call_back(call, HOST)
}

/// A callback is not told of the stream, so it gets finished operands and may use any stream.
fn julia_callback_on_cuda(call: Call) -> Result<()> {
    const CUDA: i32 = 2;
    cuda::stream(call)?.interpose(|| call_back(call, CUDA))
}

fn call_back(call: Call, backend: i32) -> Result<()> {
    type Callback =
        unsafe extern "C-unwind" fn(*const *mut c_void, *const *mut c_void, i32) -> bool;

    let name = || "reactant_julia_callback";
    let address = call.integer("callback_ptr").context(name)? as usize;
    // SAFETY: the host put the address of such a function in its program.
    let Some(function) = (unsafe { std::mem::transmute::<usize, Option<Callback>>(address) })
    else {
        bail!(InvalidArgument, "reactant_julia_callback: callback_ptr is NULL");
    };
    let inputs: SmallVec<[_; 8]> = call.inputs().map(|array| array.data).collect();
    let outputs: SmallVec<[_; 8]> = call.outputs().map(|array| array.data).collect();
    // SAFETY: as above.
    let run =
        || exceptions::catch(|| unsafe { function(inputs.as_ptr(), outputs.as_ptr(), backend) });
    if !callback::enter(run).context(name)? {
        bail!(Internal, "reactant_julia_callback: the callback at {address:#x} returned false");
    }
    Ok(())
}

fn throw_if(call: Call) -> Result<()> {
    // SAFETY: the operand is one byte of host memory.
    if unsafe { *condition(call)? } != 0 { throw(call) } else { Ok(()) }
}

fn throw_if_on_cuda(call: Call) -> Result<()> {
    let mut flag = 0;
    // SAFETY: the operand is one byte on the stream's GPU.
    unsafe { cuda::stream(call)?.copy(&mut flag, condition(call)?, 1) }?;
    if flag != 0 { throw(call) } else { Ok(()) }
}

fn condition(call: Call) -> Result<*const u8> {
    let is_flag = |array: &super::Array| {
        array.element_type == ElementType::Pred as i32 && array.dims.iter().all(|&size| size == 1)
    };
    let Some(condition) = call.inputs().next().filter(is_flag) else {
        bail!(InvalidArgument, "xla_throw_error needs a scalar i1 operand");
    };
    Ok(condition.data.cast())
}

fn throw(call: Call) -> Result<()> {
    let message = call.text("message").context(|| "the program threw an error")?;
    Err(Error::new(Code::Internal, String::from_utf8_lossy(message)))
}
