//! Named values: a client's create options, and a plugin's attributes.

use std::fmt;

use super::sys::PJRT_NamedValue;
use super::{slice, text};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    Integer(i64),
    Integers(Vec<i64>),
    Float(f32),
    Bool(bool),
}

impl Value {
    /// The result borrows from `self` and `name`.
    pub fn to_pjrt(&self, name: &str) -> PJRT_NamedValue {
        // The value is a union, whose narrow members are the low bytes on a little-endian machine.
        let (r#type, int64_value, value_size) = match self {
            Self::Text(text) => (0, text.as_ptr() as i64, text.len()),
            Self::Integer(value) => (1, *value, 1),
            Self::Integers(values) => (2, values.as_ptr() as i64, values.len()),
            Self::Float(value) => (3, value.to_bits().into(), 1),
            Self::Bool(value) => (4, (*value).into(), 1),
        };
        PJRT_NamedValue {
            struct_size: size_of::<PJRT_NamedValue>(),
            extension_start: std::ptr::null(),
            name: name.as_ptr().cast(),
            name_size: name.len(),
            r#type,
            int64_value,
            value_size,
        }
    }

    /// Copies a plugin's list, less any value of a type that we do not know.
    ///
    /// # Safety
    /// `values` points at `count` valid values.
    pub unsafe fn from_pjrt(values: *const PJRT_NamedValue, count: usize) -> Vec<(String, Self)> {
        // SAFETY: passed on to the caller; each member is read only under its own type.
        let read = |named: &PJRT_NamedValue| unsafe {
            let (bits, size) = (named.int64_value, named.value_size);
            let value = match named.r#type {
                0 => Self::Text(text(bits as *const _, size).into()),
                1 => Self::Integer(bits),
                2 => Self::Integers(slice(bits as *const i64, size).into()),
                3 => Self::Float(f32::from_bits(bits as u32)),
                4 => Self::Bool(bits as u8 != 0),
                _ => return None,
            };
            Some((text(named.name, named.name_size).into(), value))
        };
        // SAFETY: passed on to the caller.
        unsafe { slice(values, count) }.iter().filter_map(read).collect()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Integers(values) => write!(f, "{values:?}"),
            Self::Float(value) => write!(f, "{value}"),
            Self::Bool(value) => write!(f, "{value}"),
        }
    }
}
