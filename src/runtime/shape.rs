//! An array's element type and dimensions.

use std::fmt;

use smallvec::SmallVec;

use crate::error::Result;
use crate::pjrt::ElementType;
use crate::proto::xla_data::{Layout, ShapeProto};

/// A shape whose size is known not to overflow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    element_type: ElementType,
    dims: SmallVec<[i64; 4]>,
    bytes: usize,
}

impl Shape {
    pub const MAX_RANK: usize = 1024;

    pub fn new(element_type: ElementType, dims: &[i64]) -> Result<Self> {
        let mut shape = Self { element_type, dims: dims.into(), bytes: 0 };
        if dims.iter().any(|&size| size < 0) {
            bail!(InvalidArgument, "the shape {shape} has a negative dimension");
        }
        if element_type == ElementType::Token && !dims.is_empty() {
            bail!(InvalidArgument, "a token has no dimensions, and the shape is {shape}");
        }
        // XLA counts in bits, and its checks overflow even where another dimension is zero.
        let bits = dims
            .iter()
            .try_fold(element_type.bytes() as i64 * 8, |bits, &size| bits.checked_mul(size.max(1)));
        let Some(bits) = bits else {
            bail!(InvalidArgument, "the size of the shape {shape} overflows");
        };
        shape.bytes = if dims.contains(&0) { 0 } else { bits as usize / 8 };
        Ok(shape)
    }

    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    pub fn dims(&self) -> &[i64] {
        &self.dims
    }

    /// Its size on the host.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The layout that has the last dimension vary fastest, as XLA writes it.
    pub fn row_major(&self) -> Vec<i64> {
        (0..self.dims.len() as i64).rev().collect()
    }

    pub(super) fn to_row_major_proto(&self) -> ShapeProto {
        let element_type = self.element_type;
        let packed_bits = if element_type.is_whole_bytes() { 0 } else { element_type.bits() };
        let layout = Layout {
            minor_to_major: self.row_major(),
            element_size_in_bits: packed_bits as i64,
            tail_padding_alignment_in_elements: 1,
        };
        ShapeProto {
            element_type: element_type as i32,
            dimensions: self.dims().into(),
            tuple_shapes: Vec::new(),
            layout: (element_type != ElementType::Token).then_some(layout),
            is_dynamic_dimension: vec![false; self.dims.len()],
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let dims: Vec<_> = self.dims.iter().map(i64::to_string).collect();
        write!(f, "{}[{}]", self.element_type, dims.join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_size_is_exact_or_refused(dims in prop::collection::vec(prop_oneof![-1i64..9, 0i64..1 << 31], 0..4)) {
            let exact = dims.iter().fold(8i128, |bytes, &size| bytes * i128::from(size));
            match Shape::new(ElementType::F64, &dims) {
                Ok(shape) => prop_assert_eq!(shape.bytes() as i128, exact),
                Err(_) => prop_assert!(dims.iter().any(|&size| size <= 0) || exact >= 1 << 60),
            }
        }
    }
}
