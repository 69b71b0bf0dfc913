//! Compiling, saving and running programs.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use smallvec::SmallVec;

use super::boundary::{guard, guard_free};
use super::buffer::PjRtBuffer;
use super::client::PjRtClient;
use super::convert::{count, malloc_copy, output, path, slice, slice_mut};
use super::device::PjRtDevice;
use super::future::FutureType;
use super::handle::{Handle, handle};
use crate::error::{Context, Result};
use crate::ifrt::ArrayExecutable;
use crate::runtime::{Executable, Options, Shape, Source, debug_options_for_host, saved};

/// A compiled program. Any number of threads may run it at once.
pub struct PjRtLoadedExecutable;
handle!(PjRtLoadedExecutable => ArrayExecutable, "an executable");

impl PjRtLoadedExecutable {
    pub fn open(executable: Arc<Executable>) -> *mut Self {
        Self::new(ArrayExecutable::new(executable).into())
    }
}

/// The type and dimensions of a parameter or a result, on each device.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ReactantShape {
    /// A `ReactantElementType`.
    pub element_type: i32,
    pub rank: usize,
    /// Borrowed until the executable is freed.
    pub dims: *const i64,
    /// The size of such an array on the host.
    pub bytes: usize,
}

/// Compiles StableHLO, as text or bytecode, or all that JAX's `Exported.serialize()` gives. `options`
/// is a `CompileOptionsProto`, or NULL for the first device with XLA's defaults. Free the result with
/// `ExecutableFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantCompile(
    client: *mut PjRtClient,
    code: *const c_char,
    code_size: usize,
    options: *const c_char,
    options_size: usize,
) -> *mut PjRtLoadedExecutable {
    let (ranks, dims) = (std::ptr::null(), std::ptr::null());
    unsafe {
        ReactantCompileForShapes(client, code, code_size, 0, ranks, dims, options, options_size)
    }
}

/// As `ReactantCompile`, for a program with symbolic sizes. Argument `i` has the `ranks[i]` dimensions
/// at `dims[i]`, which are those of the whole array if it is sharded. Sizes that break the program's
/// constraints are an error. A program with no symbolic sizes takes no notice of the shapes.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantCompileForShapes(
    client: *mut PjRtClient,
    code: *const c_char,
    code_size: usize,
    num_args: usize,
    ranks: *const usize,
    dims: *const *const i64,
    options: *const c_char,
    options_size: usize,
) -> *mut PjRtLoadedExecutable {
    guard(|| unsafe {
        let (client, source) =
            (PjRtClient::get(client)?, Source::new(slice(code.cast(), code_size, "code")?)?);
        let each = slice(ranks, num_args, "ranks")?.iter().zip(slice(dims, num_args, "dims")?);
        let shapes = each.map(|(&rank, &dims)| Ok(slice(dims, rank, "an entry of dims")?.into()));
        let source = source.with_shapes(shapes.collect::<Result<_>>()?);
        Executable::compile(&client, source, read_options(options.cast(), options_size)?)
            .map(PjRtLoadedExecutable::open)
    })
}

pub(super) unsafe fn read_options(options: *const u8, size: usize) -> Result<Options> {
    match unsafe { slice(options, size, "options") }? {
        [] => Ok(Options::default()),
        bytes => Options::decode(bytes),
    }
}

/// XLA's default `DebugOptions` with `XLA_FLAGS` applied, to edit and put in compile options. It
/// loads the CPU plugin. Free the `*size` bytes with `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantGetDebugOptions(size: *mut usize) -> *mut c_void {
    guard(|| unsafe { give(&debug_options_for_host()?, size) })
}

/// The default `CompileOptionsProto`. Free the `*size` bytes with `free`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantGetCompileOptions(size: *mut usize) -> *mut c_void {
    guard(|| unsafe { give(&Options::default().encode(), size) })
}

