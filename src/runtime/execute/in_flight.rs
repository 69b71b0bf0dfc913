//! Executions that have not been seen to finish, and what must outlive them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::error::Result;
use crate::host::housekeeping::Housekeeping;
use crate::host::julia;
use crate::runtime::buffer::storage::Storage;
use crate::runtime::{Client, Device, Executable, Future};

pub struct Execution {
    pub futures: SmallVec<[Arc<Future>; 1]>,
    /// The address of the plugin's device for each future.
    pub devices: SmallVec<[usize; 1]>,
    /// The addresses of the plugin's buffers that it reads.
    pub reads: SmallVec<[usize; 8]>,
    /// Destroying a donated buffer blocks until its execution ends. Destroying a client does too.
    pub keeps: (Arc<Executable>, Vec<Arc<Storage>>),
}

static RUNNING: Mutex<VecDeque<Execution>> = Mutex::new(VecDeque::new());
static ANY_RUNNING: AtomicBool = AtomicBool::new(false);

/// Lets go of executions that the host never waits for.
static SWEEP: Housekeeping = Housekeeping::new("reactant-sweep", Duration::from_millis(100), prune);

pub fn add(execution: Execution) {
    prune();
    let mut running = RUNNING.lock();
    running.push_back(execution);
    ANY_RUNNING.store(true, Relaxed);
    drop(running);
    SWEEP.schedule();
}

/// Forgets the executions that have ended, and says whether any is left.
pub fn prune() -> bool {
    let has_ended =
        |execution: &Execution| execution.futures.iter().all(|future| future.outcome().is_some());
    // They are dropped after the lock, since that may destroy a client.
    let mut ended = SmallVec::<[Execution; 2]>::new();
    let mut running = RUNNING.lock();
    let mut index = 0;
    while let Some(execution) = running.get(index) {
        if has_ended(execution) {
            ended.extend(running.remove(index));
        } else {
            index += 1;
        }
    }
    ANY_RUNNING.store(index > 0, Relaxed);
    drop(running);
    index > 0
}

/// The CPU plugin blocks a launch behind 32 others, where Ctrl-C cannot end it and Julia's event
/// loop cannot serve their callbacks. So Julia's main thread waits here.
#[inline]
pub fn wait_for_room(devices: &[Device]) -> Result<()> {
    const LONGEST_QUEUE: usize = 30;
    if !ANY_RUNNING.load(Relaxed) || !devices[0].client.is_cpu || julia::main_thread().is_none() {
        return Ok(());
    }
    for device in devices {
        let running = RUNNING.lock();
        let queue = running.iter().flat_map(|queued| queued.devices.iter().zip(&queued.futures));
        let mut queue = queue.filter(|&(&other, _)| other == device.raw as usize);
        let too_old = queue.nth_back(LONGEST_QUEUE - 1).map(|(_, future)| future.clone());
        drop(running);
        too_old.map(|future| future.wait_for_end(None)).transpose()?;
    }
    Ok(())
}

/// Waits for the executions that read `storage`.
#[inline]
pub fn wait_for_readers(storage: &Storage) -> Result<()> {
    if !ANY_RUNNING.load(Relaxed) {
        return Ok(());
    }
    wait_for(|execution| execution.reads.contains(&(storage.raw as usize)))
}

pub fn wait_for_client(client: &Arc<Client>) -> Result<()> {
    wait_for(|execution| Arc::ptr_eq(execution.keeps.0.client(), client))
}

fn wait_for(matters: impl FnMut(&&Execution) -> bool) -> Result<()> {
    let futures: Vec<_> =
        RUNNING.lock().iter().filter(matters).flat_map(|running| running.futures.clone()).collect();
    futures
        .iter()
        .filter(|future| future.outcome().is_none())
        .try_for_each(|future| future.wait_for_end(None).map(drop))
}
