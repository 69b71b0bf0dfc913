//! The completion of work on a device.

use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::Client;
use super::execute::in_flight;
use crate::distributed::Agent;
use crate::error::Result;
use crate::handlers::SharedFailure;
use crate::host;
use crate::host::callback;
use crate::host::wait::Signal;
use crate::pjrt::Api;
use crate::pjrt::sys::*;

/// A wake-up costs tens of microseconds, which is more than most small programs take.
const SPIN: Duration = Duration::from_micros(150);

/// An event does not depend on its client, so a future keeps nothing else alive.
pub struct Future {
    api: Api,
    event: Raw,
    outcome: OnceLock<Result<()>>,
    signal: OnceCell<Arc<Signal>>,
    /// The job whose failure ends a wait, since a collective waits for a dead peer for good.
    pub(super) job: OnceLock<Weak<Agent>>,
}

// SAFETY: PJRT's objects may be used from any thread.
unsafe impl Send for Future {}
// SAFETY: as above.
unsafe impl Sync for Future {}

impl Future {
    /// Takes over a `PJRT_Event`. NULL stands for work that is done.
    #[inline]
    pub(super) fn new(api: Api, event: Raw) -> Self {
        Self { api, event, outcome: OnceLock::new(), signal: OnceCell::new(), job: OnceLock::new() }
    }

    /// As [`Self::new`]. All work that has already succeeded shares one future on each thread.
    #[inline]
    pub(super) fn shared(api: Api, event: Raw) -> Arc<Self> {
        thread_local! {
            static DONE: std::cell::OnceCell<Arc<Future>> = const { std::cell::OnceCell::new() };
        }
        let future = Self::new(api, event);
        let make = || {
            let done = Self::new(api, std::ptr::null_mut());
            done.settle();
            Arc::new(done)
        };
        let succeeded = future.has_ended() && future.ask().is_ok();
        let done = succeeded.then(|| DONE.try_with(|done| done.get_or_init(make).clone()).ok());
        done.flatten().unwrap_or_else(|| Arc::new(future))
    }

    /// Work of this client that is done.
    pub fn done(client: &Client) -> Arc<Self> {
        Self::shared(client.api(), std::ptr::null_mut())
    }

    /// The shared future that can stand for a combined one that has succeeded.
    pub fn shared_stand_in(&self) -> Option<Arc<Self>> {
        (self.is_combined() && self.has_succeeded())
            .then(|| Self::shared(self.api, std::ptr::null_mut()))
    }

    /// How the work ended, if it has.
    #[inline]
    pub fn outcome(&self) -> Option<&Result<()>> {
        self.outcome.get().or_else(|| self.has_ended().then(|| self.settle()))
    }

    #[inline]
    fn has_ended(&self) -> bool {
        let args = PJRT_Event_IsReady { event: self.event, ..Default::default() };
        if self.event.is_null() {
            return !self.is_combined();
        }
        // SAFETY: the event is ours.
        unsafe { self.api.call(args) }.map_or(true, |args| args.is_ready)
    }

    /// Whether [`Self::all`] made it. Its parts then set its outcome.
    #[inline]
    pub(super) fn is_combined(&self) -> bool {
        self.event.is_null() && self.signal.get().is_some()
    }

    /// Blocks until the work has ended.
    #[inline]
    fn ask(&self) -> Result<()> {
        let args = PJRT_Event_Await { event: self.event, ..Default::default() };
        // SAFETY: the event is ours.
        if self.event.is_null() { Ok(()) } else { unsafe { self.api.call(args) }.map(drop) }
    }

    /// Whether it is already known to have ended well.
    #[inline]
    pub fn has_succeeded(&self) -> bool {
        matches!(self.outcome.get(), Some(Ok(())))
    }

    #[inline]
    pub fn wait(&self) -> Result<()> {
        self.wait_until(None).map(drop)
    }

    /// Says whether the work ended before the deadline. Its failure is an error.
    #[inline]
    pub fn wait_until(&self, deadline: Option<Instant>) -> Result<bool> {
        if self.outcome().is_none() && !self.wait_for_end(deadline)? {
            return Ok(false);
        }
        self.settle().clone().map(|()| true)
    }

    /// Waits for the work to end, well or badly.
    pub(super) fn wait_for_end(&self, deadline: Option<Instant>) -> Result<bool> {
        callback::refuse("wait for a running program")?;
        let _span = crate::span!("wait");
        let ended = self.spin() || self.sleep(deadline)?;
        in_flight::prune();
        Ok(ended)
    }

