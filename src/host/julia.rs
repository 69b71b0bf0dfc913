//! Cooperation with Julia's collector and its Ctrl-C, when the host is Julia.
//!
//! Julia delivers Ctrl-C by a `longjmp` from a safepoint. Every export therefore runs between
//! [`defer_interrupts`] and [`deliver_interrupts`], and only there may the rest be used.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

/// How often Julia's main thread looks for Ctrl-C, and how often it serves a callback's I/O.
const SLICE: Duration = Duration::from_millis(5);
const SLICE_IN_CALLBACK: Duration = Duration::from_micros(500);

/// How far into a thread's state we look for `defer_signal`. In Julia 1.10 the field is at 2,984 of
/// 12,800 bytes, and in 1.12 at 3,904 of 4,416.
const STATE_BYTES: usize = 4416;

pub struct Julia {
    get_ptls_states: extern "C" fn() -> *const c_int,
    get_pgcstack: extern "C" fn() -> *mut c_void,
    sigatomic_begin: extern "C" fn(),
    sigatomic_end: extern "C-unwind" fn(),
    gc_safe_enter: extern "C" fn() -> i8,
    gc_safe_leave: extern "C" fn(i8),
    gc_unsafe_enter: extern "C" fn() -> i8,
    gc_unsafe_leave: extern "C" fn(i8),
    gc_collect: extern "C" fn(c_int),
    process_events: extern "C" fn() -> c_int,
    threadid: extern "C" fn() -> i16,
    signal_pending: &'static AtomicI32,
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
fn current() -> Option<&'static Julia> {
    JULIA.as_ref().filter(|julia| !(julia.get_pgcstack)().is_null())
}

/// What identifies the running Julia task.
#[inline]
pub fn task() -> Option<usize> {
    current().map(|julia| (julia.get_pgcstack)() as usize)
}

#[inline]
pub fn defer_interrupts() -> Option<&'static Julia> {
    current().inspect(|julia| (julia.sigatomic_begin)())
}

/// Throws Julia's `InterruptException` if Ctrl-C came. No caller may hold a lock or a destructor.
#[inline]
pub fn deliver_interrupts(julia: &Julia) {
    if julia.is_interrupted() {
        super::os::mask_forced_throw(false);
    }
    (julia.sigatomic_end)();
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

/// Says whether this is a Julia thread, and so whether there was a collection.
pub fn collect(full: bool) -> bool {
    const JL_GC_FULL: c_int = 1;
    const JL_GC_INCREMENTAL: c_int = 2;
    let kind = if full { JL_GC_FULL } else { JL_GC_INCREMENTAL };
    current().map(|julia| shielded(|| julia.run(|| (julia.gc_collect)(kind)))).is_some()
}

/// The value of `code`, which must be a `String`, if this is a Julia thread and nothing is thrown.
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
        let result = shielded(|| julia.run(work));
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

/// Runs `work`, which takes long enough for a held-down Ctrl-C to force a throw, without one.
pub fn shielded<R>(work: impl FnOnce() -> R) -> R {
    let Some(julia) = main_thread() else { return work() };
    super::os::mask_forced_throw(true);
    let result = work();
    // Else the mask stays until our frames are gone.
    if !julia.is_interrupted() {
        super::os::mask_forced_throw(false);
    }
    result
}

impl Julia {
    /// Sleeps for a short while, and says whether Ctrl-C has come.
    pub fn interrupted_during(&self, sleep: impl FnOnce(Duration)) -> bool {
        shielded(|| {
            // A callback on another thread that prints needs this thread to run the event loop.
            if super::callback::any_running() {
                self.run(|| (self.process_events)());
                sleep(SLICE_IN_CALLBACK);
            } else {
                sleep(SLICE);
            }
        });
        self.is_interrupted()
    }

    /// Whether Julia will throw when this export returns. Inside `disable_sigint`, it will not.
    #[inline]
    fn is_interrupted(&self) -> bool {
        self.signal_pending.load(Relaxed) != 0
            && (self.threadid)() == 0
            && self.deferrals() == Some(1)
    }

    /// This thread's `defer_signal`. It has no getter, and its offset changes between versions, so
    /// we find the field that `jl_sigatomic_begin` counts up. If there is none, Ctrl-C takes effect
    /// only when the export returns.
    #[cold]
    fn deferrals(&self) -> Option<c_int> {
        static FIELD: OnceLock<Option<usize>> = OnceLock::new();
        // SAFETY: the thread's state has at least `STATE_BYTES`, and only those are read.
        let read = |field: usize| unsafe { (self.get_ptls_states)().add(field).read_volatile() };
        // Our own deferral keeps `sigatomic_end` from throwing here.
        let counts = |&field: &usize| {
            let before = read(field);
            (self.sigatomic_begin)();
            let during = read(field);
            (self.sigatomic_end)();
            during == before.wrapping_add(1) && read(field) == before
        };
        FIELD.get_or_init(|| (0..STATE_BYTES / size_of::<c_int>()).find(counts)).map(read)
    }

    fn run<R>(&self, julia_code: impl FnOnce() -> R) -> R {
        let state = (self.gc_unsafe_enter)();
        let result = julia_code();
        (self.gc_unsafe_leave)(state);
        result
    }
}
