//! The memories that a device can use.

use std::sync::Arc;

use super::{Buffer, Device, Future};
use crate::error::{Context, Result};
use crate::pjrt::sys::*;
use crate::pjrt::{slice, text};

pub struct Memory {
    device: Device,
    raw: Raw,
    /// Such as "device" or "pinned_host".
    pub kind: Arc<str>,
}

impl Memory {
    fn new(device: &Device, memory: Raw) -> Result<Self> {
        // SAFETY: the client keeps its memories alive, and they own their names.
        let kind = unsafe {
            let kind =
                device.client.api().call(PJRT_Memory_Kind { memory, ..Default::default() })?;
            text(kind.kind, kind.kind_size).into()
        };
        Ok(Self { device: device.clone(), raw: memory, kind })
    }

    pub fn describe(&self) -> Result<String> {
        let args = PJRT_Memory_ToString { memory: self.raw, ..Default::default() };
        // SAFETY: as in `new`.
        unsafe {
            let made = self.device.client.api().call(args)?;
            Ok(text(made.to_string, made.to_string_size).into())
        }
    }
}

impl Device {
    pub fn default_memory(&self) -> Result<Memory> {
        let args = PJRT_Device_DefaultMemory { device: self.raw, ..Default::default() };
        // SAFETY: the client keeps its devices alive.
        let memory = unsafe { self.client.api().call(args) };
        Memory::new(self, memory.context(|| format!("{self} has no default memory"))?.memory)
    }

    pub fn memories(&self) -> Result<Vec<Memory>> {
        let args = PJRT_Device_AddressableMemories { device: self.raw, ..Default::default() };
        // SAFETY: the client keeps its devices alive, and they own their lists.
        let list = unsafe {
            let list = self.client.api().call(args)?;
            slice(list.memories, list.num_memories)
        };
        list.iter().map(|&memory| Memory::new(self, memory)).collect()
    }

    pub(crate) fn memory(&self, kind: &str) -> Result<Memory> {
        let mut memories = self.memories()?;
        let Some(index) = memories.iter().position(|memory| *memory.kind == *kind) else {
            let kinds = Vec::from_iter(memories.iter().map(|memory| &memory.kind));
            bail!(InvalidArgument, "{self} has no memory of the kind {kind:?}, only {kinds:?}");
        };
        Ok(memories.swap_remove(index))
    }
}

impl Buffer {
    /// Itself if it is in its device's memory of this kind, and else a copy that is.
    pub(crate) fn into_memory(self: Arc<Self>, kind: &str) -> Result<Arc<Self>> {
        if *self.memory_kind()? == *kind {
            return Ok(self);
        }
        let (api, storage) = (self.device.client.api(), self.ready_storage()?);
        let args = PJRT_Buffer_CopyToMemory {
            buffer: storage.raw,
            dst_memory: self.device.memory(kind)?.raw,
            ..Default::default()
        };
        // SAFETY: the buffer and the memory are live, and of one client.
        let buffer = unsafe { api.call(args) }?.dst_buffer;
        let copy = Self::new(&self.device, self.shape.clone(), buffer, None);
        // SAFETY: `copy` keeps the buffer alive.
        let ready = unsafe { api.call(PJRT_Buffer_ReadyEvent { buffer, ..Default::default() }) }?;
        Future::new(api, ready.event).wait().map(|()| copy)
    }

    fn memory_kind(&self) -> Result<Arc<str>> {
        let storage = self.storage()?;
        let args = PJRT_Buffer_Memory { buffer: storage.raw, ..Default::default() };
        // SAFETY: `storage` keeps the buffer alive.
        Ok(Memory::new(&self.device, unsafe { self.device.client.api().call(args) }?.memory)?.kind)
    }
}