    /// Waits whatever happens, as one must while the plugin has a pointer to the host's memory.
    pub(super) fn finish(self) -> Result<()> {
        host::blocking(|| self.settle().clone())
    }

    #[inline]
    fn settle(&self) -> &Result<()> {
        self.outcome.get_or_init(|| self.ask())
    }

    fn spin(&self) -> bool {
        let start = Instant::now();
        while self.outcome().is_none() {
            match start.elapsed() {
                spent if spent > SPIN => return false,
                // The program may need this core.
                spent if spent > SPIN / 16 => std::thread::yield_now(),
                _ => std::hint::spin_loop(),
            }
        }
        true
    }

    fn sleep(&self, deadline: Option<Instant>) -> Result<bool> {
        let signal = self.signal()?;
        let Some(job) = self.job.get().and_then(Weak::upgrade) else {
            return signal.wait(deadline);
        };
        loop {
            let next_look = Instant::now() + Duration::from_millis(100);
            let last_look = deadline.filter(|&deadline| deadline <= next_look);
            let ended = signal.wait(last_look.or(Some(next_look)))?;
            if ended || job.check_peers().map(|()| last_look.is_some())? {
                return Ok(ended);
            }
        }
    }

    fn signal(&self) -> Result<&Arc<Signal>> {
        self.signal.get_or_try_init(|| {
            let signal = Arc::new(Signal::default());
            let setter = signal.clone();
            self.on_end(move |_| setter.set()).map(|()| signal)
        })
    }

    /// Has the plugin call `listener`, on any thread, when the event ends. A combined future has none.
    pub(super) fn on_end<F: FnOnce(Result<()>) + Send + 'static>(&self, listener: F) -> Result<()> {
        unsafe extern "C" fn on_ready<F: FnOnce(Result<()>)>(error: Raw, listener: Raw) {
            // SAFETY: PJRT calls this once, with the box from below and an error that is ours.
            unsafe {
                let (api, listener) = *Box::from_raw(listener.cast::<(Api, F)>());
                listener(if error.is_null() { Ok(()) } else { Err(api.take_error(error)) });
            }
        }
        let args = PJRT_Event_OnReady {
            event: self.event,
            callback: Some(on_ready::<F>),
            user_arg: Box::into_raw(Box::new((self.api, listener))).cast(),
            ..Default::default()
        };
        // SAFETY: the event is ours, and the callback owns its argument.
        unsafe { self.api.call(args) }.map(drop)
    }

    /// Ends when all `parts` have, or when one fails. It keeps none of their events.
    pub(crate) fn all(
        parts: &[Arc<Self>],
        shared: Option<Arc<SharedFailure>>,
    ) -> Result<Arc<Self>> {
        if shared.is_none()
            && (parts[0].is_combined() || parts.iter().all(|part| part.has_succeeded()))
        {
            return Ok(parts[0].clone());
        }
        let signal = Arc::new(Signal::default());
        let (api, event, outcome) = (parts[0].api, std::ptr::null_mut(), OnceLock::new());
        let job = parts
            .iter()
            .find_map(|part| part.job.get().cloned())
            .map_or(OnceLock::new(), Into::into);
        let all = Arc::new(Self { api, event, outcome, signal: signal.clone().into(), job });
        let left = Arc::new(AtomicUsize::new(parts.len()));
        for part in parts {
            let (all, signal, left, shared) =
                (all.clone(), signal.clone(), left.clone(), shared.clone());
            let count = move |outcome: Result<()>| {
                if outcome.is_err() || left.fetch_sub(1, AcqRel) == 1 {
                    let _ = all
                        .outcome
                        .set(shared.map_or(Ok(()), |shared| shared.outcome()).and(outcome));
                    signal.set();
                }
            };
            match part.outcome() {
                Some(outcome) => count(outcome.clone()),
                None => part.on_end(count)?,
            }
        }
        Ok(all)
    }
}

impl Drop for Future {
    #[inline]
    fn drop(&mut self) {
        if !self.event.is_null() {
            // SAFETY: the event is ours.
            let _ = unsafe {
                self.api.call(PJRT_Event_Destroy { event: self.event, ..Default::default() })
            };
        }
    }
}
