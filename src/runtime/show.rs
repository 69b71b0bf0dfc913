//! Arrays as text.

use half::{bf16, f16};

use super::Buffer;
use crate::error::Result;
use crate::pjrt::ElementType;
use crate::pjrt::ElementType::*;

/// A larger array shows only the ends of each dimension.
const SHOWN_WHOLE: usize = 1000;
const EDGE: usize = 3;

impl Buffer {
    /// Its shape, and then its elements in nested brackets.
    pub fn to_text(&self) -> Result<String> {
        let (data, element_type) = (self.to_vec()?, self.shape.element_type());
        let mut text = format!("{}\n", self.shape);
        if data.is_empty() {
            text += "[]";
        } else {
            let abridged = data.len() > SHOWN_WHOLE * element_type.bytes();
            nest(&mut text, element_type, self.shape.dims(), &data, 1, abridged);
        }
        Ok(text + "\n")
    }
}

fn nest(
    text: &mut String,
    element_type: ElementType,
    dims: &[i64],
    data: &[u8],
    depth: usize,
    abridged: bool,
) {
    let Some((&count, inner)) = dims.split_first() else {
        return text.push_str(&element(element_type, data));
    };
    let count = count as usize;
    let separator =
        if inner.is_empty() { ", ".into() } else { format!(",\n{}", " ".repeat(depth)) };
    let hidden = if abridged && count > 2 * EDGE { EDGE..count - EDGE } else { count..count };
    text.push('[');
    for index in (0..hidden.start).chain(hidden.end..count) {
        if index > 0 {
            *text += &separator;
        }
        if index == hidden.end {
            *text += &format!("...{separator}");
        }
        let size = data.len() / count;
        nest(text, element_type, inner, &data[index * size..][..size], depth + 1, abridged);
    }
    text.push(']');
}

fn element(element_type: ElementType, bytes: &[u8]) -> String {
    macro_rules! read {
        ($type:ty) => {
            <$type>::from_ne_bytes(bytes.try_into().expect("it is one element"))
        };
    }
    let unused_bits = 8usize.saturating_sub(element_type.bits());
    match element_type {
        Pred => (bytes[0] != 0).to_string(),
        S1 | S2 | S4 | S8 => (read!(i8) << unused_bits >> unused_bits).to_string(),
        U1 | U2 | U4 | U8 => (read!(u8) << unused_bits >> unused_bits).to_string(),
        S16 => read!(i16).to_string(),
        S32 => read!(i32).to_string(),
        S64 => read!(i64).to_string(),
        U16 => read!(u16).to_string(),
        U32 => read!(u32).to_string(),
        U64 => read!(u64).to_string(),
        F16 => format!("{:?}", read!(f16).to_f32()),
        Bf16 => format!("{:?}", read!(bf16).to_f32()),
        F32 => format!("{:?}", read!(f32)),
        F64 => format!("{:?}", read!(f64)),
        C64 | C128 => {
            let (real, imaginary) = bytes.split_at(bytes.len() / 2);
            let [real, imaginary] = [real, imaginary]
                .map(|part| element(if element_type == C64 { F32 } else { F64 }, part));
            format!("{real}{}{imaginary}i", if imaginary.starts_with('-') { "" } else { "+" })
        }
        _ => format!("{:?}", small_float(element_type, bytes[0])),
    }
}

/// The value of a float of 8 bits or fewer.
fn small_float(element_type: ElementType, byte: u8) -> f32 {
    let (exponent_bits, bias) = match element_type {
        F8E8M0Fnu => {
            return if byte == 0xff { f32::NAN } else { 2f64.powi(i32::from(byte) - 127) as f32 };
        }
        F8E5M2 => (5, 15),
        F8E5M2Fnuz => (5, 16),
        F8E4M3 | F8E4M3Fn => (4, 7),
        F8E4M3Fnuz => (4, 8),
        F8E4M3B11Fnuz => (4, 11),
        F8E3M4 | F6E3M2Fn => (3, 3),
        _ => (2, 1),
    };
    let mantissa_bits = element_type.bits() as i32 - 1 - exponent_bits;
    let field = |shift: i32, width: i32| i32::from(byte) >> shift & ((1 << width) - 1);
    let (mantissa, exponent) = (field(0, mantissa_bits), field(mantissa_bits, exponent_bits));
    let magnitude = match element_type {
        F8E5M2 | F8E4M3 | F8E3M4 if exponent == (1 << exponent_bits) - 1 => {
            if mantissa == 0 {
                f32::INFINITY
            } else {
                f32::NAN
            }
        }
        F8E4M3Fn if byte & 0x7f == 0x7f => f32::NAN,
        F8E5M2Fnuz | F8E4M3Fnuz | F8E4M3B11Fnuz if byte == 0x80 => f32::NAN,
        _ => {
            let significand = mantissa + (i32::from(exponent > 0) << mantissa_bits);
            significand as f32 * 2f32.powi(exponent.max(1) - bias - mantissa_bits)
        }
    };
    if field(mantissa_bits + exponent_bits, 1) == 1 { -magnitude } else { magnitude }
}
