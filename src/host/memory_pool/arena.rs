//! The pool's bookkeeping, in offsets: which ranges are free, and which are backed by memory.

use std::collections::BTreeMap;
use std::ops::Range;

/// The unit and alignment of blocks.
pub const PAGE: usize = 4096;
/// The unit in which memory is kept or given back: a huge page.
pub const GRANULE: usize = 2 << 20;

#[derive(Clone, Copy, Default)]
pub struct Stats {
    pub in_use: usize,
    pub peak_in_use: usize,
    /// In use, or kept for reuse.
    pub resident: usize,
    pub peak_resident: usize,
}

pub struct Arena {
    /// Start to end. No two touch.
    free: BTreeMap<usize, usize>,
    blocks: BTreeMap<usize, usize>,
    /// For each granule that is backed by memory, the round in which it was last used.
    last_used: Vec<Option<u32>>,
    round: u32,
    stats: Stats,
}

impl Arena {
    pub fn new(size: usize) -> Self {
        let free = BTreeMap::from([(0, size)]);
        Self {
            free,
            blocks: BTreeMap::new(),
            last_used: Vec::new(),
            round: 0,
            stats: Stats::default(),
        }
    }

    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Takes the lowest range that fits, since low ones are the likeliest to be backed already.
    pub fn allocate(&mut self, size: usize, release: impl FnMut(Range<usize>)) -> Option<usize> {
        let size = size.checked_next_multiple_of(PAGE)?;
        let (&start, &gap_end) = self.free.iter().find(|&(start, end)| end - start >= size)?;
        let end = start + size;
        self.free.remove(&start);
        if end < gap_end {
            self.free.insert(end, gap_end);
        }
        self.blocks.insert(start, end);
        self.touch(start..end);
        self.stats.in_use += size;
        self.stats.peak_in_use = self.stats.peak_in_use.max(self.stats.in_use);

        // Gaps that fit nothing must not raise the process's peak much.
        let bound = self.stats.peak_in_use + self.stats.peak_in_use / 5 + 16 * GRANULE;
        if self.stats.resident > bound {
            self.give_back(0, bound, release);
        }
        self.stats.peak_resident = self.stats.peak_resident.max(self.stats.resident);
        Some(start)
    }

    pub fn free(&mut self, mut start: usize) {
        let Some(mut end) = self.blocks.remove(&start) else { return };
        self.stats.in_use -= end - start;
        self.touch(start..end);
        end = self.free.remove(&end).unwrap_or(end);
        if let Some((&before, &before_end)) = self.free.range(..start).next_back()
            && before_end == start
        {
            start = before;
        }
        self.free.insert(start, end);
    }

    /// Ends a round. Gives back what has been idle for `rounds`, and says whether more will be.
    pub fn trim(&mut self, rounds: u32, release: impl FnMut(Range<usize>)) -> bool {
        self.round = self.round.wrapping_add(1);
        self.give_back(rounds, 0, release)
    }

    fn touch(&mut self, range: Range<usize>) {
        let granules = range.start / GRANULE..range.end.div_ceil(GRANULE);
        if self.last_used.len() < granules.end {
            self.last_used.resize(granules.end, None);
        }
        for last_used in &mut self.last_used[granules] {
            if last_used.replace(self.round).is_none() {
                self.stats.resident += GRANULE;
            }
        }
    }

    /// Releases granules that have been idle for `rounds`, highest first, down to `keep` resident
    /// bytes. Says whether any idle one is left.
    fn give_back(
        &mut self,
        rounds: u32,
        keep: usize,
        mut release: impl FnMut(Range<usize>),
    ) -> bool {
        let mut left = false;
        for (start, end) in self.free.iter().rev() {
            for granule in
                (start.div_ceil(GRANULE)..(end / GRANULE).min(self.last_used.len())).rev()
            {
                let Some(used) = self.last_used[granule] else { continue };
                if self.round.wrapping_sub(used) >= rounds && self.stats.resident > keep {
                    self.last_used[granule] = None;
                    self.stats.resident -= GRANULE;
                    release(granule * GRANULE..(granule + 1) * GRANULE);
                } else {
                    left = true;
                }
            }
        }
        left
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn blocks_stay_apart_and_all_memory_comes_back(
            steps in prop::collection::vec((1usize..40 << 20, any::<prop::sample::Index>(), 0u8..4), 1..200),
        ) {
            const SIZE: usize = 1 << 30;
            let apart = |live: &[Range<usize>], other: Range<usize>| {
                assert!(live.iter().all(|block| block.end <= other.start || other.end <= block.start));
            };
            let (mut arena, mut live) = (Arena::new(SIZE), Vec::new());
            for (size, victim, action) in steps {
                let mut released = Vec::new();
                match action {
                    0 if !live.is_empty() => {
                        let block: Range<usize> = live.swap_remove(victim.index(live.len()));
                        arena.free(block.start);
                    }
                    1 => drop(arena.trim(2, |range| released.push(range))),
                    _ => if let Some(start) = arena.allocate(size, |range| released.push(range)) {
                        apart(&live, start..start + size);
                        prop_assert!(start % PAGE == 0 && start + size <= SIZE);
                        live.push(start..start + size);
                    },
                }
                released.into_iter().for_each(|range| apart(&live, range));
                prop_assert!(arena.stats().resident >= arena.stats().in_use);
            }
            live.iter().for_each(|block| arena.free(block.start));
            prop_assert!(!arena.trim(0, drop));
            prop_assert_eq!((arena.stats().in_use, arena.stats().resident), (0, 0));
            prop_assert_eq!(arena.allocate(SIZE, drop), Some(0));
        }
    }
}
