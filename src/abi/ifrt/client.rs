//! Clients and devices.

use std::ffi::{c_char, c_int};

use crate::abi::boundary::{guard_free, guard_into};
use crate::abi::client::*;
use crate::abi::cuda::MakeGPUClient;
use crate::abi::device::*;
use crate::abi::distributed::{HeldDistributedRuntimeClient, node};
use crate::abi::handle::Handle;
use crate::abi::plugin::load_tpu;
use crate::ifrt::pending_shards;
use crate::runtime::{Client, MemoryStats};

/// As `MakeCPUClient`. There must be one node, so `distributed_runtime_client` is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_make_pjrt_cpu_client(
    asynchronous: u8,
    node_id: c_int,
    num_nodes: c_int,
    distributed_runtime_client: *mut HeldDistributedRuntimeClient,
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

/// As `MakeGPUClient`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_make_pjrt_gpu_client(
    node_id: c_int,
    num_nodes: c_int,
    allowed_devices: *const i64,
    num_allowed_devices: i64,
    memory_fraction: f64,
    preallocate: bool,
    platform_name: *const c_char,
    error: *mut *const c_char,
    distributed_runtime_client: *mut HeldDistributedRuntimeClient,
) -> *mut PjRtClient {
    unsafe {
        MakeGPUClient(
            node_id,
            num_nodes,
            allowed_devices,
            num_allowed_devices,
            memory_fraction,
            preallocate,
            platform_name,
            error,
            distributed_runtime_client,
        )
    }
}

/// As `MakeTPUClient`. With several nodes, the plugin gets the key-value store of their job.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_make_pjrt_tpu_client(
    tpu_path: *const c_char,
    error: *mut *const c_char,
    node_id: c_int,
    num_nodes: c_int,
    distributed_runtime_client: *mut HeldDistributedRuntimeClient,
) -> *mut PjRtClient {
    unsafe {
        guard_into(error, || {
            let node = node(node_id, num_nodes, distributed_runtime_client)?;
            Client::for_node(load_tpu(tpu_path)?, &[], &node).map(PjRtClient::open)
        })
    }
}

/// Takes over `pjrt_client`, even on failure. With one node, it returns the same handle. With several,
/// it makes the client anew, so that the plugin gets the key-value store of their job. `key_prefix` is
/// not used.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_pjrt_make_client_with_default_kv_store(
    pjrt_client: *mut PjRtClient,
    node_id: c_int,
    num_nodes: c_int,
    distributed_runtime_client: *mut HeldDistributedRuntimeClient,
    error: *mut *const c_char,
    key_prefix: *const c_char,
) -> *mut PjRtClient {
    let _ = key_prefix;
    let adopt = || {
        let client = PjRtClient::get(pjrt_client)?;
        let node = node(node_id, num_nodes, distributed_runtime_client);
        if node.as_ref().is_ok_and(|node| client.spans(node)) {
            return Ok(pjrt_client);
        }
        PjRtClient::free(pjrt_client);
        client.remake_for(&node?).map(PjRtClient::open)
    };
    unsafe { guard_into(error, adopt) }
}

/// As `FreeClient`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_FreeClient(client: *mut PjRtClient) {
    guard_free(pending_shards::forget_all);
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
