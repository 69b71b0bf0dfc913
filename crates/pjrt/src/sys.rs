//! The parts of pjrt_c_api.h that we use. `ffi-tests/pjrt/test_layouts.py` checks them against it.
#![allow(non_camel_case_types, reason = "the names are the header's")]

use std::ffi::{c_char, c_int, c_void};

/// Declares C structs that start with a size and an extension pointer. One with `= slot` holds the
/// arguments of the function of that name and place, and has `_Args` after its name in C.
#[macro_export]
macro_rules! sized_structs {
    ($($name:ident $(= $slot:literal)? { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Default)]
        #[allow(non_camel_case_types)]
        pub struct $name {
            pub struct_size: usize,
            pub extension_start: *const $crate::sys::PJRT_Extension_Base,
            $(pub $field: $type),*
        }
        $(
            // SAFETY: the layout and the slot are tested against the header.
            unsafe impl $crate::Call for $name {
                const NAME: &str = stringify!($name);
                const SLOT: usize = $slot;
            }
        )?
    )*};
}

/// One of the plugin's objects.
pub type Raw = *mut c_void;

pub const EXTENSION_GPU_CUSTOM_CALL: i32 = 0;
pub const EXTENSION_FFI: i32 = 5;
pub const IMMUTABLE_ONLY_DURING_CALL: c_int = 0;
pub const LAYOUT_TILED: c_int = 0;

