//! `exit` destroys a plugin's globals under any thread of ours that still compiles with them. So
//! it first lets such work end.

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::fork;
use crate::error::Result;

/// After this the process exits anyway.
const LONGEST_DELAY: Duration = Duration::from_secs(5);

static WORKING: AtomicUsize = AtomicUsize::new(0);
/// The thread that is running the exit handlers, or 0.
static EXITING: AtomicUsize = AtomicUsize::new(0);

/// Work that `exit` waits for.
pub struct Work(());

impl Work {
    pub fn begin() -> Result<Self> {
        static FIRST: Once = Once::new();
        FIRST.call_once(add_handler);
        WORKING.fetch_add(1, SeqCst);
        let work = Self(());
        if is_stopping_work() {
            bail!(Cancelled, "the process is exiting");
        }
        Ok(work)
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        // The newest handler runs first, and a plugin adds its own as it first does things.
        static ENDED: AtomicUsize = AtomicUsize::new(1);
        if ENDED.fetch_add(1, SeqCst).is_power_of_two() && EXITING.load(SeqCst) == 0 {
            add_handler();
        }
        WORKING.fetch_sub(1, SeqCst);
    }
}

/// Whether another thread is ending the process. Its own exit handlers may still call us.
pub fn is_stopping_work() -> bool {
    ![0, this_thread()].contains(&EXITING.load(SeqCst))
}

fn this_thread() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place) as usize)
}

fn add_handler() {
    extern "C" fn let_work_end() {
        if fork::refuse_child().is_ok() && EXITING.swap(this_thread(), SeqCst) == 0 {
            let start = Instant::now();
            while WORKING.load(SeqCst) > 0 && start.elapsed() < LONGEST_DELAY {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(let_work_end) };
}
