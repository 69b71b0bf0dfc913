//! Upstream's doors to the LLVM that it links. We link none, so most of them refuse.

use std::ffi::{c_char, c_int, c_void};

use crate::abi::boundary::guard;
use crate::abi::convert::malloc_copy;
use crate::abi::refused::refuse;
use crate::compiler::enzyme::NO_KERNELS;
use crate::compiler::mlir::*;

const NO_EXPORT: &str = "this library cannot compile to LLVM IR, as XLA's LLVM is inside the \
    plugin. To see its output, set XLA_FLAGS=--xla_dump_to=FOLDER";

/// The target that this library was built for, as LLVM names it. Free it with `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn GetDefaultTargetTriple() -> *mut c_char {
    guard(|| malloc_copy(env!("TARGET")))
}

/// Does nothing. It names a symbol for the `lower-jit` pass, and programs that need that pass are
/// refused.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn EnzymeJaXMapSymbol(_name: *const c_char, _address: *mut c_void) {}

/// Does nothing. Upstream's handler calls CPU code that `lower-jit` made.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn RegisterEnzymeXLACPUHandler() {}

/// Does nothing. Upstream's handler calls GPU code that `lower-jit` made.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn RegisterEnzymeXLAGPUHandler() {}

/// Always fails: the MLIR provider cannot import LLVM IR.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ConvertLLVMToMLIR(
    _module: *mut c_void,
    _context: MlirContext,
) -> MlirModule {
    refuse("ConvertLLVMToMLIR", NO_KERNELS)
}

/// Always fails: the MLIR provider cannot import LLVM IR.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ConvertLLVMStrToMLIR(
    _text: *const c_char,
    _context: MlirContext,
) -> MlirModule {
    refuse("ConvertLLVMStrToMLIR", NO_KERNELS)
}

/// Always fails: the MLIR provider cannot import LLVM IR.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ConvertLLVMBCToMLIR(
    _bitcode: *const u8,
    _size: usize,
    _context: MlirContext,
) -> MlirModule {
    refuse("ConvertLLVMBCToMLIR", NO_KERNELS)
}

/// Fails, since LLVM is inside the plugin, for any option but `--nvptx-fma-level=1`. Reactant.jl gives
/// that after making a GPU client, and it has no effect: XLA resets LLVM's options for its compiles.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantLLVMParseCommandLineOptions(
    argc: c_int,
    argv: *const *const c_char,
    _overview: *const c_char,
) {
    use crate::abi::convert::{count, slice, text};
    guard(|| {
        for &argument in unsafe { slice(argv, count(argc, "argc")?, "argv") }?.iter().skip(1) {
            let option = unsafe { text(argument, "an option") }?;
            if option != "--nvptx-fma-level=1" {
                bail!(
                    Unimplemented,
                    "this library holds no LLVM to give {option:?}: give XLA's its options with XLA_FLAGS=--xla_backend_extra_options=..."
                );
            }
        }
        Ok(())
    })
}

/// Always fails: LLVM is inside the plugin.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantCompileMhloToLLVM(
    _text: *const c_char,
    _size: usize,
    _output: *mut *mut c_char,
    _xla_runtime: u8,
    _pipeline: *const c_char,
) -> *mut c_void {
    refuse("ReactantCompileMhloToLLVM", NO_EXPORT)
}

/// Does nothing, as `ReactantCompileMhloToLLVM` returns only NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantFreeLocalExecutable(_executable: *mut c_void) {}

/// Always fails: LLVM is inside the plugin.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantCreateLLVMMod(
    _function: *const c_char,
    _function_size: usize,
    _source: *const c_char,
    _source_size: usize,
    _output_shapes: *const i64,
    _output_ranks: *const usize,
    _output_shape_count: usize,
    _output_names: *const *const c_char,
    _output_name_count: usize,
    _input_shapes: *const i64,
    _input_ranks: *const usize,
    _input_shape_count: usize,
    _input_names: *const *const c_char,
    _input_name_count: usize,
    _arguments: *const *const c_char,
    _argument_count: usize,
    _mode: c_int,
    _language: c_int,
    _xla_runtime: u8,
    _pipeline: *const c_char,
    _module: *mut *mut c_void,
    _context: *mut *mut c_void,
    _offset: *mut usize,
    _scratch_size: *mut usize,
) {
    refuse("ReactantCreateLLVMMod", NO_EXPORT)
}
