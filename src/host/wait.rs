//! Waiting that lets Julia collect garbage, and that Ctrl-C or a deadline can end.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::os::limits;
use super::{ctrl_c, exit, julia};
use crate::error::{Context, Result, catch_panic};

/// How often offloaded work that waits looks whether it is abandoned.
const SLICE: Duration = Duration::from_millis(50);

/// Address space only. MLIR and XLA recurse over a program's nesting.
const OFFLOAD_STACK: usize = 512 << 20;

thread_local! {
    /// On a thread of [`offload`]: set once nobody waits for its result.
    static ABANDONED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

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
        let result = until(|| self.set.load(SeqCst), deadline, thread::park_timeout);
        self.waiting.lock().retain(|thread| thread.id() != this.id());
        result
    }
}

/// Waits for a condition that nobody signals.
pub fn poll(condition: impl FnMut() -> bool) -> Result<()> {
    let sleep = |longest: Duration| thread::sleep(longest.min(Duration::from_micros(100)));
    until(condition, None, sleep).map(drop)
}

/// Says whether `condition` held before the deadline. Ctrl-C in Julia is an error.
///
/// Between looks it calls `sleep`, which must return within the time that it is given.
pub fn until(
    mut condition: impl FnMut() -> bool,
    deadline: Option<Instant>,
    sleep: impl Fn(Duration),
) -> Result<bool> {
    let julia = julia::main_thread();
    // Work that an exit handler began is not for `exit` to stop.
    let before_exit = !exit::is_stopping_work();
    let abandoned = ABANDONED.try_with(|flag| flag.get().cloned()).ok().flatten();
    julia::blocking(|| {
        while !condition() {
            let now = Instant::now();
            let left = deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(now));
            let interrupted = match (julia, &abandoned) {
                _ if left.is_zero() => return Ok(false),
                (Some(julia), _) => ctrl_c::comes_during(julia, |slice| sleep(left.min(slice))),
                (None, Some(abandoned)) => {
                    sleep(left.min(SLICE));
                    abandoned.load(SeqCst) || before_exit && exit::is_stopping_work()
                }
                (None, None) => {
                    sleep(left);
                    false
                }
            };
            if interrupted {
                bail!(Cancelled, "the wait was interrupted");
            }
        }
        Ok(true)
    })
}

/// Runs long or deeply recursive work on a thread of its own, and waits for it. After Ctrl-C the
/// work goes on until it next waits, and its result is dropped.
pub fn offload<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    Ok(offload_until(None, work)?.expect("there is no deadline"))
}

/// As [`offload`], and gives `None` after the deadline.
pub fn offload_until<T: Send + 'static>(
    deadline: Option<Instant>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<Option<T>> {
    let (done, abandoned) = (Arc::new(Signal::default()), Arc::new(AtomicBool::new(false)));
    let before_exit = exit::Work::begin()?;
    let (signal, flag) = (done.clone(), abandoned.clone());
    let thread = thread::Builder::new().name("reactant-work".into()).stack_size(OFFLOAD_STACK);
    let thread = thread
        .spawn(move || {
            let _ = ABANDONED.with(|own| own.set(flag));
            let result = limits::writing(|| catch_panic(work));
            signal.set();
            drop(before_exit);
            result
        })
        .context(|| "cannot start a thread")?;
    match done.wait(deadline) {
        Ok(true) => thread.join().expect("the thread catches its panics").map(Some),
        given_up => {
            abandoned.store(true, SeqCst);
            given_up.map(|_| None)
        }
    }
}
