//! How a function refuses, and those that need parts of XLA which no plugin offers.

use std::ffi::{c_char, c_int, c_void};

use super::boundary::guard;
use super::client::PjRtClient;
use super::hlo_graph::HeldHloModule;
use super::hlo_graph::HloInstruction;

const GPU_MODEL: &str = "XLA's GPU performance model is C++ code that no plugin exports. \
    Use cost analysis, or take a profile";
const PROXY: &str = "IFRT's proxy is C++ code that no plugin exports. \
    Run this library on the machine that has the devices";

pub fn refuse<R: Copy + Default>(name: &str, reason: &str) -> R {
    guard(|| bail!(Unimplemented, "{name} is not available: {reason}"))
}

/// Always fails, as there is no GPU performance model.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn CudaGetStreamExecutorDeviceDescription(_device_id: i32) -> *mut c_void {
    refuse("CudaGetStreamExecutorDeviceDescription", GPU_MODEL)
}

/// Always fails, as there is no GPU performance model.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn deviceDescriptionToString(_device: *mut c_void) -> *mut c_char {
    refuse("deviceDescriptionToString", GPU_MODEL)
}

/// Always fails, as there is no GPU performance model.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn CreateGPUPerformanceModel(_device: *mut c_void) -> *mut c_void {
    refuse("CreateGPUPerformanceModel", GPU_MODEL)
}

/// Always fails, as there is no GPU performance model.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn RunAnalysisOnHloModule(_model: *mut c_void, _module: *mut HeldHloModule) {
    refuse("RunAnalysisOnHloModule", GPU_MODEL)
}

/// Always fails, as there is no GPU performance model.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn EstimateRunTimeForInstruction(
    _model: *mut c_void,
    _instruction: *mut HloInstruction,
    _estimate: *mut c_void,
) {
    refuse("EstimateRunTimeForInstruction", GPU_MODEL)
}

/// Always fails, as there is no IFRT proxy.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_proxy_create_client(
    _address: *const c_char,
    _timeout_in_minutes: c_int,
) -> *mut PjRtClient {
    refuse("ifrt_proxy_create_client", PROXY)
}

/// Always fails, as there is no IFRT proxy.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_proxy_grpc_server_address(_server: *mut c_void) -> *mut c_char {
    refuse("ifrt_proxy_grpc_server_address", PROXY)
}

/// Always fails, as there is no IFRT proxy.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_proxy_grpc_server_wait(_server: *mut c_void) {
    refuse("ifrt_proxy_grpc_server_wait", PROXY)
}

/// Does nothing: there is no server to free.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_proxy_grpc_server_dtor(_server: *mut c_void) {}
