//! Memories and their kinds. Hosts free neither, so each is made once.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_char;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::abi::boundary::guard;
use crate::abi::convert::{intern, malloc_copy, output, text};
use crate::abi::device::PjRtDevice;
use crate::abi::handle::{Handle, handle};
use crate::error::Result;
use crate::runtime::Memory;

/// A place for a device's arrays. It is never freed.
pub struct IfrtMemory;
handle!(IfrtMemory => Described, "a memory");

/// The name of a kind of memory, or the lack of one. It is never freed.
pub struct IfrtMemoryKind;
handle!(IfrtMemoryKind => Option<Arc<str>>, "a memory kind");

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Described {
    kind: Arc<str>,
    text: String,
}

/// The one handle to all objects that equal `object`.
fn once<H: Handle<Object: Ord + Clone>>(
    table: &Mutex<BTreeMap<H::Object, usize>>,
    object: H::Object,
) -> *mut H {
    *table.lock().entry(object).or_insert_with_key(|object| H::new(object.clone().into()) as usize)
        as *mut H
}

fn memory_handle(memory: &Memory) -> Result<*mut IfrtMemory> {
    static MEMORIES: Mutex<BTreeMap<Described, usize>> = Mutex::new(BTreeMap::new());
    Ok(once(&MEMORIES, Described { kind: memory.kind.clone(), text: memory.describe()? }))
}

fn kind_handle(kind: Option<Arc<str>>) -> *mut IfrtMemoryKind {
    static KINDS: Mutex<BTreeMap<Option<Arc<str>>, usize>> = Mutex::new(BTreeMap::new());
    once(&KINDS, kind)
}

/// The memory that the device's arrays are in, unless a sharding names another.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_DeviceGetDefaultMemory(device: *mut PjRtDevice) -> *mut IfrtMemory {
    guard(|| memory_handle(&PjRtDevice::device(device)?.default_memory()?))
}

/// The `*size` memories that the device can use. The list is never freed.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_DeviceGetMemories(
    device: *mut PjRtDevice,
    size: *mut i32,
) -> *const *mut IfrtMemory {
    static LISTS: Mutex<BTreeSet<&[usize]>> = Mutex::new(BTreeSet::new());
    guard(|| {
        let memories = PjRtDevice::device(device)?.memories()?;
        let handles = memories.iter().map(|memory| Ok(memory_handle(memory)? as usize));
        let handles = handles.collect::<Result<Vec<_>>>()?;
        *unsafe { output(size, "size") }? = handles.len() as i32;
        Ok(intern(&LISTS, &handles).cast())
    })
}

/// The memory's kind.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_MemoryGetMemoryKind(memory: *mut IfrtMemory) -> *mut IfrtMemoryKind {
    guard(|| Ok(kind_handle(Some(IfrtMemory::get(memory)?.kind.clone()))))
}

/// The plugin's description of the memory. Free it with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_MemoryToString(memory: *mut IfrtMemory) -> *mut c_char {
    guard(|| malloc_copy(&IfrtMemory::get(memory)?.text))
}

/// The kind of this name, such as "device" or "pinned_host".
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ifrt_memory_kind_from_string(
    c_str: *const c_char,
) -> *mut IfrtMemoryKind {
    guard(|| Ok(kind_handle(Some(unsafe { text(c_str, "c_str") }?.into()))))
}

/// The kind without a name, which stands for a device's default.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_memory_kind_with_optional_memory_space() -> *mut IfrtMemoryKind {
    guard(|| Ok(kind_handle(None)))
}

/// Whether the kind has a name.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_memory_kind_has_value(memory_kind: *mut IfrtMemoryKind) -> bool {
    guard(|| Ok(IfrtMemoryKind::get(memory_kind)?.is_some()))
}

/// The kind's name, which may be empty. Free it with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_MemoryKindToString(memory_kind: *mut IfrtMemoryKind) -> *mut c_char {
    guard(|| malloc_copy(IfrtMemoryKind::get(memory_kind)?.as_deref().unwrap_or_default()))
}

/// Whether both have the same name, or neither has one.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ifrt_MemoryKindsAreEqual(
    a: *mut IfrtMemoryKind,
    b: *mut IfrtMemoryKind,
) -> bool {
    guard(|| Ok(IfrtMemoryKind::get(a)? == IfrtMemoryKind::get(b)?))
}
