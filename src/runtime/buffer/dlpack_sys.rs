//! The parts of dlpack.h 1.1 that we use.

use std::ffi::c_void;

use crate::error::Result;
use crate::pjrt::ElementType;
use crate::pjrt::ElementType::*;

pub const VERSION: [u32; 2] = [1, 1];
pub const READ_ONLY: u64 = 1;

pub const CPU: i32 = 1;
/// The device types that are the host's memory: ordinary, or pinned by CUDA or ROCm.
pub const HOST_MEMORY: [i32; 3] = [CPU, 3, 11];
/// The device types of PJRT's platforms.
pub const PLATFORMS: [(&str, i32); 3] = [("cpu", CPU), ("cuda", 2), ("rocm", 10)];

/// The element types of each type code.
const CODES: [&[ElementType]; 15] = [
    &[S8, S16, S32, S64],
    &[U8, U16, U32, U64],
    &[F16, F32, F64],
    &[],
    &[Bf16],
    &[C64, C128],
    &[Pred],
    &[F8E3M4],
    &[F8E4M3],
    &[F8E4M3B11Fnuz],
    &[F8E4M3Fn],
    &[F8E4M3Fnuz],
    &[F8E5M2],
    &[F8E5M2Fnuz],
    &[F8E8M0Fnu],
];

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLDataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLTensor {
    pub data: *mut u8,
    pub device_type: i32,
    pub device_id: i32,
    pub ndim: i32,
    pub dtype: DLDataType,
    pub shape: *const i64,
    pub strides: *const i64,
    pub byte_offset: u64,
}

#[repr(C)]
pub struct DLManagedTensor {
    pub dl_tensor: DLTensor,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C-unwind" fn(*mut DLManagedTensor)>,
}

#[repr(C)]
pub struct DLManagedTensorVersioned {
    pub version: [u32; 2],
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C-unwind" fn(*mut DLManagedTensorVersioned)>,
    pub flags: u64,
    pub dl_tensor: DLTensor,
}

impl DLDataType {
    pub fn of(element_type: ElementType) -> Result<Self> {
        match CODES.iter().position(|types| types.contains(&element_type)) {
            Some(code) => Ok(Self { code: code as u8, bits: element_type.bits() as u8, lanes: 1 }),
            None => bail!(Unimplemented, "only elements of 8 bits or more can be shared"),
        }
    }

    pub fn element_type(self) -> Result<ElementType> {
        let Self { code, bits, lanes } = self;
        let types = CODES.get(usize::from(code)).copied().unwrap_or_default();
        match types.iter().find(|element_type| element_type.bits() == usize::from(bits)) {
            Some(&element_type) if lanes == 1 => Ok(element_type),
            _ => bail!(
                Unimplemented,
                "its type has the code {code}, {bits} bits and {lanes} lanes. Only XLA's types of 8 \
                 bits or more, in one lane, can be shared"
            ),
        }
    }
}
