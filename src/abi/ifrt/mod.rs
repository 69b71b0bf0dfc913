//! The `ifrt_*` family. Its clients, devices, executables and futures are the PJRT ones.

mod array;
mod client;
mod executable;
mod memory;
mod recent;
mod sharding;

use std::collections::BTreeSet;

use parking_lot::Mutex;

/// A copy that lives as long as the process, for lists that hosts never free.
fn intern<T: Ord + Copy>(table: &Mutex<BTreeSet<&'static [T]>>, list: &[T]) -> *const T {
    let mut table = table.lock();
    let interned = table.get(list).copied().unwrap_or_else(|| list.to_vec().leak());
    table.insert(interned);
    interned.as_ptr()
}
