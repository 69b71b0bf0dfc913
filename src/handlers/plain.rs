//! Handlers that are plain C functions.

use std::ffi::{CStr, c_char, c_void};

use super::{Array, Attribute, Call};
use crate::error::Result;
use crate::host::exceptions;

/// An operand or a result of a custom call. It is dense, and row-major unless the call's
/// `operand_layouts` or `result_layouts` say otherwise.
#[repr(C)]
pub struct ReactantArray {
    /// A `ReactantElementType`.
    pub element_type: i32,
    pub rank: usize,
    pub dims: *const i64,
    /// In the device's memory. Do not write to an operand.
    pub data: *mut c_void,
}

/// An entry of a custom call's `backend_config`. One in a nested dictionary is named `outer.inner`.
#[repr(C)]
pub struct ReactantAttribute {
    pub name: *const c_char,
    /// A `ReactantElementType`, or 0 for a string.
    pub element_type: i32,
    /// The number of elements, which is 1 for a scalar, or a string's length in bytes.
    pub count: usize,
    /// A string is followed by a NUL.
    pub data: *const c_void,
}

/// One custom call. All of it is borrowed until the handler returns.
#[repr(C)]
pub struct ReactantCall {
    /// Later releases may add fields at the end.
    pub struct_size: usize,
    pub inputs: *const ReactantArray,
    pub num_inputs: usize,
    pub outputs: *const ReactantArray,
    pub num_outputs: usize,
    pub attributes: *const ReactantAttribute,
    pub num_attributes: usize,
    /// The GPU stream to order work on, or NULL on the CPU.
    pub stream: *mut c_void,
    /// Room for the message of a handler that fails, as in `snprintf(call->error, call->error_size, ...)`.
    pub error: *mut c_char,
    pub error_size: usize,
}

/// Serves a custom call, on any thread and perhaps on several at once. It returns false to fail.
pub type ReactantHandler =
    Option<unsafe extern "C-unwind" fn(call: *const ReactantCall, user_data: *mut c_void) -> bool>;

pub fn run(handler: ReactantHandler, user_data: usize, call: Call, on_cpu: bool) -> Result<()> {
    let describe = |Array { element_type, dims, data }| ReactantArray {
        element_type,
        rank: dims.len(),
        dims: dims.as_ptr(),
        data,
    };
    let inputs: Vec<_> = call.inputs().map(describe).collect();
    let outputs: Vec<_> = call.outputs().map(describe).collect();
    let mut attributes = Attributes::default();
    call.attributes().for_each(|(name, value)| attributes.add(name, value));

    let mut error = [0u8; 1024];
    let call = ReactantCall {
        struct_size: size_of::<ReactantCall>(),
        inputs: inputs.as_ptr(),
        num_inputs: inputs.len(),
        outputs: outputs.as_ptr(),
        num_outputs: outputs.len(),
        attributes: attributes.list.as_ptr(),
        num_attributes: attributes.list.len(),
        stream: if on_cpu { std::ptr::null_mut() } else { call.stream()? },
        error: error.as_mut_ptr().cast(),
        error_size: error.len() - 1,
    };
    let handler = handler.expect("NULL is refused at registration");
    // SAFETY: the host registered this function for this data.
    if exceptions::catch(|| unsafe { handler(&call, user_data as *mut c_void) })? {
        return Ok(());
    }
    match CStr::from_bytes_until_nul(&error).unwrap_or_default().to_string_lossy() {
        message if message.is_empty() => bail!(Internal, "it returned false"),
        message => bail!(Internal, "{message}"),
    }
}

#[derive(Default)]
struct Attributes {
    list: Vec<ReactantAttribute>,
    strings: Vec<Vec<u8>>,
}

impl Attributes {
    fn add(&mut self, name: &[u8], value: Attribute) {
        let (element_type, count, data) = match value {
            Attribute::Text(text) => (0, text.len(), self.terminated(text).cast()),
            Attribute::Numbers { element_type, count, data } => {
                (element_type, count.unwrap_or(1), data)
            }
            Attribute::Dictionary(entries) => {
                return entries
                    .into_iter()
                    .for_each(|(inner, value)| self.add(&[name, b".", inner].concat(), value));
            }
        };
        let name = self.terminated(name);
        self.list.push(ReactantAttribute { name, element_type, count, data });
    }

    fn terminated(&mut self, text: &[u8]) -> *const c_char {
        self.strings.push([text, b"\0"].concat());
        self.strings[self.strings.len() - 1].as_ptr().cast()
    }
}
