//! Waiting that lets Julia collect garbage, and that Ctrl-C or a deadline can end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::julia;
use crate::error::{Context, Result, catch_panic};

/// How often Julia's main thread looks for Ctrl-C.
const SLICE: Duration = Duration::from_millis(5);

/// Address space only. MLIR and XLA recurse over a program's nesting.
const OFFLOAD_STACK: usize = 512 << 20;

/// Something that happens once, and that any number of threads can wait for.
#[derive(Default)]
pub struct Signal {
    set: AtomicBool,
    waiting: Mutex<Vec<Thread>>,
}

impl Signal {
    pub fn set(&self) {
        self.set.store(true, SeqCst);
        std::mem::take(&mut *self.waiting.lock()).iter().for_each(Thread::unpark);
    }

    /// Says whether it happened before the deadline. Ctrl-C in Julia is an error.
    pub fn wait(&self, deadline: Option<Instant>) -> Result<bool> {
        let this = thread::current();
        self.waiting.lock().push(this.clone());
        let result = sleep_until(|| self.set.load(SeqCst), deadline, Duration::MAX);
        self.waiting.lock().retain(|thread| thread.id() != this.id());
        result
    }
}

/// Waits for a condition that nobody signals.
pub fn poll(condition: impl FnMut() -> bool) -> Result<()> {
    sleep_until(condition, None, Duration::from_micros(100)).map(drop)
}

fn sleep_until(
    mut condition: impl FnMut() -> bool,
    deadline: Option<Instant>,
    longest_sleep: Duration,
) -> Result<bool> {
    let julia = julia::main_thread();
    julia::blocking(|| {
        while !condition() {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let sleep = left.map_or(longest_sleep, |left| left.min(longest_sleep));
            match julia {
                _ if sleep.is_zero() => return Ok(false),
                None => thread::park_timeout(sleep),
                Some(julia) => {
                    if julia.interrupted_during(|| thread::park_timeout(sleep.min(SLICE))) {
                        bail!(Cancelled, "the wait was interrupted");
                    }
                }
            }
        }
        Ok(true)
    })
}

/// Runs long or deeply recursive work on a thread of its own, and waits for it. After Ctrl-C the
/// work goes on, and its result is dropped.
pub fn offload<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = Arc::new(Signal::default());
    let signal = done.clone();
    let thread = thread::Builder::new().name("reactant-work".into()).stack_size(OFFLOAD_STACK);
    let thread = thread
        .spawn(move || {
            let result = catch_panic(work);
            signal.set();
            result
        })
        .context(|| "cannot start a thread")?;
    done.wait(None)?;
    thread.join().expect("the thread catches its panics")
}
