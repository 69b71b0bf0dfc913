//! An array on a device.

pub mod dlpack;
pub mod dlpack_sys;
pub mod storage;
pub mod transfer;

use std::sync::Arc;

use super::execute::in_flight;
use super::{Device, Future, Shape};
use crate::error::Result;
use crate::host::BriefLock;
use crate::pjrt::sys::*;
use storage::{Owner, Storage};

/// On the CPU it is always dense and row-major: compiling sees to that for results.
pub struct Buffer {
    pub device: Device,
    pub shape: Arc<Shape>,
    /// The execution that computes it, unless that was seen to succeed at once.
    pub(crate) defined_by: Option<Arc<Future>>,
    /// Empty once it is donated.
    pub(crate) storage: BriefLock<Option<Arc<Storage>>>,
}

impl Buffer {
    /// Takes over a `PJRT_Buffer`.
    #[inline]
    pub(crate) fn new(
        device: &Device,
        shape: Arc<Shape>,
        raw: Raw,
        defined_by: Option<Arc<Future>>,
    ) -> Arc<Self> {
        let storage = BriefLock::new(Some(Storage::new(device.clone(), raw, shape.bytes())));
        Arc::new(Self { device: device.clone(), shape, defined_by, storage })
    }

    /// A buffer on the same memory, which is donated apart from this one. Neither may be written.
    pub(crate) fn share(&self) -> Result<Arc<Self>> {
        let (device, shape, defined_by) =
            (self.device.clone(), self.shape.clone(), self.defined_by.clone());
        Ok(Arc::new(Self { device, shape, defined_by, storage: Some(self.storage()?).into() }))
    }

    pub(crate) fn of(storage: Arc<Storage>, shape: Arc<Shape>) -> Arc<Self> {
        let device = storage.device.clone();
        Arc::new(Self { device, shape, defined_by: None, storage: BriefLock::new(Some(storage)) })
    }

    #[inline]
    pub(crate) fn storage(&self) -> Result<Arc<Storage>> {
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
    pub(crate) fn ready_storage(&self) -> Result<Arc<Storage>> {
        if let Some(execution) = &self.defined_by {
            execution.wait()?;
        }
        self.storage()
    }

    /// As `ready_storage`, but first moves out of memory that was lent only for reading.
    pub(crate) fn writable_storage(&self) -> Result<Arc<Storage>> {
        let storage = self.ready_storage()?;
        if storage.owner != Owner::ReadOnlyLender {
            return Ok(storage);
        }
        let copy = self.copy_to(&self.device)?.storage()?;
        if let Some(current) = &mut *self.storage.lock()
            && Arc::ptr_eq(current, &storage)
        {
            *current = copy;
        }
        self.storage()
    }

    /// Its address on the device, once no running program reads or writes it.
    pub fn address(&self) -> Result<*mut u8> {
        self.idle_storage()?.address()
    }

    /// Its memory, once the host may write there.
    pub(crate) fn idle_storage(&self) -> Result<Arc<Storage>> {
        let storage = self.writable_storage()?;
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
        Ok(storage)
    }
}
