//! What Reactant.jl needs of MLIR beyond its C API.

use std::ffi::c_char;
use std::path::Path;

use crate::abi::boundary::{guard, guard_start_up};
use crate::abi::convert::{self, count, slice, slice_mut, text};
use crate::compiler::mlir::symbols::{self, Slot};
use crate::compiler::mlir::{dialects, lexer, *};
use crate::error::{Context, Result};

/// Adds StableHLO, Shardy and the other dialects that programs use to a registry.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn InitializeRegistry(registry: MlirDialectRegistry) {
    guard_start_up(|| dialects::insert(registry.checked()?));
}

/// Loads MLIR, which registers its passes. Enzyme's start with the first pipeline that runs.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn InitializePasses(_registry: MlirDialectRegistry) {
    guard(|| provider().map(drop));
}

/// Loads those dialects into a context, and admits Enzyme's as unregistered ones.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn RegisterDialects(context: MlirContext) {
    guard(|| dialects::load(context.checked()?));
}

/// The activity of an argument or result of `enzyme.autodiff`: 0 is active, 1 duplicated, 2 constant,
/// 3 duplicated without its value, 4 active without it, and 5 constant without it.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn enzymeActivityAttrGet(
    context: MlirContext,
    activity: i32,
) -> MlirAttribute {
    guard(|| attributes::ACTIVITY.get(context, activity.cast_unsigned()))
}

/// Parses operations onto the end of a block. They are always verified. Invalid
/// code gives a diagnostic and false.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirOperationInject(
    context: MlirContext,
    block: MlirBlock,
    code: MlirStringRef,
    _location: MlirLocation,
    _verify: bool,
) -> bool {
    guard(|| Ok(symbols::inject(context.checked()?, block.checked()?, &code.text()).is_ok()))
}

/// Parses and verifies one operation, which the caller owns. Invalid code gives a diagnostic and
/// a null operation.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirOperationParse(
    context: MlirContext,
    _block: MlirBlock,
    code: MlirStringRef,
    _location: MlirLocation,
    _verify: bool,
) -> MlirOperation {
    guard(|| Ok(context.checked()?.parse_operation(code.text().into_owned())))
}

/// Whether the operation is a function, of any dialect.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirIsFunctionOpInterface(operation: MlirOperation) -> bool {
    guard(|| Ok(symbols::function_type(operation.checked()?).is_some()))
}

/// The type of a function. Any other operation is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirGetFunctionTypeFromOperation(
    operation: MlirOperation,
) -> MlirType {
    guard(|| {
        symbols::function_type(operation.checked()?)
            .ok_or_else(|| error!(InvalidArgument, "{} is not a function", operation.name()))
    })
}

/// The function that holds the operation, or a null operation.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirGetParentOfTypeFunctionOp(
    operation: MlirOperation,
) -> MlirOperation {
    guard(|| Ok(symbols::enclosing_function(operation.checked()?).unwrap_or_default()))
}

/// Sets an attribute on one argument of a `func.func`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantFuncSetArgAttr(
    function: MlirOperation,
    index: isize,
    name: MlirStringRef,
    value: MlirAttribute,
) {
    guard(|| {
        symbols::set_attribute(function.checked()?, Slot::Argument(index), name, value.checked()?)
    });
}

/// Sets an attribute on one result of a `func.func`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantFuncSetResultAttr(
    function: MlirOperation,
    index: isize,
    name: MlirStringRef,
    value: MlirAttribute,
) {
    guard(|| {
        symbols::set_attribute(function.checked()?, Slot::Result(index), name, value.checked()?)
    });
}

/// Moves the symbols of `source` into `target`, as private ones, and renames those that clash.
/// Returns the one that was called `entry`. The caller still owns `source`, which is then empty.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn LinkInModule(
    target: MlirModule,
    source: MlirModule,
    entry: *const c_char,
) -> MlirOperation {
    guard(|| {
        let entry = unsafe { text(entry, "entry") }?;
        symbols::link(target.checked()?.operation(), source.checked()?.operation(), &entry)
    })
}

/// Splits MLIR text into at most `capacity` tokens, and returns their number.
///  
/// The kinds are 1 `%value`, 2 `@symbol`, 3 `^block`, 4 string, 5 punctuation, 6 keyword,
/// 7 identifier, 8 `#attribute`, 9 `!type`, 10 number, 11 integer type, and -1 for an error.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantLexMLIR(
    _context: MlirContext,
    input: *const c_char,
    length: i32,
    kinds: *mut i32,
    offsets: *mut i32,
    lengths: *mut i32,
    capacity: i32,
) -> i32 {
    guard(|| {
        let (length, capacity) = (count(length, "length")?, count(capacity, "capacity")?);
        let (input, kinds, offsets, lengths) = unsafe {
            (
                slice(input.cast::<u8>(), length, "input")?,
                slice_mut(kinds, capacity, "kinds")?,
                slice_mut(offsets, capacity, "offsets")?,
                slice_mut(lengths, capacity, "lengths")?,
            )
        };
        let mut count = 0;
        for token in lexer::tokens(input).take(kinds.len()) {
            (kinds[count], offsets[count], lengths[count]) =
                (token.kind as i32, token.span.start as i32, token.span.len() as i32);
            count += 1;
        }
        Ok(count as i32)
    })
}

/// Prints an operation to stderr.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn dump_op(operation: MlirOperation) {
    guard(|| {
        eprintln!("{}", operation.checked()?.text(Form::Custom { locations: false }));
        Ok(())
    });
}

/// Prints a value to stderr.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn dump_mval(value: MlirValue) {
    guard(|| {
        eprintln!("{}", value.checked()?.text());
        Ok(())
    });
}

/// Writes an operation to a file, with its locations.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn dump_operation(operation: MlirOperation, path: *const c_char) {
    guard(|| {
        let path = unsafe { convert::path(path, "path") }?;
        write(&path, &operation.checked()?.text(Form::Custom { locations: true }))
    });
}

/// Writes a string to a file.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn dump_string(string: *const c_char, path: *const c_char) {
    guard(|| {
        let (string, path) = unsafe { (text(string, "string")?, convert::path(path, "path")?) };
        write(&path, &string)
    });
}

fn write(path: &Path, text: &str) -> Result<()> {
    crate::host::os::limits::writing(|| std::fs::write(path, text))
        .context(|| format!("cannot write {}", path.display()))
}
