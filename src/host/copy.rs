//! `memcpy`, on several cores when that pays.

use std::sync::LazyLock;
use std::thread;

/// Below this much each, starting a thread costs more than it saves.
const BYTES_PER_THREAD: usize = 4 << 20;

/// Beyond a few threads the memory bus is the limit.
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(8)));

#[inline]
pub fn copy(from: &[u8], to: &mut [u8]) {
    if from.len() < 2 * BYTES_PER_THREAD {
        to.copy_from_slice(from);
    } else {
        super::julia::shielded(|| super::blocking(|| copy_in_parallel(from, to)));
    }
}

fn copy_in_parallel(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    let threads = THREADS.min(from.len() / BYTES_PER_THREAD);
    let part = from.len().div_ceil(threads).next_multiple_of(4096);
    let parts = parking_lot::Mutex::new(from.chunks(part).zip(to.chunks_mut(part)));
    let work = || {
        while let Some((from, to)) = { || parts.lock().next() }() {
            to.copy_from_slice(from);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // The caller copies the share of a thread that cannot start.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}
