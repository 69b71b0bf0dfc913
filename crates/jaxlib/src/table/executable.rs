//! Executables, and what can be asked of one.

use std::ffi::c_char;
use std::sync::{Arc, Mutex, OnceLock};

use super::client::Client;
use super::serve;
use crate::binary::cpp::{self, Span, Unique, Vector};
use crate::binary::xla::Costs;
use crate::binary::{hlo, symbols};
use crate::error::Result;
use reactant_pjrt::sys::*;

/// A `PJRT_LoadedExecutable` and its `PJRT_Executable`s are references to one of these.
pub struct Executable {
    pub raw: Unique,
    pub devices: Span<Raw>,
    pub num_outputs: usize,
    memory_kinds: OnceLock<(Vec<*const c_char>, Vec<usize>)>,
    /// The values point into the costs.
    costs: OnceLock<(Vector<PJRT_NamedValue>, Box<Costs>)>,
    /// Kept from the call that asks for its size until the one that fetches it.
    optimized: Mutex<Option<Vec<u8>>>,
    /// Last, so that it is dropped last.
    _client: Arc<Client>,
}

// SAFETY: XLA's executable may be used from any thread, and the pointers are to what it owns.
unsafe impl Send for Executable {}
// SAFETY: as above.
unsafe impl Sync for Executable {}

impl Executable {
    /// `raw` is a `PjRtLoadedExecutable` of `client`.
    pub unsafe fn handle(raw: Unique, client: Arc<Client>) -> Result<Raw> {
        // SAFETY: passed on to the caller.
        let (devices, shapes) = unsafe {
            (symbols::executable_devices(raw.get()), symbols::executable_output_shapes(raw.get()))
        };
        let executable = Self {
            num_outputs: only(&shapes?.take()?)?.buffer_count(),
            raw,
            devices,
            memory_kinds: OnceLock::new(),
            costs: OnceLock::new(),
            optimized: Mutex::default(),
            _client: client,
        };
        Ok(Arc::into_raw(Arc::new(executable)).cast_mut().cast())
    }

    /// `handle` is live for `'a`.
    #[inline]
    pub unsafe fn of<'a>(handle: Raw) -> &'a Self {
        // SAFETY: passed on to the caller.
        unsafe { &*handle.cast() }
    }

    fn optimized_program(&self) -> Result<Vec<u8>> {
        // SAFETY: the executable is live, and `modules` keeps its module alive.
        unsafe {
            let modules = symbols::executable_modules(self.raw.get())?.take()?;
            hlo::serialize(only(&modules)?.object)
        }
    }
}

/// XLA answers with a list, for executables of several programs. The CPU has none such.
fn only<T>(list: &[T]) -> Result<&T> {
    match list {
        [one] => Ok(one),
        _ => bail!(Unimplemented, "the executable has {} programs, and must have one", list.len()),
    }
}

fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|value| cell.get_or_init(|| value)), Ok)
}

/// `handle` is NULL, or a reference that is the caller's to give up.
unsafe fn release(handle: Raw) {
    if !handle.is_null() {
        // SAFETY: passed on to the caller.
        unsafe { Arc::decrement_strong_count(handle.cast::<Executable>()) }
    }
}

unsafe extern "C" fn free_serialized(bytes: Raw) {
    // SAFETY: `PJRT_Executable_Serialize` gave out this box with this function.
    drop(unsafe { Box::from_raw(bytes.cast::<cpp::String>()) });
}

serve! {
    fn PJRT_LoadedExecutable_GetExecutable(args) {
        Arc::increment_strong_count(args.loaded_executable.cast::<Executable>());
        args.executable = args.loaded_executable;
    }

    fn PJRT_LoadedExecutable_Destroy(args) {
        release(args.executable);
    }

    fn PJRT_Executable_Destroy(args) {
        release(args.executable);
    }

    fn PJRT_LoadedExecutable_AddressableDevices(args) {
        let devices = Executable::of(args.executable).devices;
        (args.addressable_devices, args.num_addressable_devices) = (devices.data, devices.size);
    }

    fn PJRT_Executable_Name(args) {
        let name = symbols::executable_name(Executable::of(args.executable).raw.get());
        (args.executable_name, args.executable_name_size) = (name.data.cast(), name.size);
    }

    fn PJRT_Executable_NumReplicas(args) {
        let raw = Executable::of(args.executable).raw.get();
        args.num_replicas = symbols::executable_replicas(raw) as usize;
    }

    fn PJRT_Executable_NumPartitions(args) {
        let raw = Executable::of(args.executable).raw.get();
        args.num_partitions = symbols::executable_partitions(raw) as usize;
    }

    fn PJRT_Executable_NumOutputs(args) {
        args.num_outputs = Executable::of(args.executable).num_outputs;
    }

    fn PJRT_Executable_OutputMemoryKinds(args) {
        let executable = Executable::of(args.executable);
        let (kinds, sizes) = cached(&executable.memory_kinds, || {
            let kinds = symbols::executable_output_memories(executable.raw.get())?.take()?;
            Ok(only(&kinds)?.iter().map(|kind| (kind.data.cast::<c_char>(), kind.size)).unzip())
        })?;
        args.num_outputs = kinds.len();
        (args.memory_kinds, args.memory_kind_sizes) = (kinds.as_ptr(), sizes.as_ptr());
    }

    fn PJRT_Executable_GetCostAnalysis(args) {
        let executable = Executable::of(args.executable);
        let (values, _) = cached(&executable.costs, || {
            let costs = Box::new(symbols::executable_costs(executable.raw.get())?);
            Ok((symbols::named_values(costs.0.get()?)?.take()?, costs))
        })?;
        (args.properties, args.num_properties) = (values.as_ptr(), values.len());
    }

    fn PJRT_Executable_GetCompiledMemoryStats(args) {
        let stats = symbols::executable_memory(Executable::of(args.executable).raw.get())?.take()?;
        args.generated_code_size_in_bytes = stats.code;
        args.argument_size_in_bytes = stats.arguments;
        args.output_size_in_bytes = stats.outputs;
        args.alias_size_in_bytes = stats.aliased;
        args.temp_size_in_bytes = stats.scratch;
    }

    fn PJRT_Executable_OptimizedProgram(args) {
        const FORMAT: &str = "hlo_with_config";
        let (executable, program) = (Executable::of(args.executable), &mut *args.program);
        let mut kept = executable.optimized.lock().unwrap_or_else(|poison| poison.into_inner());
        let bytes = kept.take().map_or_else(|| executable.optimized_program(), Ok)?;
        (program.format, program.format_size) = (FORMAT.as_ptr().cast(), FORMAT.len());
        let (size, room) = (bytes.len(), program.code_size);
        if program.code.is_null() {
            *kept = Some(bytes);
        } else if room < size {
            bail!(InvalidArgument, "the program has {size} bytes, and there is room for {room}");
        } else {
            program.code.copy_from_nonoverlapping(bytes.as_ptr(), size);
        }
        program.code_size = size;
    }

    fn PJRT_Executable_Serialize(args) {
        let made = symbols::executable_serialize(Executable::of(args.executable).raw.get())?.take()?;
        let made = Box::into_raw(Box::new(made));
        let bytes = (*made).bytes();
        (args.serialized_bytes, args.serialized_bytes_size) = (bytes.as_ptr(), bytes.len());
        args.serialized_executable = made.cast();
        args.serialized_executable_deleter = Some(free_serialized);
    }
}
