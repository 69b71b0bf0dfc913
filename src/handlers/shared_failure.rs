//! Lets a handler fail on one CPU device without stranding the others.
//!
//! A device whose handler fails leaves the program. The rest would wait for it at their next
//! collective, until XLA aborted the process. So the failure is kept from XLA: every device runs on
//! to the end, with zeros in place of all further handlers' results, and the host gets the error.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Call;
use crate::error::{Error, Result};
use crate::pjrt::ElementType;

/// A program that runs on for this long may be in a loop that only the failure can end. The devices
/// then try, this long at a time, to meet in a handler and leave together.
const PATIENCE: Duration = Duration::from_millis(500);

static BY_LAUNCH: Mutex<BTreeMap<i64, Weak<SharedFailure>>> = Mutex::new(BTreeMap::new());

/// The failure, if any, of one execution on several devices.
pub struct SharedFailure {
    /// The launch id, which handlers see as their run id.
    pub id: i32,
    devices: usize,
    failure: Mutex<Option<Failure>>,
    all_met: Condvar,
}

struct Failure {
    error: Error,
    next_meeting: Instant,
    /// The devices that wait in a handler. Once it has them all, they leave.
    met: Vec<i32>,
}

impl SharedFailure {
    pub fn new(devices: usize) -> Arc<Self> {
        static LAUNCHES: AtomicI32 = AtomicI32::new(0);
        // Every other execution has the id 0.
        let id = LAUNCHES.fetch_add(1, Relaxed).rem_euclid(i32::MAX) + 1;
        let shared =
            Arc::new(Self { id, devices, failure: Mutex::default(), all_met: Condvar::new() });
        BY_LAUNCH.lock().insert(id.into(), Arc::downgrade(&shared));
        shared
    }

    /// That of the execution which makes this call on the CPU, and the device that calls.
    pub(super) fn of(call: Call) -> Option<(Arc<Self>, i32)> {
        let (id, device) = call.run_and_device().filter(|&(id, _)| id != 0)?;
        Some((BY_LAUNCH.lock().get(&id)?.upgrade()?, device))
    }

    /// The first failure of any handler.
    pub fn outcome(&self) -> Result<()> {
        self.failure.lock().as_ref().map_or(Ok(()), |failure| Err(failure.error.clone()))
    }

    /// Runs `handler` unless one has failed, and returns the `XLA_FFI_Error` for XLA.
    pub(super) fn run(
        &self,
        call: Call,
        device: i32,
        handler: impl FnOnce() -> Result<()>,
    ) -> *mut c_void {
        let Err(error) = self.outcome().and_then(|()| handler()) else { return null_mut() };
        if let Some(first) = self.meet(device, error) {
            return call.fail(&first);
        }
        for output in call.outputs() {
            let bits =
                ElementType::from_xla(output.element_type.into()).map_or(0, ElementType::bits);
            let bytes = (output.dims.iter().product::<i64>() as usize * bits).div_ceil(8);
            // SAFETY: the result is this many bytes of host memory, and ours to write.
            unsafe { output.data.write_bytes(0, bytes) };
        }
        null_mut()
    }

    /// Records a failure, and returns the first one if all devices can now leave.
    fn meet(&self, device: i32, error: Error) -> Option<Error> {
        let (mut guard, now) = (self.failure.lock(), Instant::now());
        let failure =
            guard.get_or_insert(Failure { error, next_meeting: now + PATIENCE, met: Vec::new() });
        if now >= failure.next_meeting && !failure.met.contains(&device) {
            failure.met.push(device);
            self.all_met.notify_all();
            let is_gathering = |failure: &mut Option<Failure>| {
                failure
                    .as_ref()
                    .is_some_and(|failure| (1..self.devices).contains(&failure.met.len()))
            };
            self.all_met.wait_while_for(&mut guard, is_gathering, PATIENCE);
            if let Some(failure) = guard.as_mut().filter(|failure| failure.met.len() < self.devices)
            {
                failure.met.clear();
                failure.next_meeting = Instant::now() + PATIENCE;
                self.all_met.notify_all();
            }
        }
        let failure = guard.as_ref().filter(|failure| failure.met.len() == self.devices)?;
        Some(failure.error.clone())
    }
}

impl Drop for SharedFailure {
    fn drop(&mut self) {
        BY_LAUNCH.lock().remove(&self.id.into());
    }
}
