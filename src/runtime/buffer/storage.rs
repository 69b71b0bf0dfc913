//! A plugin's buffer: memory on a device.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use crate::error::Result;
use crate::host::collector::LiveBytes;
use crate::pjrt::sys::*;
use crate::pjrt::{ElementType, slice};
use crate::runtime::{Device, Shape};

/// Whose memory it is. Another library's is never reused for a result.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Plugin,
    Lender,
    ReadOnlyLender,
}

/// Whoever uses the memory holds a reference, and only the sole holder may donate it.
pub struct Storage {
    pub device: Device,
    pub raw: Raw,
    pub owner: Owner,
    bytes: usize,
    address: AtomicUsize,
    /// How many of the references are [`Pin`]s.
    pins: AtomicUsize,
    _live: LiveBytes,
}

// SAFETY: PJRT's objects may be used from any thread.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    /// Takes over a `PJRT_Buffer` of this many bytes.
    #[inline]
    pub fn new(device: Device, raw: Raw, bytes: usize) -> Arc<Self> {
        Self::owned_by(Owner::Plugin, device, raw, bytes)
    }

    #[inline]
    pub fn owned_by(owner: Owner, device: Device, raw: Raw, bytes: usize) -> Arc<Self> {
        device.usage.add(bytes);
        let (address, pins) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Arc::new(Self { device, raw, owner, bytes, address, pins, _live: LiveBytes::new(bytes) })
    }

    /// Where its bytes are, in the device's memory. The buffer must be ready.
    #[inline]
    pub fn address(&self) -> Result<*mut u8> {
        if self.address.load(Relaxed) == 0 {
            let args = PJRT_Buffer_UnsafePointer { buffer: self.raw, ..Default::default() };
            // SAFETY: the buffer is ours.
            self.address
                .store(unsafe { self.device.client.api().call(args) }?.buffer_pointer, Relaxed);
        }
        Ok(self.address.load(Relaxed) as *mut u8)
    }

    /// Whether the plugin has given its memory to an execution.
    pub fn is_deleted(&self) -> bool {
        let args = PJRT_Buffer_IsDeleted { buffer: self.raw, ..Default::default() };
        // SAFETY: the buffer is ours.
        unsafe { self.device.client.api().call(args) }.is_ok_and(|args| args.is_deleted)
    }

    /// Asks the plugin for the shape of `buffer`, which is one of `device`'s.
    pub fn shape_of(device: &Device, buffer: Raw) -> Result<Shape> {
        let api = device.client.api();
        // SAFETY: the buffer is live, and owns its dimensions.
        unsafe {
            let code = api.call(PJRT_Buffer_ElementType { buffer, ..Default::default() })?.r#type;
            let dims = api.call(PJRT_Buffer_Dimensions { buffer, ..Default::default() })?;
            Shape::new(ElementType::from_pjrt(code)?, slice(dims.dims, dims.num_dims))
        }
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        self.device.usage.remove(self.bytes);
        // SAFETY: the buffer is ours. The plugin keeps the memory while an execution reads it.
        let _ = unsafe {
            self.device
                .client
                .api()
                .call(PJRT_Buffer_Destroy { buffer: self.raw, ..Default::default() })
        };
    }
}

/// A reference that keeps the memory in place, and that a writer does not wait for.
pub struct Pin(pub Arc<Storage>);

impl Pin {
    pub fn new(storage: Arc<Storage>) -> Self {
        storage.pins.fetch_add(1, SeqCst);
        Self(storage)
    }

    /// Whether a call on another thread is using the memory. One reference is the buffer's own.
    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.0) > self.0.pins.load(SeqCst) + 1
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.pins.fetch_sub(1, SeqCst);
    }
}
