//! Executables and futures.

use std::ffi::{c_char, c_int};

use super::array::{HeldIfrtArray, retain};
use crate::abi::boundary::guard;
use crate::abi::client::PjRtClient;
use crate::abi::compiler::{ClientCompile, ClientCompileWithProto};
use crate::abi::convert::{count, slice, slice_mut};
use crate::abi::executable::*;
use crate::abi::future::*;
use crate::abi::handle::Handle;
use crate::abi::sharding_op::*;
use crate::compiler::mlir::MlirModule;
use crate::ifrt::pending_shards;

/// As `XLAExecute`, on whole arrays, whose types, sizes and shardings must be the program's. Where
/// there are replicas, each device takes whatever shard it has, and the results are manually sharded.
///
/// Sets `*futures`, and `*status` to one future for all devices. Both may be NULL. If a result is cut
/// unevenly, this waits for the execution.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_loaded_executable_execute(
    exec: *mut PjRtLoadedExecutable,
    num_args: c_int,
    op_args: *const *mut HeldIfrtArray,
    is_arg_donatable: *const u8,
    num_results: c_int,
    op_results: *mut *mut HeldIfrtArray,
    futures: *mut u8,
    status: *mut *mut FutureType,
) {
    guard(|| unsafe {
        let mut unwanted = 0;
        let has_future = futures.as_mut().unwrap_or(&mut unwanted);
        *has_future = 0;
        let (executable, num_args) =
            (PjRtLoadedExecutable::get(exec)?, count(num_args, "num_args")?);
        let num_results = count(num_results, "num_results")?;
        executable.check_counts(1, num_args, num_results)?;
        let handles = slice_mut(op_results, num_results, "op_results")?;
        let arguments = retain(slice(op_args, num_args, "op_args")?, "argument", |handle| {
            HeldIfrtArray::get(handle)
        })?;
        let donatable = crate::pjrt::slice(is_arg_donatable, num_args).to_vec();
        pending_shards::forget();

        let (results, future) = executable.execute_arrays(&arguments, &donatable)?;
        for (handle, array) in handles.iter_mut().zip(results) {
            *handle = HeldIfrtArray::new(array.into());
        }
        if let Some(status) = status.as_mut() {
            *status = FutureType::interned(future);
            *has_future = 1;
        }
        Ok(())
    })
}

/// As `ClientCompileWithProto`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_compile_with_proto(
    client: *mut PjRtClient,
    module: MlirModule,
    options: *const c_char,
    options_size: usize,
) -> *mut PjRtLoadedExecutable {
    unsafe { ClientCompileWithProto(client, module, options, options_size) }
}

/// As `ClientCompile`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_compile(
    client: *mut PjRtClient,
    module: MlirModule,
    device_id: i64,
    mesh_ids: *const i64,
    num_mesh_ids: i64,
    xla_gpu_cuda_data_dir: *const c_char,
    use_shardy_partitioner: bool,
    num_replicas: i64,
    num_partitions: i64,
    use_spmd_partitioning: bool,
    kernel_cache_enabled: bool,
    kernel_cache_path: *const c_char,
    autotune_cache_enabled: bool,
    autotune_cache_path: *const c_char,
    process_id: c_int,
    enable_enzyme_comms: bool,
) -> *mut PjRtLoadedExecutable {
    unsafe {
        ClientCompile(
            client,
            module,
            device_id,
            mesh_ids,
            num_mesh_ids,
            xla_gpu_cuda_data_dir,
            use_shardy_partitioner,
            num_replicas,
            num_partitions,
            use_spmd_partitioning,
            kernel_cache_enabled,
            kernel_cache_path,
            autotune_cache_enabled,
            autotune_cache_path,
            process_id,
            enable_enzyme_comms,
        )
    }
}

/// As `ExecutableFree`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_loaded_executable_dtor(exec: *mut PjRtLoadedExecutable) {
    ExecutableFree(exec)
}

/// As `ExecutableFree`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_pjrt_loaded_executable_dtor(exec: *mut PjRtLoadedExecutable) {
    ExecutableFree(exec)
}

/// As `PjRtLoadedExecutableGetClient`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_loaded_executable_client(
    exec: *mut PjRtLoadedExecutable,
) -> *mut PjRtClient {
    PjRtLoadedExecutableGetClient(exec)
}

/// As `PjRtLoadedExecutableGetParameterShardings`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_loaded_executable_get_parameter_shardings(
    exec: *mut PjRtLoadedExecutable,
    op_shardings: *mut *mut OpSharding,
    num_op_shardings: i32,
) {
    unsafe { PjRtLoadedExecutableGetParameterShardings(exec, op_shardings, num_op_shardings) }
}

/// As `PjRtLoadedExecutableGetOuputShardings`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_loaded_executable_get_output_shardings(
    exec: *mut PjRtLoadedExecutable,
    op_shardings: *mut *mut OpSharding,
    num_op_shardings: i32,
) {
    unsafe { PjRtLoadedExecutableGetOuputShardings(exec, op_shardings, num_op_shardings) }
}

/// The number of devices that it runs on, those of other processes included.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_loaded_executable_num_devices(
    exec: *mut PjRtLoadedExecutable,
) -> i32 {
    guard(|| {
        let executable = PjRtLoadedExecutable::get(exec)?;
        Ok((executable.num_replicas * executable.num_partitions) as i32)
    })
}

/// As `FreeFuture`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_free_future(future: *mut FutureType) {
    FreeFuture(future)
}

/// As `FutureIsReady`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_future_is_ready(future: *mut FutureType) -> u8 {
    FutureIsReady(future)
}

/// As `FutureAwait`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_future_await(future: *mut FutureType) {
    guard(|| {
        let running = FutureType::get(future)?;
        running.wait()?;
        // Reactant.jl never frees the handle, so let go of all that is behind it.
        if let Some(done) = running.shared_stand_in() {
            FutureType::replace(future, done);
        }
        Ok(())
    })
}
