//! The table, and the boundary that each of its functions passes through.
//!
//! A device, its description and a memory are XLA's own objects. The other handles are ours.

mod buffer;
mod client;
mod compile;
mod device;
mod event;
mod executable;
mod execute;
mod ffi;
pub mod profiler;
mod transfer;

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

pub use self::execute::{on_calling_thread, on_own_thread};
#[cfg(test)]
pub use self::{buffer::Buffer, client::Client, executable::Executable};
use crate::error::{Error, Result};
use crate::pin;
use reactant_pjrt::Call;
use reactant_pjrt::sys::*;

/// The body of the function that takes these arguments.
trait Serve: Call {
    /// # Safety
    /// The pointers among the arguments are what pjrt_c_api.h asks for.
    unsafe fn serve(&mut self) -> Result<()>;
}

/// Implements [`Serve`] for each struct. A body may rely on what that trait's caller promises.
macro_rules! serve {
    ($(fn $name:ident($args:pat_param) $body:block)*) => {$(
        impl $crate::table::Serve for $name {
            #[inline]
            #[allow(unused_unsafe)]
            unsafe fn serve(&mut self) -> $crate::Result<()> {
                let $args = self;
                // SAFETY: passed on to the caller.
                unsafe { $body };
                Ok(())
            }
        }
    )*};
}
use serve;

/// Turns a body's error or panic into a `PJRT_Error`.
#[inline]
fn boundary(body: impl FnOnce() -> Result<()>) -> Raw {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(error!(Internal, "the table over jaxlib panicked: {text}"))
    });
    into_error(outcome)
}

#[inline]
fn into_error(outcome: Result<()>) -> Raw {
    outcome.map_or_else(|error| Box::into_raw(Box::new(error)).cast(), |()| null_mut())
}

unsafe extern "C" fn entry<A: Serve>(args: *mut c_void) -> Raw {
    // SAFETY: this is `A`'s slot, and the struct is used only if it states that it is whole.
    boundary(|| unsafe {
        // C's sizes leave out the padding at the end.
        let size = *args.cast::<usize>();
        if size <= size_of::<A>() - align_of::<A>() {
            bail!(InvalidArgument, "the arguments of {} are too short: {size} bytes", A::NAME);
        }
        (*args.cast::<A>()).serve()
    })
}

serve! {
    fn PJRT_Error_Destroy(args) {
        if !args.error.is_null() {
            drop(Box::from_raw(args.error.cast::<Error>()));
        }
    }

    fn PJRT_Error_Message(args) {
        let message = &(*args.error.cast::<Error>()).message;
        (args.message, args.message_size) = (message.as_ptr().cast(), message.len());
    }

    fn PJRT_Error_GetCode(args) {
        args.code = (*args.error.cast::<Error>()).code;
    }
}

type Function = unsafe extern "C" fn(*mut c_void) -> Raw;

/// Tables, which hold pointers only to other statics.
#[repr(transparent)]
pub struct Constant<T>(T);

// SAFETY: nothing that one points at ever changes.
unsafe impl<T> Sync for Constant<T> {}
// SAFETY: as above.
unsafe impl<T> Send for Constant<T> {}

#[repr(C)]
struct Table {
    header: PJRT_Api,
    functions: [Option<Function>; PJRT_Client_CreateUninitializedBuffer::SLOT + 1],
}

macro_rules! functions {
    ($($name:ident)*) => {{
        let mut functions: [Option<Function>; _] = [None; _];
        $(functions[$name::SLOT] = Some(entry::<$name>);)*
        functions
    }};
}

static TABLE: Constant<Table> = Constant(Table {
    header: PJRT_Api {
        struct_size: size_of::<Table>(),
        extension_start: &ffi::EXTENSION.0.base,
        pjrt_api_version: PJRT_Api_Version {
            struct_size: size_of::<PJRT_Api_Version>(),
            extension_start: null(),
            major_version: 0,
            minor_version: pin::PJRT_MINOR,
        },
    },
    functions: functions! {
        PJRT_Error_Destroy PJRT_Error_Message PJRT_Error_GetCode
        PJRT_Plugin_Initialize PJRT_Plugin_Attributes
        PJRT_Event_Destroy PJRT_Event_IsReady PJRT_Event_Await PJRT_Event_OnReady

        PJRT_Client_Create PJRT_Client_Destroy PJRT_Client_PlatformName PJRT_Client_ProcessIndex
        PJRT_Client_PlatformVersion PJRT_Client_Devices PJRT_Client_Compile
        PJRT_Client_BufferFromHostBuffer PJRT_Client_CreateViewOfDeviceBuffer
        PJRT_Client_CreateUninitializedBuffer

        PJRT_DeviceDescription_Id PJRT_DeviceDescription_Kind PJRT_Device_GetDescription
        PJRT_Device_IsAddressable PJRT_Device_LocalHardwareId PJRT_Device_AddressableMemories
        PJRT_Device_DefaultMemory PJRT_Device_MemoryStats PJRT_Memory_Kind PJRT_Memory_ToString

        PJRT_Executable_Destroy PJRT_Executable_Name PJRT_Executable_NumReplicas
        PJRT_Executable_NumPartitions PJRT_Executable_NumOutputs PJRT_Executable_GetCostAnalysis
        PJRT_Executable_OutputMemoryKinds PJRT_Executable_GetCompiledMemoryStats
        PJRT_Executable_OptimizedProgram PJRT_Executable_Serialize
        PJRT_Executable_DeserializeAndLoad PJRT_LoadedExecutable_Destroy
        PJRT_LoadedExecutable_GetExecutable PJRT_LoadedExecutable_AddressableDevices
        PJRT_LoadedExecutable_Execute

        PJRT_Buffer_Destroy PJRT_Buffer_ElementType PJRT_Buffer_Dimensions
        PJRT_Buffer_UnpaddedDimensions PJRT_Buffer_DynamicDimensionIndices PJRT_Buffer_Memory
        PJRT_Buffer_IsDeleted PJRT_Buffer_ReadyEvent PJRT_Buffer_UnsafePointer
        PJRT_Buffer_CopyToDevice PJRT_Buffer_CopyToMemory PJRT_Buffer_ToHostBuffer
        PJRT_Buffer_CopyRawToHost
    },
});

pub fn get() -> *const PJRT_Api {
    (&raw const TABLE).cast()
}
