//! The types of Abseil.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::cpp::Span;
use super::symbols;
use crate::error::{Error, Result};
use reactant_pjrt::sys::Raw;

/// An odd word is a bare code, shifted by two. An even one points at a count and then the code.
#[repr(transparent)]
pub struct Status(usize);

impl Status {
    pub const OK: Self = Self(1);

    pub fn new(error: &Error) -> Self {
        let bare = (error.code as usize) << 2 | 1;
        // SAFETY: it copies the message, and takes no location for none.
        let made =
            unsafe { symbols::status_make(bare, Span::of(error.message.as_bytes()), null_mut()) };
        Self(made.unwrap_or(bare))
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0 == Self::OK.0 { Ok(()) } else { Err(self.error()) }
    }

    #[cold]
    fn error(&self) -> Error {
        // SAFETY: the status keeps what it points at alive.
        unsafe {
            let code = match self.0 & 1 {
                1 => (self.0 >> 2) as c_int,
                _ => *(self.0 as *const c_int).add(1),
            };
            Error {
                code,
                message: String::from_utf8_lossy(symbols::status_message(self).get()).into(),
            }
        }
    }
}

impl Drop for Status {
    #[inline]
    fn drop(&mut self) {
        if self.0 & 1 == 0 {
            // SAFETY: this reference is ours.
            unsafe { symbols::status_destroy(self) }
        }
    }
}

#[repr(C)]
#[must_use]
pub struct StatusOr<T> {
    status: Status,
    value: MaybeUninit<T>,
}

impl<T> StatusOr<T> {
    pub fn new(result: Result<T>) -> Self {
        match result {
            Ok(value) => Self { status: Status::OK, value: MaybeUninit::new(value) },
            Err(error) => Self { status: Status::new(&error), value: MaybeUninit::uninit() },
        }
    }

    #[inline]
    pub fn take(self) -> Result<T> {
        // SAFETY: a good status has a value.
        self.status.check().map(|()| unsafe { self.value.assume_init() })
    }

    pub fn get(&self) -> Result<&T> {
        // SAFETY: as above.
        self.status.check().map(|()| unsafe { self.value.assume_init_ref() })
    }
}

/// A hash set or map. An empty one has room for one item, and no block.
#[repr(C)]
pub struct HashTable {
    capacity_and_size: usize,
    items: MaybeUninit<[usize; 2]>,
}

impl HashTable {
    pub const EMPTY: Self = Self { capacity_and_size: 1, items: MaybeUninit::zeroed() };
}

/// A `flat_hash_set<int>`.
#[repr(transparent)]
pub struct IntSet(HashTable);

impl IntSet {
    #[inline]
    pub fn new(items: &[c_int]) -> Result<Self> {
        let mut set = MaybeUninit::new(Self(HashTable::EMPTY));
        let range = items.as_ptr_range();
        // SAFETY: the set is made, here or by the call. The last three arguments have no state.
        unsafe {
            if !items.is_empty() {
                symbols::int_set_from(set.as_mut_ptr(), range.start, range.end, 0, &0, &0, &0)?;
            }
            Ok(set.assume_init())
        }
    }
}

impl Drop for IntSet {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { symbols::int_set_destroy(self) }
    }
}

/// An `AnyInvocable` that holds nothing.
#[repr(C, align(16))]
pub struct EmptyInvocable {
    state: [usize; 2],
    manager: extern "C" fn(),
    invoker: Raw,
}

impl Default for EmptyInvocable {
    fn default() -> Self {
        extern "C" fn nothing_to_manage() {}
        Self { state: [0; 2], manager: nothing_to_manage, invoker: null_mut() }
    }
}
