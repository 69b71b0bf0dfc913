//! Clients and devices.

use std::ffi::{c_char, c_int, c_void};

use super::recent;
use crate::abi::boundary::{guard_free, guard_into};
use crate::abi::client::*;
use crate::abi::device::*;
use crate::abi::handle::Handle;
use crate::abi::plugin::MakeTPUClient;
use crate::runtime::{Client, MemoryStats};

/// As `MakeCPUClient`. There must be one node, so `distributed_runtime_client` is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_make_pjrt_cpu_client(
    asynchronous: u8,
    node_id: c_int,
    num_nodes: c_int,
    distributed_runtime_client: *mut c_void,
    error: *mut *const c_char,
) -> *mut PjRtClient {
    let _ = distributed_runtime_client;
    let make = || {
        if node_id != 0 || num_nodes > 1 {
            bail!(
                Unimplemented,
                "cannot make a CPU client for node {node_id} of {num_nodes}: the CPU plugin has no collectives between processes"
            );
        }
        Ok(PjRtClient::open(Client::cpu(asynchronous != 0)?))
    };
    unsafe { guard_into(error, make) }
}

/// As `MakeTPUClient`, and then `ifrt_pjrt_make_client_with_default_kv_store`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_make_pjrt_tpu_client(
    tpu_path: *const c_char,
    error: *mut *const c_char,
    node_id: c_int,
    num_nodes: c_int,
    distributed_runtime_client: *mut c_void,
) -> *mut PjRtClient {
    let client = unsafe { MakeTPUClient(tpu_path, error) };
    if client.is_null() {
        return client;
    }
    unsafe {
        ifrt_pjrt_make_client_with_default_kv_store(
            client,
            node_id,
            num_nodes,
            distributed_runtime_client,
            error,
            c"tpu".as_ptr(),
        )
    }
}

/// Takes over `pjrt_client`, and returns the same handle or frees it. With several nodes, the client
/// must already have the others' devices, as those of `MakeGPUClient` and `MakeTPUClient` do. So
/// `distributed_runtime_client` and `key_prefix` are not used.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_pjrt_make_client_with_default_kv_store(
    pjrt_client: *mut PjRtClient,
    node_id: c_int,
    num_nodes: c_int,
    distributed_runtime_client: *mut c_void,
    error: *mut *const c_char,
    key_prefix: *const c_char,
) -> *mut PjRtClient {
    let _ = (distributed_runtime_client, key_prefix);
    let adopt = || {
        let spans = PjRtClient::get(pjrt_client)?.check_spans(node_id, num_nodes);
        spans.map(|()| pjrt_client).inspect_err(|_| PjRtClient::free(pjrt_client))
    };
    unsafe { guard_into(error, adopt) }
}

/// As `FreeClient`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_FreeClient(client: *mut PjRtClient) {
    guard_free(recent::forget_all);
    FreeClient(client)
}

/// As `FreeClient`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_client_dtor(client: *mut PjRtClient) {
    ifrt_FreeClient(client)
}

/// As `ClientNumDevices`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_client_device_count(client: *mut PjRtClient) -> c_int {
    ClientNumDevices(client)
}

/// As `ClientNumAddressableDevices`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_client_addressable_device_count(client: *mut PjRtClient) -> c_int {
    ClientNumAddressableDevices(client)
}

/// As `ClientGetDevices`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_client_devices(
    client: *mut PjRtClient,
    out_devices: *mut *mut PjRtDevice,
) {
    unsafe { ClientGetDevices(client, out_devices) }
}

/// As `ClientGetDevices`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_client_all_devices(
    client: *mut PjRtClient,
    out_devices: *mut *mut PjRtDevice,
) {
    unsafe { ClientGetDevices(client, out_devices) }
}

/// As `ClientGetAddressableDevices`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_client_addressable_devices(
    client: *mut PjRtClient,
    out_devices: *mut *mut PjRtDevice,
) {
    unsafe { ClientGetAddressableDevices(client, out_devices) }
}

/// As `ClientGetDevice`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_client_lookup_device(
    client: *mut PjRtClient,
    dev_id: c_int,
) -> *mut PjRtDevice {
    ClientGetDevice(client, dev_id)
}

/// As `ClientGetDevice`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_ClientGetDevice(
    client: *mut PjRtClient,
    idx: c_int,
) -> *mut PjRtDevice {
    ClientGetDevice(client, idx)
}

/// As `ClientGetAddressableDevice`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_client_lookup_addressable_device(
    client: *mut PjRtClient,
    local_hw_id: c_int,
) -> *mut PjRtDevice {
    ClientGetAddressableDevice(client, local_hw_id)
}

/// As `ClientGetAddressableDevice`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_ClientGetAddressableDevice(
    client: *mut PjRtClient,
    idx: c_int,
) -> *mut PjRtDevice {
    ClientGetAddressableDevice(client, idx)
}

/// As `ClientProcessIndex`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_ClientProcessIndex(client: *mut PjRtClient) -> c_int {
    ClientProcessIndex(client)
}

/// As `ClientGetPlatformName`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_ClientGetPlatformName(client: *mut PjRtClient) -> *mut c_char {
    ClientGetPlatformName(client)
}

/// As `PjRtDeviceGetGlobalDeviceId`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_DeviceGetGlobalDeviceId(device: *mut PjRtDevice) -> i64 {
    PjRtDeviceGetGlobalDeviceId(device)
}

/// As `PjRtDeviceGetLocalHardwareId`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_DeviceGetLocalHardwareId(device: *mut PjRtDevice) -> i64 {
    PjRtDeviceGetLocalHardwareId(device)
}

/// As `DeviceGetKind`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_DeviceGetKind(device: *mut PjRtDevice) -> *mut c_char {
    DeviceGetKind(device)
}

/// As `DeviceToClient`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_DeviceToClient(device: *mut PjRtDevice) -> *mut PjRtClient {
    DeviceToClient(device)
}

/// As `pjrt_device_is_addressable`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_DeviceIsAddressable(device: *mut PjRtDevice) -> bool {
    pjrt_device_is_addressable(device)
}

/// As `PjRtDeviceGetAllocatorStats`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_device_get_allocator_stats(
    device: *mut PjRtDevice,
    jlstats: *mut MemoryStats,
) {
    unsafe { PjRtDeviceGetAllocatorStats(device, jlstats) }
}
