//! Julia's C API and its collector, when the host is Julia. Only an export that has deferred Ctrl-C
//! may use it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::AtomicI32;

pub struct Julia {
    pub(super) get_ptls_states: extern "C" fn() -> *const c_int,
    get_pgcstack: extern "C" fn() -> *mut c_void,
    pub(super) sigatomic_begin: extern "C" fn(),
    pub(super) sigatomic_end: extern "C-unwind" fn(),
    gc_safe_enter: extern "C" fn() -> i8,
    gc_safe_leave: extern "C" fn(i8),
    gc_unsafe_enter: extern "C" fn() -> i8,
    gc_unsafe_leave: extern "C" fn(i8),
    gc_collect: extern "C" fn(c_int),
    pub(super) process_events: extern "C" fn() -> c_int,
    pub(super) threadid: extern "C" fn() -> i16,
    pub(super) signal_pending: &'static AtomicI32,
}

/// Looked for at the first call. A program that starts Julia after that counts as any other host.
static JULIA: LazyLock<Option<Julia>> = LazyLock::new(find);

/// `T` is a pointer to what Julia defines under `name`.
unsafe fn symbol<T: Copy>(name: &CStr) -> Option<T> {
    // SAFETY: the caller vouches for `T`.
    unsafe {
        let address = super::os::global_symbol(name);
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

fn find() -> Option<Julia> {
    // SAFETY: the types are those of julia.h and julia_threads.h, in Julia 1.10 to 1.12.
    unsafe {
        Some(Julia {
            get_ptls_states: symbol(c"jl_get_ptls_states")?,
            get_pgcstack: symbol(c"jl_get_pgcstack")?,
            sigatomic_begin: symbol(c"jl_sigatomic_begin")?,
            sigatomic_end: symbol(c"jl_sigatomic_end")?,
            gc_safe_enter: symbol(c"jl_gc_safe_enter")?,
            gc_safe_leave: symbol(c"jl_gc_safe_leave")?,
            gc_unsafe_enter: symbol(c"jl_gc_unsafe_enter")?,
            gc_unsafe_leave: symbol(c"jl_gc_unsafe_leave")?,
            gc_collect: symbol(c"jl_gc_collect")?,
            process_events: symbol(c"jl_process_events")?,
            threadid: symbol(c"jl_threadid")?,
            signal_pending: symbol(c"jl_signal_pending")?,
        })
    }
}

/// Julia, if this thread is one of its own.
#[inline]
pub(super) fn current() -> Option<&'static Julia> {
    JULIA.as_ref().filter(|julia| !(julia.get_pgcstack)().is_null())
}

/// What identifies the running Julia task.
#[inline]
pub fn task() -> Option<usize> {
    current().map(|julia| (julia.get_pgcstack)() as usize)
}

/// Runs `work`, which may block, while Julia's other threads are free to collect garbage.
///
/// Their finalizers may free what this call was given: copy arguments and retain handles first.
#[inline]
pub fn blocking<R>(work: impl FnOnce() -> R) -> R {
    struct Region(&'static Julia, i8);
    impl Drop for Region {
        #[inline]
        fn drop(&mut self) {
            (self.0.gc_safe_leave)(self.1);
        }
    }
    let _region = current().map(|julia| Region(julia, (julia.gc_safe_enter)()));
    work()
}

/// Says whether this is a Julia thread, and so whether there was a collection. The caller shields it
/// from Ctrl-C.
pub fn collect(full: bool) -> bool {
    const JL_GC_FULL: c_int = 1;
    const JL_GC_INCREMENTAL: c_int = 2;
    let kind = if full { JL_GC_FULL } else { JL_GC_INCREMENTAL };
    current().map(|julia| julia.run(|| (julia.gc_collect)(kind))).is_some()
}

/// The value of `code`, which must be a `String`, if this is a Julia thread and nothing is thrown.
/// The caller shields it from Ctrl-C.
pub fn evaluate(code: &CStr) -> Option<String> {
    type Value = *mut c_void;
    let julia = current()?;
    // SAFETY: the types are those of julia.h. Base keeps its globals alive, `jl_call2` roots its
    // arguments and catches exceptions, and nothing allocates while we hold the code or the result.
    unsafe {
        let base: &Value = symbol(c"jl_base_module")?;
        let name: extern "C" fn(*const c_char) -> Value = symbol(c"jl_symbol")?;
        let get_global: extern "C" fn(Value, Value) -> Value = symbol(c"jl_get_global")?;
        let string: extern "C" fn(*const c_char) -> Value = symbol(c"jl_cstr_to_string")?;
        let call: extern "C" fn(Value, Value, Value) -> Value = symbol(c"jl_call2")?;
        let bytes: extern "C" fn(Value) -> *const c_char = symbol(c"jl_string_ptr")?;
        let present = |value: Value| (!value.is_null()).then_some(value);
        let global = |text: &CStr| present(get_global(*base, name(text.as_ptr())));
        let work = || {
            // While a package precompiles, Julia refuses code in `Main`, but not in this module.
            let (include, module) = (global(c"include_string")?, global(c"__toplevel__")?);
            let result = present(call(include, module, string(code.as_ptr())))?;
            Some(CStr::from_ptr(bytes(result)).to_string_lossy().into_owned())
        };
        let result = julia.run(work);
        if result.is_none() {
            super::log::initialize();
            tracing::warn!("Julia failed to evaluate {}", code.to_string_lossy());
        }
        result
    }
}

/// Throws an `ErrorException`, if this is a Julia thread. No caller may hold a lock or a destructor.
pub fn throw(message: &CStr) {
    // SAFETY: the type is that of julia.h.
    let error = unsafe { symbol::<extern "C-unwind" fn(*const c_char) -> !>(c"jl_error") };
    if let Some(error) = current().and(error) {
        error(message.as_ptr());
    }
}

/// Julia, if this is its main thread, which gets Ctrl-C and runs the event loop.
pub fn main_thread() -> Option<&'static Julia> {
    current().filter(|julia| (julia.threadid)() == 0)
}

impl Julia {
    pub(super) fn run<R>(&self, julia_code: impl FnOnce() -> R) -> R {
        let state = (self.gc_unsafe_enter)();
        let result = julia_code();
        (self.gc_unsafe_leave)(state);
        result
    }
}
