//! `tsl::Future<void>`, and the `AsyncValue` that it refers to.

use std::mem::ManuallyDrop;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicUsize};

use super::absl::Status;
use super::symbols;
use crate::error::Result;
use reactant_pjrt::sys::Raw;

#[repr(C)]
pub struct Future {
    value: Option<NonNull<AsyncValue>>,
    /// A `shared_ptr` to what tells the profiler of waits.
    on_block: [Raw; 2],
}

impl Future {
    #[inline]
    pub fn into_event(mut self) -> Event {
        self.value.take().map_or_else(Event::done, Event)
    }
}

impl Drop for Future {
    #[inline]
    fn drop(&mut self) {
        if self.value.is_some() || !self.on_block[1].is_null() {
            // SAFETY: it is ours.
            unsafe { symbols::future_destroy(self) }
        }
    }
}

#[repr(C)]
pub struct AsyncValue {
    references: AtomicU32,
    flags: u8,
    type_id: AtomicU16,
    waiters_and_state: AtomicUsize,
}

/// In `flags`: where the content is, and whether references are counted.
const KIND: u8 = 3;
const KIND_INDIRECT: u8 = 1;
const KIND_SHARED: u8 = 2;
const COUNTED: u8 = 8;

/// In `waiters_and_state`. An error state has both bits.
const AVAILABLE: usize = 2;
const ERROR: usize = 3;

/// The offsets of the content itself, and of the pointer in the other two kinds.
const CONTENT: usize = 64;
const TARGET: usize = 16;

/// A reference to an `AsyncValue` of a `Status`. It is also a `PJRT_Event`, at no cost.
pub struct Event(NonNull<AsyncValue>);

impl Event {
    #[inline]
    pub fn done() -> Self {
        #[repr(C)]
        struct Done(AsyncValue, [u8; CONTENT - size_of::<AsyncValue>()], Status);
        static DONE: Done = Done(
            AsyncValue {
                references: AtomicU32::new(1),
                flags: 0,
                type_id: AtomicU16::new(0),
                waiters_and_state: AtomicUsize::new(AVAILABLE),
            },
            [0; _],
            Status::OK,
        );
        Self(NonNull::from(&DONE).cast())
    }

    #[inline]
    pub fn into_raw(self) -> Raw {
        ManuallyDrop::new(self).0.as_ptr().cast()
    }

    /// # Safety
    /// `raw` came from [`Self::into_raw`], and its reference is still held.
    #[inline]
    pub unsafe fn borrow(raw: Raw) -> ManuallyDrop<Self> {
        // SAFETY: passed on to the caller.
        ManuallyDrop::new(Self(unsafe { NonNull::new_unchecked(raw.cast()) }))
    }

    #[inline]
    fn value(&self) -> &AsyncValue {
        // SAFETY: our reference keeps it alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        self.value().waiters_and_state.load(Acquire) & AVAILABLE != 0
    }

    #[inline]
    pub fn wait(&self) -> Result<()> {
        let mut value = self.0.as_ptr().cast_const();
        // SAFETY: once it is available, it keeps its content, or the value that has it, unchanged.
        unsafe {
            if !self.is_ready() {
                symbols::async_value_wait(value)?;
            }
            while (*value).flags & KIND == KIND_INDIRECT {
                value = *value.byte_add(TARGET).cast();
            }
            if (*value).waiters_and_state.load(Acquire) & ERROR == ERROR {
                bail!(Internal, "XLA ended a future with no status");
            }
            let status: *const Status = match (*value).flags & KIND {
                KIND_SHARED => *value.byte_add(TARGET).cast(),
                _ => value.byte_add(CONTENT).cast(),
            };
            (*status).check()
        }
    }

    /// Calls `listener` now, or on the thread that ends the work.
    pub fn on_ready(&self, listener: impl FnOnce(Result<()>) + 'static) {
        let state = self.value().waiters_and_state.load(Acquire);
        if state & AVAILABLE != 0 {
            return listener(self.wait());
        }
        self.value().references.fetch_add(1, Relaxed);
        let (event, listener) = (Self(self.0), Box::new(listener));
        let waiter = Box::new(Waiter { methods: &WAITER, next: null_mut(), event, listener });
        // SAFETY: the state is one from before the end, and XLA runs the waiter once.
        unsafe { symbols::async_value_enqueue(self.0.as_ptr(), Box::into_raw(waiter), state) }
    }
}

impl Drop for Event {
    #[inline]
    fn drop(&mut self) {
        if self.value().flags & COUNTED != 0 && self.value().references.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: that was the last reference.
            unsafe { symbols::async_value_destroy(self.0.as_ptr()) }
        }
    }
}

/// A `WaiterListNode`, and what follows it is ours.
#[repr(C)]
pub struct Waiter {
    methods: &'static WaiterMethods,
    next: Raw,
    event: Event,
    listener: Box<dyn FnOnce(Result<()>)>,
}

/// XLA calls no destructor: running a waiter frees it.
#[repr(C)]
struct WaiterMethods {
    destructors: [usize; 2],
    run: extern "C" fn(Box<Waiter>),
}

static WAITER: WaiterMethods = {
    extern "C" fn run(waiter: Box<Waiter>) {
        (waiter.listener)(waiter.event.wait());
    }
    WaiterMethods { destructors: [0; 2], run }
};
