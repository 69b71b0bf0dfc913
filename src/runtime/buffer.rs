//! An array on a device.

use std::sync::Arc;

use super::storage::Storage;
use super::{Device, Future, Shape, in_flight};
use crate::error::Result;
use crate::host::BriefLock;
use crate::pjrt::sys::*;

/// On the CPU it is always dense and row-major: compiling sees to that for results.
pub struct Buffer {
    pub device: Device,
    pub shape: Arc<Shape>,
    /// The execution that computes it, unless that was seen to succeed at once.
    defined_by: Option<Arc<Future>>,
    /// Empty once it is donated.
    pub(super) storage: BriefLock<Option<Arc<Storage>>>,
}

impl Buffer {
    /// Takes over a `PJRT_Buffer`.
    #[inline]
    pub(super) fn new(
        device: &Device,
        shape: Arc<Shape>,
        raw: Raw,
        defined_by: Option<Arc<Future>>,
    ) -> Arc<Self> {
        let storage = BriefLock::new(Some(Storage::new(device.clone(), raw, shape.bytes())));
        Arc::new(Self { device: device.clone(), shape, defined_by, storage })
    }

    /// A buffer on the same memory, which is donated apart from this one. Neither may be written.
    pub(super) fn share(&self) -> Result<Arc<Self>> {
        let (device, shape, defined_by) =
            (self.device.clone(), self.shape.clone(), self.defined_by.clone());
        Ok(Arc::new(Self { device, shape, defined_by, storage: Some(self.storage()?).into() }))
    }

    #[inline]
    pub(super) fn storage(&self) -> Result<Arc<Storage>> {
        self.storage.lock().clone().ok_or_else(|| {
            error!(
                FailedPrecondition,
                "the {} buffer was donated to an execution. Use that execution's result, or do not donate it",
                self.shape
            )
        })
    }

    /// Waits for its contents. If the execution that computes it failed, so does this.
    #[inline]
    pub(super) fn ready_storage(&self) -> Result<Arc<Storage>> {
        if let Some(execution) = &self.defined_by {
            execution.wait()?;
        }
        self.storage()
    }

    /// Its address on the device, once no running program reads or writes it.
    pub fn address(&self) -> Result<*mut u8> {
        let storage = self.ready_storage()?;
        in_flight::wait_for_readers(&storage)?;
        if !self.device.client.is_cpu {
            // An upload or a copy may still be on its way.
            let api = self.device.client.api();
            // SAFETY: the buffer is live.
            let ready = unsafe {
                api.call(PJRT_Buffer_ReadyEvent { buffer: storage.raw, ..Default::default() })
            }?;
            Future::new(api, ready.event).wait()?;
        }
        storage.address()
    }
}
