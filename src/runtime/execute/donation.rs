//! Donation: an argument gives up its memory, so that a result can take it over.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::runtime::buffer::storage::{Owner, Storage};
use crate::runtime::{Buffer, Executable};

/// The memory that has been taken from one launch's arguments.
pub struct Donations<'a> {
    taken: SmallVec<[(&'a Buffer, &'a Arc<Storage>); 8]>,
    /// The parameters whose memory the plugin must not reuse.
    pub refused: SmallVec<[i64; 8]>,
}

impl<'a> Donations<'a> {
    /// `storages` has the memory of each argument, and each device has `count` arguments.
    #[inline]
    pub fn take(
        executable: &Executable,
        arguments: &'a [Arc<Buffer>],
        storages: &'a [Arc<Storage>],
        donatable: &[u8],
        count: usize,
    ) -> Self {
        let mut donations = Self { taken: SmallVec::new(), refused: SmallVec::new() };
        let is_aliased = |&parameter: &usize| {
            executable.signature.as_ref().is_none_or(|signature| signature.aliased[parameter])
        };
        for parameter in (0..count).filter(is_aliased) {
            let mut reusable = donatable.get(parameter).is_some_and(|&flag| flag != 0);
            if reusable {
                for index in (parameter..arguments.len()).step_by(count) {
                    let (argument, storage) = (&*arguments[index], &storages[index]);
                    if argument.storage.lock().take().is_some() {
                        donations.taken.push((argument, storage));
                    }
                    // Another argument or another thread still reads it, so the plugin must copy.
                    reusable &= Arc::strong_count(storage) == 1 && storage.owner == Owner::Plugin;
                }
            }
            if !reusable {
                donations.refused.push(parameter as i64);
            }
        }
        donations
    }

    /// Returns the memory that is gone, and gives the rest back to its buffers. Unless all is known
    /// to be gone, it asks the plugin.
    #[inline]
    pub fn settle(&self, all_are_gone: bool) -> Vec<Arc<Storage>> {
        let mut gone = Vec::new();
        for &(argument, storage) in &self.taken {
            if all_are_gone || storage.is_deleted() {
                gone.push(storage.clone());
            } else {
                *argument.storage.lock() = Some(storage.clone());
            }
        }
        gone
    }
}
