//! NVIDIA GPUs.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::Arc;

use super::boundary::{guard, guard_into};
use super::client::PjRtClient;
use super::convert::{count, output, slice, text};
use super::distributed::{HeldDistributedRuntimeClient, node};
use crate::cuda;
use crate::cuda::DeviceAttribute::*;
use crate::cuda::{Driver, Gpu, KernelAttribute};
use crate::error::Result;
use crate::host::blocking;
use crate::runtime::{Client, GpuOptions};

/// Makes a client on the CUDA plugin, which it looks for at `REACTANT_CUDA_PLUGIN`, then beside this
/// library, then where `reactant-extra install cuda` puts it. NULL for `allowed_devices` allows every
/// GPU, and `platform_name` may be NULL. With more than one node, `distributed_runtime_client` must be
/// connected; the call then waits for the other nodes' calls, and the result keeps the connection
/// alive. Free it with `FreeClient`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn MakeGPUClient(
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
        guard_into(error, || {
            let node = node(node_id, num_nodes, distributed_runtime_client)?;
            gpu_client(
                node,
                allowed_devices,
                num_allowed_devices,
                memory_fraction,
                preallocate,
                platform_name,
            )
            .map(PjRtClient::open)
        })
    }
}

pub(super) unsafe fn gpu_client(
    node: crate::distributed::Node,
    allowed_devices: *const i64,
    num_allowed_devices: i64,
    memory_fraction: f64,
    preallocate: bool,
    platform_name: *const c_char,
) -> Result<Arc<Client>> {
    let length = count(num_allowed_devices, "num_allowed_devices")?;
    let allowed = unsafe { slice(allowed_devices, length, "allowed_devices") }?;
    let name = (!platform_name.is_null()).then(|| unsafe { text(platform_name, "platform_name") });
    Client::gpu(GpuOptions {
        node,
        allowed_devices: (!allowed_devices.is_null()).then(|| allowed.into()),
        memory_fraction,
        preallocate,
        platform_name: name.transpose()?.map(Into::into),
    })
}

/// Fails unless the `CUresult` is 0.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantHandleCuResult(curesult: u32) {
    guard(|| cuda::check(curesult))
}

/// Always 0: no CUDA is linked into this library. It loads nothing.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantHermeticCudaGetVersion() -> i32 {
    guard(|| Ok(0))
}

/// The newest CUDA that the driver supports, such as 13020 for 13.2. With no driver it is 0, which
/// is no error. This and the queries below load the driver.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantCudaDriverGetVersion() -> i32 {
    guard(|| Ok(blocking(|| Driver::load()?.version()).unwrap_or(0)))
}

/// The 9 of compute capability 9.0, for the first GPU.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantCudaDeviceGetComputeCapalilityMajor() -> i32 {
    guard(|| blocking(|| Gpu::new(0)?.attribute(ComputeCapabilityMajor)))
}

/// The 0 of compute capability 9.0, for the first GPU.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantCudaDeviceGetComputeCapalilityMinor() -> i32 {
    guard(|| blocking(|| Gpu::new(0)?.attribute(ComputeCapabilityMinor)))
}

/// The threads in a warp of the first GPU.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantCudaDeviceGetWarpSizeInThreads() -> i32 {
    guard(|| blocking(|| Gpu::new(0)?.attribute(WarpSize)))
}

/// The members of `cudaDeviceProp` that have these names.
#[repr(C)]
pub struct DeviceProperties {
    pub totalGlobalMem: usize,
    pub sharedMemPerBlock: usize,
    pub regsPerBlock: c_int,
    pub warpSize: c_int,
    pub maxThreadsPerBlock: c_int,
    pub maxThreadsDim: [c_int; 3],
    pub maxGridSize: [c_int; 3],
    pub totalConstMem: usize,
    pub major: c_int,
    pub minor: c_int,
    pub multiProcessorCount: c_int,
    pub canMapHostMemory: c_int,
    pub l2CacheSize: c_int,
    pub maxThreadsPerMultiProcessor: c_int,
}

impl DeviceProperties {
    fn of(gpu: Gpu) -> Result<Self> {
        let ask = |attribute| gpu.attribute(attribute);
        Ok(Self {
            totalGlobalMem: gpu.memory()?,
            sharedMemPerBlock: ask(MaxSharedMemoryPerBlock)? as usize,
            regsPerBlock: ask(MaxRegistersPerBlock)?,
            warpSize: ask(WarpSize)?,
            maxThreadsPerBlock: ask(MaxThreadsPerBlock)?,
            maxThreadsDim: [ask(MaxBlockDimX)?, ask(MaxBlockDimY)?, ask(MaxBlockDimZ)?],
            maxGridSize: [ask(MaxGridDimX)?, ask(MaxGridDimY)?, ask(MaxGridDimZ)?],
            totalConstMem: ask(TotalConstantMemory)? as usize,
            major: ask(ComputeCapabilityMajor)?,
            minor: ask(ComputeCapabilityMinor)?,
            multiProcessorCount: ask(MultiprocessorCount)?,
            canMapHostMemory: ask(CanMapHostMemory)?,
            l2CacheSize: ask(L2CacheSize)?,
            maxThreadsPerMultiProcessor: ask(MaxThreadsPerMultiprocessor)?,
        })
    }
}

/// Describes the GPU with this local id.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantCudaDeviceGetProperties(
    jlprops: *mut DeviceProperties,
    device_id: i32,
) {
    guard(|| {
        *unsafe { output(jlprops, "jlprops") }? =
            blocking(|| DeviceProperties::of(Gpu::new(device_id)?))?;
        Ok(())
    })
}

/// Gives a kernel's registers, its spills in 4-byte words, and the most threads in its blocks.
/// `binary` is a cubin, a fatbin or PTX. It is loaded in the thread's context, or else on the first GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantCudaGetRegsSpillsMaxThreadsFromBinary(
    binary: *const c_char,
    fnname: *const c_char,
    regs: *mut i32,
    spills: *mut i32,
    maxThreads: *mut i32,
) {
    use KernelAttribute::{LocalSizeBytes, MaxThreadsPerBlock, NumRegs};
    guard(|| unsafe {
        let image = slice(binary, 1, "binary").map(|_| binary.cast::<c_void>())?;
        let name = CString::new(&*text(fnname, "fnname")?).expect("it was a C string");
        let [registers, local_bytes, threads] = blocking(|| {
            cuda::inspect_kernel(image, &name, [NumRegs, LocalSizeBytes, MaxThreadsPerBlock])
        })?;
        *output(regs, "regs")? = registers;
        *output(spills, "spills")? = local_bytes / 4;
        *output(maxThreads, "maxThreads")? = threads;
        Ok(())
    })
}
