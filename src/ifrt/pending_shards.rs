//! Keeps the shards that a Julia thread has just uploaded, so that it can still assemble them.
//!
//! Reactant.jl keeps only the handle of each, and a collection before the assembly frees it.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::{Array, Placement};
use crate::error::Result;
use crate::host::julia;
use crate::runtime::Shape;

struct Upload {
    thread: ThreadId,
    handle: usize,
    array: Arc<Array>,
}

/// At most one for each thread and device.
static UPLOADS: Mutex<Vec<Upload>> = Mutex::new(Vec::new());

/// Makes an array on one device, which takes the place of the last there. `name` gives its handle.
pub fn upload(
    shape: Arc<Shape>,
    placement: Arc<Placement>,
    data: &[u8],
    name: impl FnOnce(Arc<Array>) -> usize,
) -> Result<usize> {
    if julia::task().is_none() {
        return Ok(name(Array::from_host(shape, placement, data)?.into()));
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
    let handle = name(array.clone());
    UPLOADS.lock().push(Upload { thread, handle, array });
    Ok(handle)
}

/// The array that had this handle, which may just have been freed.
pub fn find(handle: usize) -> Option<Arc<Array>> {
    UPLOADS.lock().iter().find(|upload| upload.handle == handle).map(|upload| upload.array.clone())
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
