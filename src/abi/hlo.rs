//! HLO modules.

use super::boundary::{guard, guard_free};
use super::convert::output;
use super::executable::PjRtLoadedExecutable;
use super::handle::{Handle, handle};
use crate::runtime::hlo::Module;

/// A program in XLA's own form.
pub struct HeldHloModule;
handle!(HeldHloModule => Module, "an HLO module");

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
        *module = HeldHloModule::new(Module::of(PjRtLoadedExecutable::get(exec)?));
        *count = 1;
        Ok(())
    })
}

/// Frees a module.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn FreeHloModule(hlo_module: *mut HeldHloModule) {
    guard_free(|| HeldHloModule::free(hlo_module))
}
