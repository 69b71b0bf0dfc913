//! Keeps the shards that a Julia thread has just uploaded, so that it can still assemble them.
//!
//! Reactant.jl keeps only the handle of each, and a collection before the assembly frees it.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::array::HeldIfrtArray;
use crate::abi::handle::Handle;
use crate::error::Result;
use crate::host::julia;
use crate::runtime::Device;
use crate::runtime::ifrt::Array;

struct Upload {
    thread: ThreadId,
    handle: usize,
    array: Arc<Array>,
}

/// At most one for each thread and device.
static UPLOADS: Mutex<Vec<Upload>> = Mutex::new(Vec::new());

/// Gives out a handle to what `upload` puts on `device`, in place of the last array there.
pub fn remember(
    device: &Device,
    upload: impl FnOnce() -> Result<Array>,
) -> Result<*mut HeldIfrtArray> {
    if julia::task().is_none() {
        return Ok(HeldIfrtArray::new(upload()?.into()));
    }
    let thread = thread::current().id();
    remove(|upload| upload.thread == thread && upload.array.placement.devices[0] == *device);
    let array = Arc::new(upload()?);
    let handle = HeldIfrtArray::new(array.clone());
    UPLOADS.lock().push(Upload { thread, handle: handle as usize, array });
    Ok(handle)
}

/// The array, even if its handle has just been freed.
pub fn get(handle: *mut HeldIfrtArray) -> Result<Arc<Array>> {
    HeldIfrtArray::get(handle).or_else(|error| {
        let uploads = UPLOADS.lock();
        let upload = uploads.iter().find(|upload| upload.handle == handle as usize);
        upload.map(|upload| upload.array.clone()).ok_or(error)
    })
}

/// For when this thread has gone on to other work.
pub fn forget() {
    remove(|upload| upload.thread == thread::current().id());
}

pub fn forget_all() {
    remove(|_| true);
}

fn remove(is_stale: impl Fn(&Upload) -> bool) {
    // They are dropped after the lock, since that may destroy a client.
    let _stale = Vec::from_iter(UPLOADS.lock().extract_if(.., |upload| is_stale(upload)));
}
