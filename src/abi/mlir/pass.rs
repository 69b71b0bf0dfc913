//! Pass managers, and Enzyme's list of rewrite patterns.

use std::ffi::{c_char, c_void};

use crate::abi::boundary::{guard, guard_free};
use crate::abi::convert::{malloc_copy, output, slice, text};
use crate::compiler::enzyme::patterns::{self, EnzymeXLATransformPassesOptions};
use crate::compiler::mlir::*;
use crate::compiler::{pass_manager, pipeline};
use crate::error::Result;

/// Hands text to a host's callback.
unsafe fn write(text: &str, callback: MlirStringCallback, data: *mut c_void) {
    if let Some(callback) = callback {
        unsafe { callback(StringRef::from(text).for_call(), data) }
    }
}

/// MLIR's convention for a pipeline that does not parse: the reason goes to the callback.
unsafe fn parsed(
    outcome: Result<()>,
    callback: MlirStringCallback,
    data: *mut c_void,
) -> Result<MlirLogicalResult> {
    Ok(outcome.inspect_err(|error| unsafe { write(&error.message, callback, data) }).is_ok().into())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPassManagerCreate(context: MlirContext) -> MlirPassManager {
    guard(|| Ok(pass_manager::create(context.checked()?, "any").into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPassManagerCreateOnOperation(
    context: MlirContext,
    anchor: MlirStringRef,
) -> MlirPassManager {
    guard(|| Ok(pass_manager::create(context.checked()?, &anchor.text()).into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPassManagerDestroy(manager: MlirPassManager) {
    guard_free(|| pass_manager::destroy(manager.into()));
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPassManagerGetAsOpPassManager(
    manager: MlirPassManager,
) -> MlirOpPassManager {
    manager.into()
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPassManagerGetNestedUnder(
    manager: MlirPassManager,
    operation: MlirStringRef,
) -> MlirOpPassManager {
    guard(|| pass_manager::nest(manager.into(), &operation.text()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirOpPassManagerGetNestedUnder(
    manager: MlirOpPassManager,
    operation: MlirStringRef,
) -> MlirOpPassManager {
    guard(|| pass_manager::nest(manager, &operation.text()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPassManagerAddOwnedPass(
    manager: MlirPassManager,
    pass: MlirPass,
) {
    guard(|| pass_manager::add_owned(manager.into(), pass.checked()?));
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirOpPassManagerAddOwnedPass(
    manager: MlirOpPassManager,
    pass: MlirPass,
) {
    guard(|| pass_manager::add_owned(manager, pass.checked()?));
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirOpPassManagerAddPipeline(
    manager: MlirOpPassManager,
    text: MlirStringRef,
    callback: MlirStringCallback,
    data: *mut c_void,
) -> MlirLogicalResult {
    guard(|| {
        let added =
            pipeline::parse(&text.text()).and_then(|passes| pass_manager::add(manager, passes));

        unsafe { parsed(added, callback, data) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirParsePassPipeline(
    manager: MlirOpPassManager,
    text: MlirStringRef,
    callback: MlirStringCallback,
    data: *mut c_void,
) -> MlirLogicalResult {
    guard(|| unsafe { parsed(pass_manager::replace(manager, &text.text()), callback, data) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPrintPassPipeline(
    manager: MlirOpPassManager,
    callback: MlirStringCallback,
    data: *mut c_void,
) {
    guard(|| pass_manager::text(manager).map(|text| unsafe { write(&text, callback, data) }));
}

/// The verifier is always on: the worker cannot turn it off.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPassManagerEnableVerifier(
    _manager: MlirPassManager,
    _enable: bool,
) {
}

/// Prints the whole module to stderr. MLIR's further arguments are not read, because Reactant.jl
/// passes only some of them.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPassManagerEnableIRPrinting(
    manager: MlirPassManager,
    before_all: bool,
    after_all: bool,
) {
    guard(|| pass_manager::print_modules(manager.into(), before_all, after_all));
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirPassManagerRunOnOp(
    manager: MlirPassManager,
    operation: MlirOperation,
) -> MlirLogicalResult {
    guard(|| Ok(pass_manager::run(manager.into(), operation.checked()?).into()))
}

/// Free both lists with `enzymexlaFreeTransformPassesList`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn enzymexlaGetTransformPassesList(
    options: *const EnzymeXLATransformPassesOptions,
    main: *mut *mut c_char,
    lowering: *mut *mut c_char,
) {
    guard(|| unsafe {
        let (main, lowering) = (output(main, "main")?, output(lowering, "lowering")?);
        let options = &slice(options, 1, "options")?[0];
        let excluded =
            slice(options.excluded_passes, options.num_excluded_passes, "excluded_passes")?;
        let excluded = excluded.iter().map(|&name| text(name, "an excluded pass"));
        let lists = patterns::lists(options, &excluded.collect::<Result<Vec<_>>>()?)?;
        (*main, *lowering) = (malloc_copy(lists.0)?, malloc_copy(lists.1)?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn enzymexlaFreeTransformPassesList(list: *mut c_char) {
    unsafe { libc::free(list.cast()) }
}
