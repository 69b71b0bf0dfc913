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
use crate::ifrt::{Array, Placement};
use crate::runtime::Shape;

struct Upload {
    thread: ThreadId,
    handle: usize,
    array: Arc<Array>,
}

/// At most one for each thread and device.
static UPLOADS: Mutex<Vec<Upload>> = Mutex::new(Vec::new());

/// Gives out a handle to a new array on one device, which takes the place of the last array there.
pub fn upload(
    shape: Arc<Shape>,
    placement: Arc<Placement>,
    data: &[u8],
) -> Result<*mut HeldIfrtArray> {
    if julia::task().is_none() {
        return Ok(HeldIfrtArray::new(Array::from_host(shape, placement, data)?.into()));
    }
    let (thread, device) = (thread::current().id(), &placement.devices[0]);
    let is_ours = |upload: &Upload| upload.thread == thread;
    let replaces = remove(|upload| is_ours(upload) && upload.array.placement.devices[0] == *device);
    // Uploads that go on to further devices may be the shards of one array. A device's second
    // upload shows that the host also drops whole arrays, which must not pile up for ever.
    let may_collect = replaces || !UPLOADS.lock().iter().any(is_ours);
    let array = Arc::new(match may_collect {
        true => Array::from_host(shape, placement, data)?,
        false => Array::from_host_without_collecting(shape, placement, data)?,
    });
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

/// Says whether there was any.
fn remove(is_stale: impl Fn(&Upload) -> bool) -> bool {
    // They are dropped after the lock, since that may destroy a client.
    let stale = Vec::from_iter(UPLOADS.lock().extract_if(.., |upload| is_stale(upload)));
    !stale.is_empty()
}
