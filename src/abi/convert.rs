//! From hosts' pointers to Rust values, and back. `name` is the parameter's, for messages.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Result;
pub use crate::host::copy::malloc_copy;
use crate::pjrt::ElementType;
use crate::runtime::Shape;

#[inline]
pub fn count<N: TryInto<usize> + Display + Copy>(value: N, name: &str) -> Result<usize> {
    value.try_into().map_err(|_| error!(InvalidArgument, "{name} is {value}, which is not a count"))
}

/// An array that may be NULL only if it is empty.
#[inline]
pub unsafe fn slice<'a, T>(data: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    Ok(unsafe { &*checked(data.cast_mut(), length, name)? })
}

#[inline]
pub unsafe fn slice_mut<'a, T>(data: *mut T, length: usize, name: &str) -> Result<&'a mut [T]> {
    Ok(unsafe { &mut *checked(data, length, name)? })
}

/// Where one result goes.
#[inline]
pub unsafe fn output<'a, T>(data: *mut T, name: &str) -> Result<&'a mut T> {
    Ok(&mut unsafe { slice_mut(data, 1, name) }?[0])
}

#[inline]
fn checked<T>(data: *mut T, length: usize, name: &str) -> Result<*mut [T]> {
    if length == 0 {
        return Ok(std::ptr::slice_from_raw_parts_mut(std::ptr::dangling_mut(), 0));
    }
    if data.is_null() {
        bail!(InvalidArgument, "{name} is NULL");
    }
    if length > isize::MAX as usize / size_of::<T>() {
        bail!(InvalidArgument, "{name} cannot have {length} elements");
    }
    Ok(std::ptr::slice_from_raw_parts_mut(data, length))
}

unsafe fn c_string<'a>(text: *const c_char, name: &str) -> Result<&'a CStr> {
    if text.is_null() {
        bail!(InvalidArgument, "{name} is NULL");
    }
    Ok(unsafe { CStr::from_ptr(text) })
}

pub unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<Cow<'a, str>> {
    Ok(unsafe { c_string(text, name) }?.to_string_lossy())
}

pub unsafe fn path(text: *const c_char, name: &str) -> Result<PathBuf> {
    let bytes = unsafe { c_string(text, name) }?.to_bytes();
    if bytes.is_empty() {
        bail!(InvalidArgument, "{name} is empty");
    }
    Ok(crate::host::os::path_from(bytes))
}

#[inline]
pub unsafe fn shape(element_type: u64, rank: usize, dims: *const i64) -> Result<Arc<Shape>> {
    let dims = unsafe { self::dims(rank, dims) }?;
    Shape::new(ElementType::from_xla(element_type as i64)?, dims).map(Arc::new)
}

#[inline]
pub unsafe fn dims<'a>(rank: usize, dims: *const i64) -> Result<&'a [i64]> {
    if rank > Shape::MAX_RANK {
        bail!(
            InvalidArgument,
            "the shape has {rank} dimensions, and the limit is {}",
            Shape::MAX_RANK
        );
    }
    unsafe { slice(dims, rank, "the shape") }
}

/// Fills a host's array, which has room for all of `items`.
pub unsafe fn fill<T>(array: *mut T, items: impl IntoIterator<Item = T>, name: &str) -> Result<()> {
    let items = Vec::from_iter(items);
    let array = checked(array, items.len(), name)?.cast::<T>();
    items.into_iter().enumerate().for_each(|(index, item)| unsafe { array.add(index).write(item) });
    Ok(())
}

/// A copy that lives as long as the process, for lists and text that hosts never free.
pub fn intern<T: Ord + Copy>(table: &Mutex<BTreeSet<&'static [T]>>, list: &[T]) -> *const T {
    let mut table = table.lock();
    let interned = table.get(list).copied().unwrap_or_else(|| list.to_vec().leak());
    table.insert(interned);
    interned.as_ptr()
}
