//! The types of XLA, and of protobuf.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::ptr::null_mut;

use super::absl::{HashTable, IntSet, StatusOr};
use super::cpp::{DESTROY, Function, Plain, Span, String, Unique, call_virtual};
use super::symbols;
use crate::error::Result;
use reactant_pjrt::sys::Raw;

/// Declares types of which we know only the size and the destructor.
macro_rules! opaque {
    ($($(#[$doc:meta])* $name:ident: $size:literal, $alignment:literal, $destroy:ident;)*) => {$(
        $(#[$doc])*
        #[repr(C, align($alignment))]
        pub struct $name(MaybeUninit<[u8; $size]>);

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: only XLA makes one, and it is ours.
                unsafe { symbols::$destroy(self) }
            }
        }
    )*};
}

opaque! {
    Shape: 0x100, 8, shape_destroy;
    CompileOptions: 0xed0, 16, compile_options_destroy;
    /// A `MutableBorrowingLiteral`.
    Literal: 0x18, 8, literal_destroy;
}

/// The `PJRT_Buffer_Type`s that XLA knows. It aborts on others.
pub const PJRT_TYPES: RangeInclusive<c_int> = 1..=34;

/// Two of XLA's `PrimitiveType`s.
const TUPLE: c_int = 13;
pub const TOKEN: c_int = 17;

impl Shape {
    /// How many buffers a result of this shape has.
    pub fn buffer_count(&self) -> usize {
        // SAFETY: a shape starts with its type.
        unsafe {
            let is_tuple = *self.0.as_ptr().cast::<c_int>() == TUPLE;
            if is_tuple { symbols::shape_tuple_count(self) as usize } else { 1 }
        }
    }
}

/// Room for any of the protobuf messages that we use.
#[repr(C, align(8))]
pub struct Message(MaybeUninit<[u8; 0x200]>);

type Constructor = unsafe fn(Raw, Raw);

impl Message {
    /// `construct` is one of the constructors in [`symbols`].
    pub fn new(construct: Constructor) -> Self {
        let mut room = MaybeUninit::<Self>::uninit();
        // SAFETY: each such message fits, and needs no arena.
        unsafe {
            construct(room.as_mut_ptr().cast(), null_mut());
            room.assume_init()
        }
    }

    pub fn parse(construct: Constructor, name: &str, bytes: &[u8]) -> Result<Self> {
        let mut message = Self::new(construct);
        // SAFETY: it copies what it keeps.
        if !unsafe { symbols::message_parse(&mut message, Span::of(bytes)) }? {
            bail!(InvalidArgument, "failed to deserialize {name}");
        }
        Ok(message)
    }

    pub fn serialize(&self) -> Result<String> {
        // SAFETY: it is a message.
        unsafe { symbols::message_serialize(self) }
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: a message's destructor is virtual, and this one frees only its contents.
        unsafe { call_virtual(std::ptr::from_mut(self).cast(), DESTROY) }
    }
}

/// An `XlaComputation`.
#[repr(C)]
pub struct Computation {
    pub id: i64,
    pub module: Message,
}

/// A `MaybeOwningMlirModule` that owns nothing.
#[repr(C)]
pub struct BorrowedModule {
    owned: [usize; 3],
    module: Raw,
}

impl BorrowedModule {
    pub fn new(module: Raw) -> Self {
        Self { owned: [0; 3], module }
    }
}

/// All zeros asks for a proto in which each instruction has its own metadata and configuration.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct HloProtoOptions([usize; 3]);

/// Zeros, for no origin and no slices.
#[repr(C)]
#[derive(Default)]
pub struct LoadOptions([usize; 8]);

/// The `HloModuleConfig` of a live `HloModule`.
pub unsafe fn config_of(module: Raw) -> Raw {
    // SAFETY: the pointer to it follows the module's vtable and name.
    unsafe { *module.byte_add(0x20).cast() }
}

/// The memory behind a `PjRtBuffer::ExternalReference`.
#[inline]
pub fn address_of(reference: &Unique) -> usize {
    // SAFETY: the pointer to it follows the reference's vtable.
    unsafe { *reference.get().byte_add(8).cast() }
}

/// The places of `kind` and `ToString` in the vtable of a `PjRtMemorySpace`.
pub const MEMORY_KIND: usize = 6;
pub const MEMORY_TO_STRING: usize = 9;

