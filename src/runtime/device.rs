//! One device of a client.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Client;
use crate::error::{Context, Result};
use crate::host::memory_pool;
use crate::pjrt::sys::*;
use crate::pjrt::{Api, text};

#[derive(Clone)]
pub struct Device {
    pub client: Arc<Client>,
    index: usize,
}

pub struct Description {
    pub(super) raw: Raw,
    /// Unique among all processes.
    pub id: i32,
    /// Unique in its process: the hardware's own number, or -1.
    pub local_id: i32,
    pub kind: String,
    pub is_addressable: bool,
    pub(super) usage: Usage,
}

/// What this device's buffers hold.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Usage {
    allocations: AtomicUsize,
    bytes: AtomicUsize,
    peak: AtomicUsize,
    largest: AtomicUsize,
}

/// A device's memory use, in bytes. A figure that is not known is INT64_MIN.
#[repr(C)]
pub struct MemoryStats {
    pub num_allocs: i64,
    pub bytes_in_use: i64,
    pub peak_bytes_in_use: i64,
    pub largest_alloc_size: i64,
    pub bytes_limit: i64,
    pub bytes_reserved: i64,
    pub peak_bytes_reserved: i64,
    pub bytes_reservable_limit: i64,
    pub largest_free_block_bytes: i64,
    pub pool_bytes: i64,
    pub peak_pool_bytes: i64,
}

impl Description {
    /// # Safety
    /// `device` is a live device of this plugin.
    pub(super) unsafe fn new(api: Api, device: Raw) -> Result<Self> {
        // SAFETY: passed on to the caller. The device owns its description.
        unsafe {
            let device_description = api
                .call(PJRT_Device_GetDescription { device, ..Default::default() })?
                .device_description;
            let kind =
                api.call(PJRT_DeviceDescription_Kind { device_description, ..Default::default() })?;
            Ok(Self {
                raw: device,
                id: api
                    .call(PJRT_DeviceDescription_Id { device_description, ..Default::default() })?
                    .id,
                local_id: api
                    .call(PJRT_Device_LocalHardwareId { device, ..Default::default() })?
                    .local_hardware_id,
                kind: text(kind.device_kind, kind.device_kind_size).into(),
                is_addressable: api
                    .call(PJRT_Device_IsAddressable { device, ..Default::default() })?
                    .is_addressable,
                usage: Usage::default(),
            })
        }
    }
}

impl Usage {
    #[inline]
    pub fn add(&self, bytes: usize) {
        self.allocations.fetch_add(1, Relaxed);
        let total = self.bytes.fetch_add(bytes, Relaxed) + bytes;
        for (record, value) in [(&self.peak, total), (&self.largest, bytes)] {
            if value > record.load(Relaxed) {
                record.fetch_max(value, Relaxed);
            }
        }
    }

    #[inline]
    pub fn remove(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
    }
}

impl Device {
    /// `index` is its place among the client's devices.
    pub fn new(client: Arc<Client>, index: usize) -> Self {
        Self { client, index }
    }

    pub fn index(&self) -> usize {
        self.index
    }

    pub fn memory_stats(&self) -> Result<MemoryStats> {
        const UNKNOWN: i64 = i64::MIN;
        let args = PJRT_Device_MemoryStats { device: self.raw, ..Default::default() };
        // SAFETY: the client keeps its devices alive.
        let stats = match unsafe { self.client.api().call(args) } {
            Err(_) if self.client.is_cpu => {
                let (usage, pool) =
                    (&self.usage, self.client.plugin.jaxlib.and(memory_pool::stats()));
                PJRT_Device_MemoryStats {
                    num_allocs: usage.allocations.load(Relaxed) as i64,
                    bytes_in_use: usage.bytes.load(Relaxed) as i64,
                    peak_bytes_in_use: usage.peak.load(Relaxed) as i64,
                    largest_alloc_size: usage.largest.load(Relaxed) as i64,
                    pool_bytes: pool.map_or(0, |pool| pool.resident as i64),
                    pool_bytes_is_set: pool.is_some(),
                    peak_pool_bytes: pool.map_or(0, |pool| pool.peak_resident as i64),
                    peak_pool_bytes_is_set: pool.is_some(),
                    ..Default::default()
                }
            }
            stats => stats.context(|| format!("{self} has no memory statistics"))?,
        };
        let optional = |is_set, value| if is_set { value } else { UNKNOWN };
        Ok(MemoryStats {
            num_allocs: stats.num_allocs,
            bytes_in_use: stats.bytes_in_use,
            peak_bytes_in_use: stats.peak_bytes_in_use,
            largest_alloc_size: stats.largest_alloc_size,
            bytes_limit: optional(stats.bytes_limit_is_set, stats.bytes_limit),
            bytes_reserved: stats.bytes_reserved,
            peak_bytes_reserved: stats.peak_bytes_reserved,
            bytes_reservable_limit: optional(
                stats.bytes_reservable_limit_is_set,
                stats.bytes_reservable_limit,
            ),
            largest_free_block_bytes: stats.largest_free_block_bytes,
            pool_bytes: optional(stats.pool_bytes_is_set, stats.pool_bytes),
            peak_pool_bytes: optional(stats.peak_pool_bytes_is_set, stats.peak_pool_bytes),
        })
    }

    /// Refuses any other device, saying which `thing` should have been on this one.
    #[inline]
    pub fn require(&self, actual: &Device, thing: impl Fn() -> String) -> Result<()> {
        if self != actual {
            let whose =
                if Arc::ptr_eq(&self.client, &actual.client) { "" } else { " of another client" };
            bail!(
                InvalidArgument,
                "{} should be on the device {self}, and is on {actual}{whose}",
                thing()
            );
        }
        Ok(())
    }
}

impl Deref for Device {
    type Target = Description;

    #[inline]
    fn deref(&self) -> &Description {
        &self.client.descriptions[self.index]
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.client, &other.client) && self.index == other.index
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.client.platform, self.id)
    }
}