#[repr(C)]
pub struct PJRT_Extension_Base {
    pub struct_size: usize,
    pub r#type: c_int,
    pub next: *const PJRT_Extension_Base,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PJRT_FFI_Register_Handler {
    pub struct_size: usize,
    pub target_name: *const u8,
    pub target_name_size: usize,
    pub handler: *const c_void,
    pub platform_name: *const u8,
    pub platform_name_size: usize,
    pub traits: c_int,
}

// SAFETY: this is the third function of pjrt_c_api_ffi_extension.h, which no wheel ships. Every
// test of a handler goes through it.
unsafe impl super::Call for PJRT_FFI_Register_Handler {
    const NAME: &str = "PJRT_FFI_Register_Handler";
    const SLOT: usize = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PJRT_Gpu_Register_Custom_Call {
    pub struct_size: usize,
    pub function_name: *const u8,
    pub function_name_size: usize,
    /// 0 for an untyped function, 1 for an XLA FFI handler.
    pub api_version: c_int,
    pub handler_instantiate: *const c_void,
    pub handler_prepare: *const c_void,
    pub handler_initialize: *const c_void,
    pub handler_execute: *const c_void,
}

// SAFETY: this is the one function of pjrt_c_api_gpu_extension.h, which no wheel ships.
unsafe impl super::Call for PJRT_Gpu_Register_Custom_Call {
    const NAME: &str = "PJRT_Gpu_Register_Custom_Call";
    const SLOT: usize = 0;
}

/// Makes a `PJRT_Error` of a status code and a message.
pub type CallbackError = unsafe extern "C" fn(c_int, *const u8, usize) -> Raw;

sized_structs! {
    PJRT_Api { pjrt_api_version: PJRT_Api_Version }
    PJRT_Api_Version { major_version: c_int, minor_version: c_int }
    PJRT_NamedValue {
        name: *const c_char, name_size: usize, r#type: c_int, int64_value: i64, value_size: usize,
    }
    PJRT_Program { code: *mut u8, code_size: usize, format: *const c_char, format_size: usize }
    PJRT_Buffer_MemoryLayout { tiled: PJRT_Buffer_MemoryLayout_Tiled, r#type: c_int }
    PJRT_Buffer_MemoryLayout_Tiled {
        minor_to_major: *const i64, minor_to_major_size: usize,
        tile_dims: *const i64, tile_dim_sizes: *const usize, num_tiles: usize,
    }
    PJRT_ExecuteOptions {
        send_callbacks: Raw, recv_callbacks: Raw, num_send_ops: usize, num_recv_ops: usize,
        launch_id: c_int,
        non_donatable_input_indices: *const i64, num_non_donatable_input_indices: usize,
    }

    PJRT_KeyValueGetCallback_Args {
        key: *const u8, key_size: usize, timeout_in_ms: c_int,
        callback_error: *const CallbackError, user_arg: Raw, value: *mut c_char, value_size: usize,
        value_deleter_callback: Option<unsafe extern "C" fn(*mut c_char)>,
    }
    PJRT_KeyValueTryGetCallback_Args {
        key: *const u8, key_size: usize,
        callback_error: *const CallbackError, user_arg: Raw, value: *mut c_char, value_size: usize,
        value_deleter_callback: Option<unsafe extern "C" fn(*mut c_char)>,
    }
    PJRT_KeyValuePutCallback_Args {
        key: *const u8, key_size: usize, value: *const u8, value_size: usize,
        callback_error: *const CallbackError, user_arg: Raw,
    }

    PJRT_Error_Destroy = 0 { error: Raw }
    PJRT_Error_Message = 1 { error: Raw, message: *const c_char, message_size: usize }
    PJRT_Error_GetCode = 2 { error: Raw, code: c_int }

    PJRT_Plugin_Initialize = 3 {}
    PJRT_Plugin_Attributes = 4 { attributes: *const PJRT_NamedValue, num_attributes: usize }

    PJRT_Event_Destroy = 5 { event: Raw }
    PJRT_Event_IsReady = 6 { event: Raw, is_ready: bool }
    PJRT_Event_Await = 8 { event: Raw }
    PJRT_Event_OnReady = 9 {
        event: Raw, callback: Option<unsafe extern "C" fn(Raw, Raw)>, user_arg: Raw,
    }

    PJRT_Client_Create = 10 {
        create_options: *const PJRT_NamedValue, num_options: usize,
        kv_get_callback: Raw, kv_get_user_arg: Raw, kv_put_callback: Raw, kv_put_user_arg: Raw,
        client: Raw, kv_try_get_callback: Raw, kv_try_get_user_arg: Raw,
    }
    PJRT_Client_Destroy = 11 { client: Raw }
    PJRT_Client_PlatformName = 12 {
        client: Raw, platform_name: *const c_char, platform_name_size: usize,
    }
    PJRT_Client_ProcessIndex = 13 { client: Raw, process_index: c_int }
    PJRT_Client_PlatformVersion = 14 {
        client: Raw, platform_version: *const c_char, platform_version_size: usize,
    }
    PJRT_Client_Devices = 15 { client: Raw, devices: *const Raw, num_devices: usize }
    PJRT_Client_Compile = 20 {
        client: Raw, program: *const PJRT_Program,
        compile_options: *const u8, compile_options_size: usize, executable: Raw,
    }
    PJRT_Client_BufferFromHostBuffer = 22 {
        client: Raw, data: *const u8, r#type: c_int, dims: *const i64, num_dims: usize,
        byte_strides: *const i64, num_byte_strides: usize, host_buffer_semantics: c_int,
        device: Raw, memory: Raw, device_layout: Raw, done_with_host_buffer: Raw, buffer: Raw,
    }
    PJRT_Client_CreateViewOfDeviceBuffer = 93 {
        client: Raw, device_buffer_ptr: *mut u8, dims: *const i64, num_dims: usize,
        element_type: c_int, layout: Raw, device: Raw,
        on_delete_callback: Option<unsafe extern "C" fn(*mut u8, Raw)>, on_delete_callback_arg: Raw,
        stream: isize, buffer: Raw, memory: Raw,
    }
    PJRT_Client_CreateUninitializedBuffer = 112 {
        client: Raw, shape_dims: *const i64, shape_num_dims: usize, shape_element_type: c_int,
        shape_layout: Raw, device: Raw, memory: Raw, buffer: Raw,
    }

    PJRT_DeviceDescription_Id = 23 { device_description: Raw, id: c_int }
    PJRT_DeviceDescription_Kind = 26 {
        device_description: Raw, device_kind: *const c_char, device_kind_size: usize,
    }
    PJRT_Device_GetDescription = 29 { device: Raw, device_description: Raw }
    PJRT_Device_IsAddressable = 30 { device: Raw, is_addressable: bool }
    PJRT_Device_LocalHardwareId = 31 { device: Raw, local_hardware_id: c_int }
    PJRT_Device_AddressableMemories = 32 { device: Raw, memories: *const Raw, num_memories: usize }
    PJRT_Device_DefaultMemory = 33 { device: Raw, memory: Raw }
    PJRT_Device_MemoryStats = 34 {
        device: Raw, bytes_in_use: i64,
        peak_bytes_in_use: i64, peak_bytes_in_use_is_set: bool,
        num_allocs: i64, num_allocs_is_set: bool,
        largest_alloc_size: i64, largest_alloc_size_is_set: bool,
        bytes_limit: i64, bytes_limit_is_set: bool,
        bytes_reserved: i64, bytes_reserved_is_set: bool,
        peak_bytes_reserved: i64, peak_bytes_reserved_is_set: bool,
        bytes_reservable_limit: i64, bytes_reservable_limit_is_set: bool,
        largest_free_block_bytes: i64, largest_free_block_bytes_is_set: bool,
        pool_bytes: i64, pool_bytes_is_set: bool,
        peak_pool_bytes: i64, peak_pool_bytes_is_set: bool,
    }

    PJRT_Memory_Kind = 36 { memory: Raw, kind: *const c_char, kind_size: usize }
    PJRT_Memory_ToString = 38 { memory: Raw, to_string: *const c_char, to_string_size: usize }

    PJRT_Executable_Destroy = 40 { executable: Raw }
    PJRT_Executable_NumReplicas = 42 { executable: Raw, num_replicas: usize }
    PJRT_Executable_NumPartitions = 43 { executable: Raw, num_partitions: usize }
    PJRT_Executable_NumOutputs = 44 { executable: Raw, num_outputs: usize }
    PJRT_Executable_OutputMemoryKinds = 47 {
        executable: Raw, num_outputs: usize,
        memory_kinds: *const *const c_char, memory_kind_sizes: *const usize,
    }
    PJRT_Executable_Name = 41 {
        executable: Raw, executable_name: *const c_char, executable_name_size: usize,
    }
    PJRT_Executable_GetCostAnalysis = 46 {
        executable: Raw, num_properties: usize, properties: *const PJRT_NamedValue,
    }
    PJRT_Executable_GetCompiledMemoryStats = 96 {
        executable: Raw, generated_code_size_in_bytes: i64, argument_size_in_bytes: i64,
        output_size_in_bytes: i64, alias_size_in_bytes: i64, temp_size_in_bytes: i64,
    }
    PJRT_Executable_OptimizedProgram = 48 { executable: Raw, program: *mut PJRT_Program }
    PJRT_Executable_Serialize = 49 {
        executable: Raw, serialized_bytes: *const u8, serialized_bytes_size: usize,
        serialized_executable: Raw, serialized_executable_deleter: Option<unsafe extern "C" fn(Raw)>,
    }
    PJRT_Executable_DeserializeAndLoad = 56 {
        client: Raw, serialized_executable: *const u8, serialized_executable_size: usize,
        loaded_executable: Raw,
        overridden_serialized_compile_options: *const u8,
        overridden_serialized_compile_options_size: usize,
    }
    PJRT_LoadedExecutable_Destroy = 50 { executable: Raw }
    PJRT_LoadedExecutable_GetExecutable = 51 { loaded_executable: Raw, executable: Raw }
    PJRT_LoadedExecutable_AddressableDevices = 52 {
        executable: Raw, addressable_devices: *const Raw, num_addressable_devices: usize,
    }
    PJRT_LoadedExecutable_Execute = 55 {
        executable: Raw, options: *mut PJRT_ExecuteOptions,
        argument_lists: *const *const Raw, num_devices: usize, num_args: usize,
        output_lists: *const *mut Raw, device_complete_events: *mut Raw, execute_device: Raw,
    }

    PJRT_Buffer_Destroy = 58 { buffer: Raw }
    PJRT_Buffer_ElementType = 59 { buffer: Raw, r#type: c_int }
    PJRT_Buffer_Dimensions = 60 { buffer: Raw, dims: *const i64, num_dims: usize }
    PJRT_Buffer_UnpaddedDimensions = 61 { buffer: Raw, unpadded_dims: *const i64, num_dims: usize }
    PJRT_Buffer_DynamicDimensionIndices = 62 {
        buffer: Raw, dynamic_dim_indices: *const usize, num_dynamic_dims: usize,
    }
    PJRT_Buffer_Memory = 66 { buffer: Raw, memory: Raw }
    PJRT_Buffer_IsDeleted = 68 { buffer: Raw, is_deleted: bool }
    PJRT_Buffer_CopyToDevice = 69 { buffer: Raw, dst_device: Raw, dst_buffer: Raw }
    PJRT_Buffer_ToHostBuffer = 70 {
        src: Raw, host_layout: *const PJRT_Buffer_MemoryLayout, dst: *mut u8, dst_size: usize,
        event: Raw,
    }
    PJRT_Buffer_ReadyEvent = 72 { buffer: Raw, event: Raw }
    PJRT_Buffer_UnsafePointer = 73 { buffer: Raw, buffer_pointer: usize }
    PJRT_Buffer_CopyToMemory = 92 { buffer: Raw, dst_memory: Raw, dst_buffer: Raw }
    PJRT_Buffer_CopyRawToHost = 100 {
        buffer: Raw, dst: *mut u8, offset: i64, transfer_size: i64, event: Raw,
    }
}
