//! The product of a matrix in compressed sparse rows and a dense one.

use std::num::Wrapping;
use std::ops::{Add, Mul};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::{c32, c64};

use crate::Element;
use crate::matrix::vectorized;

#[derive(Clone, Copy)]
pub enum Number {
    I32,
    I64,
    Float(Element),
}

/// Row `i` has the `values` and `columns` from `starts[i]` up to `starts[i + 1]`.
pub struct Rows<'a> {
    pub values: &'a [u8],
    pub starts: &'a [u8],
    pub columns: &'a [u8],
    /// Whether `starts` and `columns` have 64 bits, or else 32.
    pub is_wide: bool,
}

/// `x` and `y = a x` are row-major, with `width` columns. An entry whose column is out of range is
/// padding. The error is the first row whose range is not one of the entries.
pub fn multiply(
    number: Number,
    a: &Rows,
    x: &[u8],
    y: &mut [u8],
    width: usize,
) -> Result<(), usize> {
    fn of<T: Pod + Add<Output = T> + Mul<Output = T>>(is_wide: bool) -> Product {
        if is_wide { product::<T, i64> } else { product::<T, i32> }
    }
    let product = match number {
        Number::I32 => of::<Wrapping<i32>>,
        Number::I64 => of::<Wrapping<i64>>,
        Number::Float(Element::F32) => of::<f32>,
        Number::Float(Element::F64) => of::<f64>,
        Number::Float(Element::ComplexF32) => of::<c32>,
        Number::Float(Element::ComplexF64) => of::<c64>,
    };
    if y.is_empty() { Ok(()) } else { product(a.is_wide)(a, x, y, width) }
}

type Product = fn(&Rows, &[u8], &mut [u8], usize) -> Result<(), usize>;

fn product<T: Pod + Add<Output = T> + Mul<Output = T>, I: Pod + Into<i64>>(
    a: &Rows,
    x: &[u8],
    y: &mut [u8],
    width: usize,
) -> Result<(), usize> {
    let (values, starts, columns) =
        (list::<T>(a.values), list::<I>(a.starts), list::<I>(a.columns));
    let (x, index) = (list::<T>(x), |index: I| index.into() as usize);
    let height = x.len() / width;
    for (row, y) in cast_slice_mut::<_, T>(y).chunks_exact_mut(width).enumerate() {
        let range = index(starts[row])..index(starts[row + 1]);
        let entries = values.get(range.clone()).ok_or(row)?.iter().zip(&columns[range]);
        let entries = entries.map(|(&value, &j)| (value, index(j))).filter(|&(_, j)| j < height);
        if let [y] = y {
            *y = entries.fold(T::zeroed(), |sum, (value, j)| sum + value * x[j]);
            continue;
        }
        vectorized(
            #[inline(always)]
            || {
                y.fill(T::zeroed());
                for (value, j) in entries {
                    y.iter_mut().zip(&x[j * width..]).for_each(|(y, &x)| *y = *y + value * x);
                }
            },
        );
    }
    Ok(())
}

/// An empty array need not be aligned.
fn list<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { cast_slice(bytes) }
}