unsafe fn give(bytes: &[u8], size: *mut usize) -> Result<*mut c_void> {
    *unsafe { output(size, "size") }? = bytes.len();
    Ok(malloc_copy(bytes)?.cast())
}

/// Writes an executable to a file, with its StableHLO. A program that holds an address of this
/// process is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantExecutableSave(
    exec: *mut PjRtLoadedExecutable,
    file: *const c_char,
) {
    guard(|| saved::save(&*PjRtLoadedExecutable::get(exec)?, &unsafe { path(file, "file") }?))
}

/// Opens a saved executable, and compiles it again if the plugin or the machine differs. The file
/// holds machine code: trust it as you would a shared library. Free the result with `ExecutableFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantExecutableLoad(
    client: *mut PjRtClient,
    file: *const c_char,
) -> *mut PjRtLoadedExecutable {
    guard(|| {
        saved::load(&PjRtClient::get(client)?, &unsafe { path(file, "file") }?)
            .map(PjRtLoadedExecutable::open)
    })
}

/// Frees an executable. Executions that are running go on.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ExecutableFree(exec: *mut PjRtLoadedExecutable) {
    guard_free(|| PjRtLoadedExecutable::free(exec))
}

/// The executable's client: the handle that was returned when it was made.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PjRtLoadedExecutableGetClient(
    exec: *mut PjRtLoadedExecutable,
) -> *mut PjRtClient {
    guard(|| Ok(PjRtClient::of(PjRtLoadedExecutable::get(exec)?.client())))
}

/// The number of replicas that it was compiled for.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PjRtLoadedExecutableNumReplicas(exec: *mut PjRtLoadedExecutable) -> c_int {
    guard(|| Ok(PjRtLoadedExecutable::get(exec)?.num_replicas as c_int))
}

/// The number of partitions that it was compiled for.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PjRtLoadedExecutableNumPartitions(
    exec: *mut PjRtLoadedExecutable,
) -> c_int {
    guard(|| Ok(PjRtLoadedExecutable::get(exec)?.num_partitions as c_int))
}

/// The number of the program's parameters.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantExecutableNumParameters(exec: *mut PjRtLoadedExecutable) -> usize {
    guard(|| Ok(PjRtLoadedExecutable::get(exec)?.signature()?.parameters.len()))
}

/// The number of the program's results.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantExecutableNumResults(exec: *mut PjRtLoadedExecutable) -> usize {
    guard(|| Ok(PjRtLoadedExecutable::get(exec)?.num_results))
}

/// The shape of a parameter, counting from 0.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantExecutableGetParameterShape(
    exec: *mut PjRtLoadedExecutable,
    index: usize,
) -> ReactantShape {
    guard(|| {
        describe(&PjRtLoadedExecutable::get(exec)?.signature()?.parameters, index, "parameters")
    })
}

/// The shape of a result, counting from 0.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantExecutableGetResultShape(
    exec: *mut PjRtLoadedExecutable,
    index: usize,
) -> ReactantShape {
    guard(|| describe(&PjRtLoadedExecutable::get(exec)?.signature()?.results, index, "results"))
}

fn describe(shapes: &[Arc<Shape>], index: usize, what: &str) -> Result<ReactantShape> {
    let Some(shape) = shapes.get(index) else {
        bail!(OutOfRange, "the program has {} {what}, and index is {index}", shapes.len());
    };
    let (element_type, dims) = (shape.element_type() as i32, shape.dims());
    Ok(ReactantShape { element_type, rank: dims.len(), dims: dims.as_ptr(), bytes: shape.bytes() })
}

