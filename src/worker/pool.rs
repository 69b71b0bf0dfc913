//! Keeps workers for their next request, and bounds how many are at work.
//!
//! Each [`Kind`] has as many places as there are cores, and at least four. Further threads wait, in
//! the order in which they came. The places are not shared, so a compile can ask for a pass worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::channel::{Ending, Heard, Reply};
use super::process::Child;
use crate::error::{Error, Result};
use crate::host::housekeeping::Housekeeping;
use crate::host::os::limits;
use crate::host::wait::Signal;

const LEAST_PLACES: usize = 4;
const LONGEST_IDLE: Duration = Duration::from_secs(2);

/// Workers that can stand in for each other.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub name: &'static str,
    /// Tells apart those of one name, such as by their plugin.
    pub key: usize,
    /// How many stay for as long as the host, however long they are idle.
    pub lasting: usize,
}

struct Pool {
    host: u32,
    places: usize,
    /// The first `places` of each kind are at work, and their signals are set.
    queue: Mutex<Vec<(Kind, Arc<Signal>)>>,
    /// With the time at which each is to end, unless it lasts.
    idle: Mutex<Vec<(Kind, Child, Option<Instant>)>>,
    retire: Housekeeping,
}

/// A forked host gets a new one: the old one's workers, threads and locks are its parent's.
fn pool() -> &'static Pool {
    static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
    let (host, old) = (std::process::id(), POOL.load(SeqCst));
    // SAFETY: a pool that has been shared is never freed.
    if let Some(pool) = unsafe { old.as_ref() }.filter(|pool| pool.host == host) {
        return pool;
    }
    let new = Box::into_raw(Box::new(Pool {
        host,
        places: limits::cores().max(LEAST_PLACES),
        queue: Mutex::default(),
        idle: Mutex::default(),
        retire: Housekeeping::new("reactant-retire", Duration::from_millis(250), retire),
    }));
    if POOL.compare_exchange(old, new, SeqCst, SeqCst).is_err() {
        // SAFETY: nobody else has seen it.
        drop(unsafe { Box::from_raw(new) });
    }
    pool()
}

fn retire() -> bool {
    let (idle, now) = (&pool().idle, Instant::now());
    // They are reaped after the lock.
    let _old: Vec<_> =
        idle.lock().extract_if(.., |(.., end)| end.is_some_and(|end| end < now)).collect();
    idle.lock().iter().any(|(.., end)| end.is_some())
}

/// A place in the queue, which dropping gives up.
struct Turn(Kind, Arc<Signal>);

impl Turn {
    /// Ctrl-C is an error.
    fn wait(kind: Kind) -> Result<Self> {
        let turn = Self(kind, Arc::default());
        turn.change_queue(|queue| queue.push((kind, turn.1.clone())));
        turn.1.wait(None)?;
        Ok(turn)
    }

    fn change_queue(&self, change: impl FnOnce(&mut Vec<(Kind, Arc<Signal>)>)) {
        let pool = pool();
        let mut queue = pool.queue.lock();
        change(&mut queue);
        let first = queue.iter().filter(|(kind, _)| *kind == self.0).take(pool.places);
        first.for_each(|(_, signal)| signal.set());
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.change_queue(|queue| queue.retain(|(_, signal)| !Arc::ptr_eq(signal, &self.1)));
    }
}

/// A child that is ready for one request. Dropping it ends the process.
pub struct Worker {
    child: Child,
    turn: Turn,
}

impl Worker {
    /// An idle worker, or else one from `start`, that has replied to `greeting` within `patience`.
    /// The inner error tells of a new one that did not.
    pub fn ready(
        kind: Kind,
        greeting: &[&[u8]],
        patience: Option<Duration>,
        start: impl FnOnce() -> Result<Child>,
    ) -> Result<Result<Self, Ending>> {
        let turn = Turn::wait(kind)?;
        let deadline = patience.map(|patience| Instant::now() + patience);
        let is_ready = |child: &Child| {
            child.ask(greeting, deadline).map(|heard| matches!(heard, Heard::Reply(Ok(_))))
        };
        let take_idle = || {
            let mut idle = pool().idle.lock();
            let newest = idle.iter().rposition(|(other, ..)| *other == kind)?;
            Some(idle.remove(newest).1)
        };
        // One may have been killed while it waited.
        while let Some(child) = take_idle() {
            if is_ready(&child)? {
                return Ok(Ok(Self { child, turn }));
            }
        }
        let child = start()?;
        if !is_ready(&child)? {
            return Ok(Err(child.end()));
        }
        tracing::debug!("started a {} worker", kind.name);
        Ok(Ok(Self { child, turn }))
    }

    /// Gives its reply, with its stdout and stderr, and puts it back in the pool. `crashed` makes
    /// the error for one that ends instead.
    pub fn ask(
        self,
        request: &[&[u8]],
        crashed: impl FnOnce(Ending) -> Error,
    ) -> Result<(Reply, [Vec<u8>; 2])> {
        let Heard::Reply(reply) = self.child.ask(request, None)? else {
            return Err(crashed(self.child.end()));
        };
        let (printed, kind, pool) = (self.child.take_printed(), self.turn.0, pool());
        let mut idle = pool.idle.lock();
        let lasting = idle.iter().filter(|(other, _, end)| *other == kind && end.is_none()).count();
        let end = (lasting >= kind.lasting).then(|| Instant::now() + LONGEST_IDLE);
        idle.push((kind, self.child, end));
        drop(idle);
        end.inspect(|_| pool.retire.schedule());
        Ok((reply, printed))
    }
}

/// As [`Worker::ask`], of a process that serves this request alone.
pub fn ask_once(
    name: &'static str,
    start: impl FnOnce() -> Result<Child>,
    request: &[&[u8]],
    crashed: impl FnOnce(Ending) -> Error,
) -> Reply {
    let _turn = Turn::wait(Kind { name, key: 0, lasting: 0 })?;
    let child = start()?;
    let Heard::Reply(reply) = child.ask(request, None)? else { return Err(crashed(child.end())) };
    reply
}
