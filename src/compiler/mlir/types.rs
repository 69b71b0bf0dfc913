//! The types of MLIR's C API, as `mlir-c/*.h` declares them.

use std::ffi::{c_char, c_void};
use std::marker::PhantomData;
use std::{ptr, slice};

use crate::error::Result;

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name {
            address: usize,
        }

        impl Handle for $name {
            const NAME: &str = stringify!($name);

            fn address(self) -> usize {
                self.address
            }
        }
    )*};
}

handles! {
    MlirAffineExpr MlirAffineMap MlirAttribute MlirBlock MlirContext MlirDiagnostic MlirDialect
    MlirDialectHandle MlirDialectRegistry MlirExecutionEngine MlirExternalPass MlirIdentifier
    MlirIntegerSet MlirLocation MlirModule MlirOpOperand MlirOpPassManager MlirOpPrintingFlags
    MlirOperation MlirPass MlirPassManager MlirRegion MlirSymbolTable MlirType MlirTypeID
    MlirTypeIDAllocator MlirValue
}

/// A struct that wraps the address of an MLIR object. The default is the null handle.
pub trait Handle: Copy {
    const NAME: &str;

    fn address(self) -> usize;

    fn non_null(self) -> Option<Self> {
        (self.address() != 0).then_some(self)
    }

    /// Refuses a null handle that a host passed.
    fn checked(self) -> Result<Self> {
        self.non_null().ok_or_else(|| error!(InvalidArgument, "the {} is null", Self::NAME))
    }
}

/// Hosts' pass managers are ours, and their handles hold a number in place of an address.
impl From<usize> for MlirOpPassManager {
    fn from(address: usize) -> Self {
        Self { address }
    }
}

impl From<MlirOpPassManager> for MlirPassManager {
    fn from(MlirOpPassManager { address }: MlirOpPassManager) -> Self {
        Self { address }
    }
}

impl From<MlirPassManager> for MlirOpPassManager {
    fn from(MlirPassManager { address }: MlirPassManager) -> Self {
        Self { address }
    }
}

/// Borrowed bytes, with no terminator.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StringRef<'a> {
    data: *const c_char,
    length: usize,
    bytes: PhantomData<&'a [u8]>,
}

/// A string whose life MLIR's documentation gives, and no borrow.
pub type MlirStringRef = StringRef<'static>;

impl Default for MlirStringRef {
    fn default() -> Self {
        Self { data: ptr::null(), length: 0, bytes: PhantomData }
    }
}

impl<'a> From<&'a str> for StringRef<'a> {
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

impl<'a> From<&'a [u8]> for StringRef<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { data: bytes.as_ptr().cast(), length: bytes.len(), bytes: PhantomData }
    }
}

impl<'a> StringRef<'a> {
    pub fn bytes(self) -> &'a [u8] {
        if self.data.is_null() {
            return &[];
        }
        // SAFETY: whoever made this reference vouches for `length` bytes at `data`.
        unsafe { slice::from_raw_parts(self.data.cast(), self.length) }
    }

    pub fn text(self) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.bytes())
    }

    /// For the argument of one call, which MLIR copies if it keeps it.
    pub fn for_call(self) -> MlirStringRef {
        MlirStringRef { data: self.data, length: self.length, bytes: PhantomData }
    }
}

pub type MlirStringCallback = Option<unsafe extern "C-unwind" fn(MlirStringRef, *mut c_void)>;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MlirLogicalResult {
    value: i8,
}

impl From<bool> for MlirLogicalResult {
    fn from(success: bool) -> Self {
        Self { value: success.into() }
    }
}

impl MlirLogicalResult {
    pub fn succeeded(self) -> bool {
        self.value != 0
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MlirNamedAttribute {
    pub name: MlirIdentifier,
    pub attribute: MlirAttribute,
}

#[repr(C)]
#[derive(Default)]
pub struct MlirOperationState {
    pub name: MlirStringRef,
    pub location: MlirLocation,
    pub results: List<MlirType>,
    pub operands: List<MlirValue>,
    pub regions: List<MlirRegion>,
    pub successors: List<MlirBlock>,
    pub attributes: List<MlirNamedAttribute>,
    pub enable_result_type_inference: bool,
}

/// A count and the array that follows it in `MlirOperationState`.
#[repr(C)]
#[derive(Default)]
pub struct List<T> {
    length: isize,
    items: *mut T,
}

impl<T> List<T> {
    pub fn as_slice(&self) -> &[T] {
        if self.length <= 0 {
            return &[];
        }
        // SAFETY: `mlirOperationStateAdd*` keep the count and the array in step.
        unsafe { slice::from_raw_parts(self.items, self.length.unsigned_abs()) }
    }
}

#[repr(C)]
pub struct MlirExternalPassCallbacks {
    functions: [*const c_void; 5],
}
