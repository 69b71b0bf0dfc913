//! Handlers on CUDA, where one is called before its operands are computed.

use super::sys::XLA_FFI_Buffer;
use super::{Array, Call};
use crate::cuda::Stream;
use crate::error::Result;
use crate::pjrt::ElementType;

pub fn stream(call: Call) -> Result<Stream> {
    // SAFETY: XLA's stream outlives the call.
    unsafe { Stream::new(call.stream()?) }
}

/// Runs a handler for the CPU on copies of the arrays in the host's memory.
pub fn on_host(call: Call, handler: impl FnOnce(Call) -> Result<()>) -> Result<()> {
    let stream = stream(call)?;
    let arrays: Vec<_> = call.inputs().chain(call.outputs()).collect();
    let count = call.inputs().len();
    let copies = arrays.iter().map(Staged::new).collect::<Result<Vec<_>>>()?;
    for (array, copy) in arrays.iter().zip(&copies).take(count) {
        // SAFETY: both have the array's size.
        unsafe { stream.copy(copy.buffer.data.cast(), array.data.cast(), copy.size) }?;
    }

    let list: Vec<_> = copies.iter().map(|copy| &raw const copy.buffer).collect();
    // SAFETY: a frame is plain data, and this copy does not outlive it.
    let mut frame = unsafe { std::ptr::read(call.0) };
    (frame.args.args, frame.rets.rets) = (list.as_ptr(), list[count..].as_ptr());
    handler(Call(&frame))?;

    arrays.iter().zip(&copies).skip(count).try_for_each(|(array, copy)| {
        // SAFETY: as above.
        unsafe { stream.copy(array.data.cast(), copy.buffer.data.cast(), copy.size) }
    })
}

/// Room in the host's memory for an array.
struct Staged {
    buffer: XLA_FFI_Buffer,
    size: usize,
    /// Aligned for every element type.
    _memory: Vec<u128>,
}

impl Staged {
    fn new(&Array { element_type, dims, .. }: &Array) -> Result<Self> {
        let bits = ElementType::from_xla(element_type.into())?.bits();
        let size = (dims.iter().product::<i64>() as usize * bits).div_ceil(8);
        let (mut memory, length) = (Vec::new(), size.div_ceil(size_of::<u128>()));
        if memory.try_reserve_exact(length).is_err() {
            bail!(ResourceExhausted, "the host is out of memory for a copy of {size} bytes");
        }
        memory.resize(length, 0u128);
        let buffer = XLA_FFI_Buffer {
            struct_size: size_of::<XLA_FFI_Buffer>(),
            extension_start: std::ptr::null_mut(),
            dtype: element_type,
            data: memory.as_mut_ptr().cast(),
            rank: dims.len(),
            dims: dims.as_ptr(),
        };
        Ok(Self { buffer, size, _memory: memory })
    }
}
