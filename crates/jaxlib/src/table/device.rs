//! Devices and their memories.

use super::serve;
use crate::binary::cpp::{Span, call_virtual};
use crate::binary::{symbols, xla};
use crate::error::Result;
use reactant_pjrt::sys::*;

/// Where a buffer goes: to `memory`, or else to that of `device`. Each is NULL or live.
#[inline]
pub unsafe fn destination(memory: Raw, device: Raw) -> Result<Raw> {
    match (memory.is_null(), device.is_null()) {
        (false, _) => Ok(memory),
        // SAFETY: passed on to the caller.
        (true, false) => unsafe { symbols::device_default_memory(device) }?.take(),
        (true, true) => bail!(InvalidArgument, "a buffer needs a device or a memory"),
    }
}

serve! {
    fn PJRT_Device_GetDescription(args) {
        args.device_description = symbols::device_description(args.device);
    }

    fn PJRT_DeviceDescription_Id(args) {
        args.id = symbols::description_id(args.device_description);
    }

    fn PJRT_DeviceDescription_Kind(args) {
        let kind = symbols::description_kind(args.device_description);
        (args.device_kind, args.device_kind_size) = (kind.data.cast(), kind.size);
    }

    fn PJRT_Device_IsAddressable(args) {
        args.is_addressable = symbols::device_is_addressable(args.device);
    }

    fn PJRT_Device_LocalHardwareId(args) {
        args.local_hardware_id = symbols::device_local_id(args.device);
    }

    fn PJRT_Device_AddressableMemories(args) {
        let memories = symbols::device_memories(args.device);
        (args.memories, args.num_memories) = (memories.data, memories.size);
    }

    fn PJRT_Device_DefaultMemory(args) {
        args.memory = symbols::device_default_memory(args.device)?.take()?;
    }

    fn PJRT_Device_MemoryStats(_) {
        Err(error!(Unimplemented, "XLA's CPU client keeps no statistics of its allocations"))?
    }

    fn PJRT_Memory_Kind(args) {
        let kind: Span<_> = call_virtual(args.memory, xla::MEMORY_KIND);
        (args.kind, args.kind_size) = (kind.data, kind.size);
    }

    fn PJRT_Memory_ToString(args) {
        let text: Span<_> = call_virtual(args.memory, xla::MEMORY_TO_STRING);
        (args.to_string, args.to_string_size) = (text.data, text.size);
    }
}
