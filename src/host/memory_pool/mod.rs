//! The allocator of the CPU client's buffers and scratch memory.
//!
//! `malloc` maps each large block afresh, and a large program then spends most of its time in page
//! faults. So large blocks come from an arena on huge pages, and the smallest from a cache.

mod arena;
mod small;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::ops::Range;
use std::time::Duration;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::housekeeping::Housekeeping;
use super::os::jaxlib::Jaxlib;
use crate::error::Result;
use arena::{Arena, GRANULE, PAGE};

pub use arena::Stats;

/// glibc's threshold for mapping a block by itself.
const SMALLEST: usize = 128 << 10;

/// Memory goes back to the system after this many rounds of `TRIM` without use.
const IDLE_ROUNDS: u32 = 8;
static TRIM: Housekeeping = Housekeeping::new("reactant-trim", Duration::from_millis(250), trim);

struct Pool {
    addresses: Range<usize>,
    arena: Mutex<Arena>,
}

static POOL: OnceCell<Pool> = OnceCell::new();

/// Has the clients that are made from now on allocate from the pool.
pub fn attach(jaxlib: &Jaxlib) -> Result<()> {
    static ATTACHED: OnceCell<()> = OnceCell::new();
    let attach = || {
        if !super::settings::uses_memory_pool() {
            bail!(Cancelled, "REACTANT_MEMORY_POOL is 0");
        }
        let new =
            |addresses: Range<usize>| Pool { arena: Arena::new(addresses.len()).into(), addresses };
        Ok(jaxlib.set_allocator(POOL.get_or_try_init(|| reserve().map(new))?)?)
    };
    ATTACHED.get_or_try_init(attach).copied()
}

/// The pool's figures, once a plugin uses it.
pub fn stats() -> Option<Stats> {
    POOL.get().map(|pool| pool.arena.lock().stats())
}

/// Reserves as much address space as the machine has memory. A block that does not fit goes to the
/// process's allocator, which refuses the impossible ones.
fn reserve() -> Result<Range<usize>> {
    // SAFETY: `limit` is plain data for `getrlimit` to fill in; the mapping is new and ours alone.
    unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        for resource in [libc::RLIMIT_AS, libc::RLIMIT_DATA] {
            if libc::getrlimit(resource, &mut limit) != 0 || limit.rlim_cur != libc::RLIM_INFINITY {
                bail!(ResourceExhausted, "the process's address space is limited");
            }
        }
        let memory = libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE);
        let size = (memory as usize).next_multiple_of(GRANULE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let mapping = libc::mmap(std::ptr::null_mut(), size + GRANULE, protection, flags, -1, 0);
        if mapping == libc::MAP_FAILED {
            return Err(std::io::Error::last_os_error().into());
        }
        let start = (mapping as usize).next_multiple_of(GRANULE);
        libc::madvise(start as *mut c_void, size, libc::MADV_HUGEPAGE);
        Ok(start..start + size)
    }
}

// SAFETY: each of the three sources gives aligned blocks that are apart, and gets its own back.
unsafe impl GlobalAlloc for Pool {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(size) = small::Size::of(layout) {
            return size.allocate();
        }
        if layout.size() >= SMALLEST
            && layout.align() <= PAGE
            && let Some(offset) =
                self.arena.lock().allocate(layout.size(), |range| self.release(range))
        {
            return (self.addresses.start + offset) as *mut u8;
        }
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if self.addresses.contains(&(block as usize)) {
            self.arena.lock().free(block as usize - self.addresses.start);
            return TRIM.schedule();
        }
        // SAFETY: `alloc` chose by the same layout.
        unsafe {
            match small::Size::of(layout) {
                Some(size) => size.free(block),
                None => System.dealloc(block, layout),
            }
        }
    }
}

impl Pool {
    fn release(&self, range: Range<usize>) {
        let start = (self.addresses.start + range.start) as *mut c_void;
        // SAFETY: the arena, which is locked, has no block in this part of our mapping.
        unsafe { libc::madvise(start, range.len(), libc::MADV_DONTNEED) };
    }
}

fn trim() -> bool {
    let rounds = if memory_is_short() { 0 } else { IDLE_ROUNDS };
    POOL.get().is_some_and(|pool| pool.arena.lock().trim(rounds, |range| pool.release(range)))
}

/// Whether the machine, or the container, has under a tenth of its memory left.
fn memory_is_short() -> bool {
    let number = |file: &str, label: &str| -> Option<u64> {
        let text = std::fs::read_to_string(file).ok()?;
        let line = text.lines().find_map(|line| line.strip_prefix(label))?;
        line.split_whitespace().next()?.parse().ok()
    };
    let machine = || {
        Some(number("/proc/meminfo", "MemAvailable:")? < number("/proc/meminfo", "MemTotal:")? / 10)
    };
    let container = || {
        Some(
            number("/sys/fs/cgroup/memory.stat", "anon ")?
                > number("/sys/fs/cgroup/memory.max", "")? / 10 * 9,
        )
    };
    machine() == Some(true) || container() == Some(true)
}
