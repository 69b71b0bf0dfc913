//! Reuse of the CPU plugin's aligned blocks.
//!
//! `malloc` maps each large block afresh, and a large program then spends most of its time in page
//! faults. We point the plugin's own import slots for aligned allocation at an arena on huge pages,
//! and at a cache for the smallest blocks. No other library's allocations change.

mod arena;
mod hooks;
mod small;

use std::ffi::c_void;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;

use super::housekeeping::Housekeeping;
use super::os::elf;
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
    original: hooks::Allocator,
}

static POOL: OnceLock<Pool> = OnceLock::new();

/// Has the loaded library that contains `address` allocate from the pool.
pub fn attach(address: usize) -> Result<()> {
    if !super::settings::uses_memory_pool() {
        bail!(Cancelled, "REACTANT_MEMORY_POOL is 0");
    }
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _lock = ONE_AT_A_TIME.lock();
    let slots = elf::import_slots(address, hooks::NAMES)?;
    let ours = hooks::addresses();
    let targets = slots.each_ref().map(|slots| slots.first().map_or(0, elf::Slot::get));
    if targets == ours {
        return Ok(());
    }
    let original = hooks::Allocator::at(targets)?;
    if POOL.get().is_none() {
        let addresses = reserve()?;
        let arena = Mutex::new(Arena::new(addresses.len()));
        POOL.get_or_init(|| Pool { addresses, arena, original });
    }
    if pool().original.addresses != targets {
        bail!(Unimplemented, "the plugin uses another allocator than an earlier one");
    }
    for (slots, function) in slots.iter().zip(ours) {
        slots.iter().try_for_each(|slot| slot.set(function))?;
    }
    Ok(())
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

#[inline]
fn pool() -> &'static Pool {
    POOL.get().expect("the pool is made before any slot points at it")
}

impl Pool {
    #[inline]
    fn allocate(&self, alignment: usize, size: usize) -> Option<*mut c_void> {
        if size < SMALLEST || alignment > PAGE {
            return None;
        }
        let offset = self.arena.lock().allocate(size, |range| self.release(range))?;
        Some((self.addresses.start + offset) as *mut c_void)
    }

    /// Says whether the block was the arena's.
    #[inline]
    fn free(&self, block: *mut c_void) -> bool {
        let is_ours = self.addresses.contains(&(block as usize));
        if is_ours {
            self.arena.lock().free(block as usize - self.addresses.start);
            TRIM.schedule();
        }
        is_ours
    }

    fn release(&self, range: Range<usize>) {
        let start = (self.addresses.start + range.start) as *mut c_void;
        // SAFETY: the arena, which is locked, has no block in this part of our mapping.
        unsafe { libc::madvise(start, range.len(), libc::MADV_DONTNEED) };
    }
}

fn trim() -> bool {
    let rounds = if memory_is_short() { 0 } else { IDLE_ROUNDS };
    pool().arena.lock().trim(rounds, |range| pool().release(range))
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
