//! A plugin's own profiler, as XLA's `profiler_c_api.h` declares it. No wheel ships that header.

use std::ffi::{c_char, c_void};

use super::sys::{PJRT_Extension_Base, Raw};
use super::{Api, Roomy, slice, text};
use crate::error::Result;
use crate::host::exceptions;

const EXTENSION_PROFILER: i32 = 1;

type Function = Option<unsafe extern "C-unwind" fn(*mut c_void) -> Raw>;

#[repr(C)]
struct Extension {
    base: PJRT_Extension_Base,
    table: *const Table,
}

#[repr(C)]
struct Table {
    struct_size: usize,
    private: Raw,
    error_destroy: Function,
    error_message: Function,
    error_get_code: Function,
    create: Function,
    destroy: Function,
    start: Function,
    stop: Function,
    collect_data: Function,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct CreateArgs {
    struct_size: usize,
    options: *const u8,
    options_size: usize,
    profiler: Raw,
}

/// The arguments of `collect_data`. Those of `start`, `stop` and `destroy` are their beginning.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ProfilerArgs {
    struct_size: usize,
    profiler: Raw,
    buffer: *const u8,
    buffer_size_in_bytes: usize,
}

/// The arguments of `error_message`. Those of `error_destroy` are their beginning.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ErrorArgs {
    struct_size: usize,
    private: Raw,
    error: Raw,
    message: *const c_char,
    message_size: usize,
}

pub struct Profiler {
    table: &'static Table,
    raw: Raw,
    running: bool,
}

// SAFETY: a profiler may be used from any one thread at a time.
unsafe impl Send for Profiler {}

impl Profiler {
    /// Starts the plugin's profiler, if it has one. `options` is a `ProfileOptions`.
    pub fn start(api: Api, options: &[u8]) -> Result<Option<Self>> {
        // SAFETY: the extension and its table state their sizes, and live as long as the plugin.
        let table = api.extension(EXTENSION_PROFILER).and_then(|extension| unsafe {
            ((*extension).struct_size >= size_of::<Extension>())
                .then(|| (*extension.cast::<Extension>()).table)
                .filter(|table| !table.is_null() && (**table).struct_size >= size_of::<Table>())?
                .as_ref()
        });
        let Some(table) = table else { return Ok(None) };
        let args = CreateArgs {
            options: options.as_ptr(),
            options_size: options.len(),
            ..Default::default()
        };
        // SAFETY: the options outlive the call.
        let raw = unsafe { table.call(table.create, args) }?.profiler;
        let mut profiler = Self { table, raw, running: false };
        profiler.call(table.start)?;
        profiler.running = true;
        Ok(Some(profiler))
    }

    /// Stops it, and returns its `XSpace`.
    pub fn collect(mut self) -> Result<Vec<u8>> {
        self.running = false;
        self.call(self.table.stop)?;
        let data = self.call(self.table.collect_data)?;
        // SAFETY: given no buffer, the plugin lends its own until the profiler is destroyed.
        Ok(unsafe { slice(data.buffer, data.buffer_size_in_bytes) }.to_vec())
    }

    fn call(&self, function: Function) -> Result<ProfilerArgs> {
        // SAFETY: the profiler is ours.
        unsafe {
            self.table.call(function, ProfilerArgs { profiler: self.raw, ..Default::default() })
        }
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if self.running {
            let _ = self.call(self.table.stop);
        }
        let _ = self.call(self.table.destroy);
    }
}

impl Table {
    unsafe fn call<A: Copy>(&self, function: Function, args: A) -> Result<A> {
        // SAFETY: passed on to the caller. The message is copied before the error is freed.
        unsafe {
            let (args, error) = invoke(function, args)?;
            if error.is_null() {
                return Ok(args);
            }
            let (read, _) = invoke(self.error_message, ErrorArgs { error, ..Default::default() })?;
            let failure = error!(Internal, "{}", text(read.message, read.message_size));
            invoke(self.error_destroy, read)?;
            Err(failure)
        }
    }
}

unsafe fn invoke<A: Copy>(function: Function, args: A) -> Result<(A, Raw)> {
    let function =
        function.ok_or_else(|| error!(Unimplemented, "its profiler lacks a function"))?;
    // SAFETY: all these arguments start with their size, and the rest is passed on to the caller.
    let mut roomy = unsafe { Roomy::new(args) };
    // SAFETY: as above.
    let error = exceptions::catch(|| unsafe { function((&raw mut roomy).cast()) })?;
    Ok((roomy.args, error))
}
