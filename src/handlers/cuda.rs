//! The built-in handlers on CUDA, where a handler is called before its operands are computed.

use super::Call;
use super::builtin::{call_back, condition, throw};
use crate::error::Result;
use crate::host::cuda::Stream;

/// A callback is not told of the stream, so it gets finished operands and may use any stream.
pub fn julia_callback(call: Call) -> Result<()> {
    const CUDA: i32 = 2;
    stream(call)?.interpose(|| call_back(call, CUDA))
}

pub fn throw_if(call: Call) -> Result<()> {
    // SAFETY: the operand is one byte on the stream's GPU.
    if unsafe { stream(call)?.read_byte(condition(call)?) }? != 0 { throw(call) } else { Ok(()) }
}

fn stream(call: Call) -> Result<Stream> {
    // SAFETY: XLA's stream outlives the call.
    unsafe { Stream::new(call.stream()?) }
}
