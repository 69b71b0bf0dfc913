//! Housekeeping on a thread that exists only while there is some to do.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

pub struct Housekeeping {
    name: &'static str,
    period: Duration,
    /// Does one round, and says whether work is left.
    round: fn() -> bool,
    running: AtomicBool,
}

impl Housekeeping {
    pub const fn new(name: &'static str, period: Duration, round: fn() -> bool) -> Self {
        Self { name, period, round, running: AtomicBool::new(false) }
    }

    /// Has a round done every period, until one leaves no work. Call it after adding work.
    #[inline]
    pub fn schedule(&'static self) {
        if !self.running.load(SeqCst) && !self.running.swap(true, SeqCst) {
            let thread = std::thread::Builder::new().name(self.name.into());
            if thread.spawn(|| self.run()).is_err() {
                self.running.store(false, SeqCst);
            }
        }
    }

    fn run(&self) {
        loop {
            std::thread::sleep(self.period);
            if (self.round)() {
                continue;
            }
            self.running.store(false, SeqCst);
            // Work that came since the last round saw `running` and started no thread.
            if !(self.round)() || self.running.swap(true, SeqCst) {
                return;
            }
        }
    }
}
