//! HLO modules, and what a compiled program costs.

use std::ffi::c_char;
use std::sync::Arc;

use super::boundary::{guard, guard_free};
use super::client::PjRtClient;
use super::convert::{malloc_copy, output, text};
use super::executable::PjRtLoadedExecutable;
use super::handle::Handle;
use super::hlo_graph::{HeldHloModule, style};
use crate::compiler::mlir::MlirModule;
use crate::hlo::Module;
use crate::runtime::{Cost, MemoryUsage};

/// Stores the executable's optimized module in `*hlo_modules`, and 1 in `*nmodules`: all partitions
/// run the same one. Free it with `FreeHloModule`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PjRtLoadedExecutableGetHloModules(
    exec: *mut PjRtLoadedExecutable,
    hlo_modules: *mut *mut HeldHloModule,
    nmodules: *mut i32,
) {
    guard(|| unsafe {
        let (count, module) = (output(nmodules, "nmodules")?, output(hlo_modules, "hlo_modules")?);
        *count = 0;
        let executable = Arc::clone(&**PjRtLoadedExecutable::get(exec)?);
        (*module, *count) = (HeldHloModule::open(Module::of(executable)), 1);
        Ok(())
    })
}

/// As `PjRtLoadedExecutableGetHloModules`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_loaded_executable_get_hlo_modules(
    exec: *mut PjRtLoadedExecutable,
    hlo_modules: *mut *mut HeldHloModule,
    nmodules: *mut i32,
) {
    unsafe { PjRtLoadedExecutableGetHloModules(exec, hlo_modules, nmodules) }
}

/// StableHLO as HLO, before XLA's optimizations. It leaves `module` as it is. Free the result
/// with `FreeHloModule`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn convertMlirModuleToHloModule(module: MlirModule) -> *mut HeldHloModule {
    guard(|| Module::convert(module).map(HeldHloModule::open))
}

/// Parses HLO text. Free the result with `FreeHloModule`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn parseAndReturnUnverifiedHloModule(
    hlo: *const c_char,
) -> *mut HeldHloModule {
    guard(|| Module::parse(unsafe { text(hlo, "hlo") }?.into()).map(HeldHloModule::open))
}

/// Frees a module, with its computations and instructions.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn FreeHloModule(hlo_module: *mut HeldHloModule) {
    guard_free(|| HeldHloModule::free(hlo_module))
}

/// XLA's text of a module: in full for `print_options` 0, short for 1, canonical for 2, and a
/// fingerprint for 3 and 4. Free the result with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn HloModuleToString(
    hlo_module: *mut HeldHloModule,
    print_options: i32,
) -> *mut c_char {
    guard(|| malloc_copy(HeldHloModule::get(hlo_module)?.module.text(style(print_options)?)?))
}

/// XLA's cost analysis of a module.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn pjrt_hlo_module_cost_analysis_properties(
    client: *mut PjRtClient,
    hlo_module: *mut HeldHloModule,
    properties: *mut Cost,
) {
    guard(|| {
        PjRtClient::get(client)?;
        let cost = HeldHloModule::get(hlo_module)?.module.cost()?;
        *unsafe { output(properties, "properties") }? = cost;
        Ok(())
    })
}

/// As `pjrt_hlo_module_cost_analysis_properties`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_hlo_module_cost_analysis_properties(
    client: *mut PjRtClient,
    hlo_module: *mut HeldHloModule,
    properties: *mut Cost,
) {
    unsafe { pjrt_hlo_module_cost_analysis_properties(client, hlo_module, properties) }
}

/// The memory that a program needs on each device.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantExecutableGetMemoryUsage(
    exec: *mut PjRtLoadedExecutable,
) -> MemoryUsage {
    guard(|| PjRtLoadedExecutable::get(exec)?.pjrt.memory_usage())
}