/// `CpuClientOptions`.
#[repr(C)]
pub struct ClientOptions {
    asynchronous: bool,
    device_count: Plain<c_int>,
    executions_in_flight: c_int,
    process: c_int,
    collectives: [usize; 2],
    customize_config: Function,
    allocator: Function,
    transpose_threads: c_int,
    topology: usize,
    thread_pool: usize,
}

impl ClientOptions {
    /// The rest are XLA's defaults.
    pub fn new(device_count: c_int, allocator: Function) -> Self {
        Self {
            asynchronous: true,
            device_count: Some(device_count).into(),
            executions_in_flight: 32,
            process: 0,
            collectives: [0; 2],
            customize_config: Function::default(),
            allocator,
            transpose_threads: 8,
            topology: 0,
            thread_pool: 0,
        }
    }
}

/// The vtable of a `CpuMemory`, which an allocator returns. XLA calls only the second destructor.
#[repr(C)]
pub struct MemoryMethods<T> {
    pub destroy: usize,
    pub delete: extern "C" fn(Box<T>),
    pub base: extern "C" fn(&T) -> *mut u8,
    pub size: extern "C" fn(&T) -> usize,
}

#[repr(C)]
pub enum ExecutionMode {
    Default,
    Synchronous,
    Asynchronous,
}

#[repr(C)]
pub struct ExecuteOptions {
    launch_id: c_int,
    /// From `context` to `hlo_output_callbacks`.
    unused: [usize; 9],
    major_to_minor_callbacks: bool,
    mode: ExecutionMode,
    profile: usize,
    not_donatable: IntSet,
    /// From `execution_stream_id` to `call_location`.
    unused_too: [usize; 6],
    incarnations: HashTable,
    seed: i64,
    use_output_arena: bool,
}

impl ExecuteOptions {
    #[inline]
    pub fn new(launch_id: c_int, mode: ExecutionMode, not_donatable: IntSet) -> Self {
        Self {
            launch_id,
            unused: [0; _],
            major_to_minor_callbacks: false,
            mode,
            profile: 0,
            not_donatable,
            unused_too: [0; _],
            incarnations: HashTable::EMPTY,
            seed: 0,
            use_output_arena: false,
        }
    }
}

#[repr(C)]
pub struct CompiledMemoryStats {
    pub code: i64,
    pub arguments: i64,
    pub outputs: i64,
    peaks: [i64; 4],
    pub aliased: i64,
    pub scratch: i64,
    totals: [i64; 6],
    buffer_assignment: String,
}

/// A `flat_hash_map<string, PjRtValueType>`.
pub type CostMap = HashTable;

/// The binary has a destructor only for the two together.
#[repr(transparent)]
pub struct Costs(pub std::mem::ManuallyDrop<StatusOr<CostMap>>);

impl Drop for Costs {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { symbols::costs_destroy(self) }
    }
}

/// A `unique_ptr<ProfilerSession>`.
#[repr(transparent)]
pub struct Session(pub Raw);

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { symbols::session_destroy(self) }
    }
}

/// The start of `XLA_FFI_Api`, in the wheel's xla/ffi/api/c_api.h.
#[repr(C)]
pub struct FfiApi {
    header: [usize; 4],
    pub version: [c_int; 2],
    internal_api: usize,
    error_create: usize,
    pub error_details: unsafe extern "C" fn(*mut FfiError),
    pub error_destroy: unsafe extern "C" fn(*mut FfiError),
    pub register: unsafe extern "C-unwind" fn(*mut FfiHandler) -> Raw,
}

/// `XLA_FFI_Error_GetDetails_Args`. Those of `XLA_FFI_Error_Destroy` are their beginning.
#[repr(C)]
#[derive(Default)]
pub struct FfiError {
    pub struct_size: usize,
    pub extension: usize,
    pub error: Raw,
    pub message: *const c_char,
    pub code: c_int,
}

/// `XLA_FFI_Handler_Register_Args`.
#[repr(C)]
pub struct FfiHandler {
    pub struct_size: usize,
    pub extension: usize,
    pub name: Span<u8>,
    pub platform: Span<u8>,
    pub earlier_stages: [usize; 3],
    pub execute: *const c_void,
    pub record: usize,
    pub traits: u32,
}
