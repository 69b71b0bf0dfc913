//! The compiler half: from a host's MLIR module to an executable.

mod ir;
mod llvm;
mod shardy;

use std::ffi::{c_char, c_int};

use super::boundary::guard;
use super::client::PjRtClient;
use super::convert::{count, slice, text};
use super::executable::{PjRtLoadedExecutable, read_options};
use super::handle::Handle;
use crate::compiler::mlir::MlirModule;
use crate::error::Result;
use crate::runtime::{Executable, OptionArguments, Options};

/// Compiles a module, and leaves it as it is. `options` is a `CompileOptionsProto`, or NULL for the
/// first device with XLA's defaults. Free the result with `ExecutableFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ClientCompileWithProto(
    client: *mut PjRtClient,
    module: MlirModule,
    options: *const c_char,
    options_size: usize,
) -> *mut PjRtLoadedExecutable {
    guard(|| compile(client, module, unsafe { read_options(options.cast(), options_size) }?))
}

/// As `ClientCompileWithProto`, for the device `device_id`. If that is negative, it compiles for
/// `mesh_ids`: the first replica's partitions, then the next's. A cache's path is read only if the
/// cache is enabled.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ClientCompile(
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
    guard(|| unsafe {
        let path = |wanted: bool, path, name| wanted.then(|| text(path, name)).transpose();
        let kernel_cache = path(kernel_cache_enabled, kernel_cache_path, "kernel_cache_path")?;
        let autotune_cache =
            path(autotune_cache_enabled, autotune_cache_path, "autotune_cache_path")?;
        let arguments = OptionArguments {
            device: device_id,
            mesh: slice(mesh_ids, count(num_mesh_ids, "num_mesh_ids")?, "mesh_ids")?,
            replicas: num_replicas,
            partitions: num_partitions,
            use_spmd: use_spmd_partitioning,
            use_shardy: use_shardy_partitioner,
            enzyme_comms: enable_enzyme_comms,
            cuda_data_folder: &text(xla_gpu_cuda_data_dir, "xla_gpu_cuda_data_dir")?,
            kernel_cache: kernel_cache.as_deref(),
            autotune_cache: autotune_cache.as_deref(),
            process: process_id,
        };
        compile(client, module, arguments.to_options()?)
    })
}

fn compile(
    client: *mut PjRtClient,
    module: MlirModule,
    options: Options,
) -> Result<*mut PjRtLoadedExecutable> {
    Executable::compile_module(&PjRtClient::get(client)?, module, options)
        .map(PjRtLoadedExecutable::open)
}