/// Runs a program on one device. It checks the count, type, shape and device of the arguments.
///
/// An argument is donated if its flag in `is_arg_donatable` is set and the program aliases it to a
/// result. It must then only be freed. NULL donates nothing.
///
/// Fills `op_results`, and `future_results` with a future for each result; the host frees both. Sets
/// `*futures` to whether it gave futures. Both of these may be NULL: reading a result waits anyway.
///
/// A small program runs before this returns, and then its failure is this call's. Any other's sticks
/// to its futures and its results. A program with no results is always awaited.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn XLAExecuteSharded(
    exec: *mut PjRtLoadedExecutable,
    num_args: c_int,
    op_args: *const *mut PjRtBuffer,
    device: *mut PjRtDevice,
    is_arg_donatable: *const u8,
    num_results: c_int,
    op_results: *mut *mut PjRtBuffer,
    futures: *mut u8,
    future_results: *mut *mut FutureType,
) {
    let call = Execution {
        exec,
        num_args,
        op_args,
        is_arg_donatable,
        num_results,
        op_results,
        futures,
        future_results,
    };
    guard(|| unsafe { call.run(Some(device)) })
}

/// As `XLAExecuteSharded`, on all of the program's devices in this process: each replica's partitions
/// in turn. `op_args` has the first device's arguments, then the next's, and so do the results.
/// `num_results` and the flags are those of one device.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn XLAExecute(
    exec: *mut PjRtLoadedExecutable,
    op_args_len: c_int,
    op_args: *const *mut PjRtBuffer,
    is_arg_donatable: *const u8,
    num_results: c_int,
    op_results: *mut *mut PjRtBuffer,
    futures: *mut u8,
    future_results: *mut *mut FutureType,
) {
    let call = Execution {
        exec,
        num_args: op_args_len,
        op_args,
        is_arg_donatable,
        num_results,
        op_results,
        futures,
        future_results,
    };
    guard(|| unsafe { call.run(None) })
}

#[derive(Clone, Copy)]
struct Execution {
    exec: *mut PjRtLoadedExecutable,
    num_args: c_int,
    op_args: *const *mut PjRtBuffer,
    is_arg_donatable: *const u8,
    num_results: c_int,
    op_results: *mut *mut PjRtBuffer,
    futures: *mut u8,
    future_results: *mut *mut FutureType,
}

impl Execution {
    #[inline]
    unsafe fn run(self, device: Option<*mut PjRtDevice>) -> Result<()> {
        if let Some(futures) = unsafe { self.futures.as_mut() } {
            *futures = 0;
        }
        let executable = PjRtLoadedExecutable::get(self.exec)?;
        // Naming the program's one device is the same as naming none, and saves a lookup.
        let is_other = |&device: &_| !matches!(&executable.devices[..], [own] if PjRtDevice::of(own) == device);
        let device =
            device.filter(is_other).map(|device| PjRtDevice::device(device)).transpose()?;
        let devices = if device.is_some() { 1 } else { executable.devices.len().max(1) };
        let (num_args, num_results) =
            (count(self.num_args, "num_args")?, count(self.num_results, "num_results")?);
        executable.check_counts(devices, num_args, num_results)?;
        let results = unsafe { slice_mut(self.op_results, devices * num_results, "op_results") }?;

        let mut arguments = SmallVec::<[_; 8]>::with_capacity(num_args);
        for (index, &handle) in
            unsafe { slice(self.op_args, num_args, "op_args") }?.iter().enumerate()
        {
            arguments.push(PjRtBuffer::get(handle).context(|| format!("argument {index}"))?);
        }
        let donatable = SmallVec::<[u8; 32]>::from_slice(unsafe {
            crate::pjrt::slice(self.is_arg_donatable, num_args / devices)
        });
        let launch = executable.execute(device.as_ref(), &arguments, &donatable)?;

        for (handle, buffer) in results.iter_mut().zip(launch.results) {
            *handle = PjRtBuffer::new(buffer);
        }
        if !self.futures.is_null() && !self.future_results.is_null() {
            for index in 0..results.len() {
                let future = FutureType::new(launch.futures[index / num_results].clone());
                unsafe { self.future_results.add(index).write(future) };
            }
            unsafe { self.futures.write(1) };
        }
        Ok(())
    }
}
