//! Respells large boolean constants, on which MLIR's versions disagree.
//!
//! A constant of more than 100 elements is printed as its bytes in hex. The provider stores a
//! boolean in a bit, the worker in a byte, and a plugin may do either.

use std::fmt::Write;

#[derive(Clone, Copy)]
pub enum Spelling {
    Bits,
    Bytes,
    /// Nested lists, which every version reads, though slowly.
    Lists,
}

const OPENING: &str = "dense<\"0x";

pub fn respell(text: String, spelling: Spelling) -> String {
    let mut output = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(OPENING) {
        let Some((hex, shape)) = boolean_constant(&text[start + OPENING.len()..]) else { continue };
        let Some(values) = decode(hex, shape.iter().product()) else { continue };
        output.push_str(&text[copied..start + "dense<".len()]);
        match spelling {
            Spelling::Bits => write_hex(&mut output, &values, 8),
            Spelling::Bytes => write_hex(&mut output, &values, 1),
            Spelling::Lists => write_lists(&mut output, &values, &shape),
        }
        copied = start + OPENING.len() + hex.len() + 1;
    }
    if copied == 0 { text } else { output + &text[copied..] }
}

/// The digits and the shape, if `text` goes on like `0102"> : tensor<4x4xi1>`.
fn boolean_constant(text: &str) -> Option<(&str, Vec<usize>)> {
    let (hex, rest) = text.split_once('"')?;
    let (ty, _) = rest.strip_prefix("> : tensor<")?.split_once('>')?;
    let shape = ty.strip_suffix("xi1")?.split('x').map(|size| size.parse().ok());
    Some((hex, shape.collect::<Option<_>>()?))
}

fn decode(hex: &str, count: usize) -> Option<Vec<bool>> {
    let bytes =
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
    let bytes: Vec<u8> = bytes.collect::<Option<_>>()?;
    if bytes.len() == count {
        return Some(bytes.iter().map(|&byte| byte != 0).collect());
    }
    (0..count).map(|index| Some(bytes.get(index / 8)? >> (index % 8) & 1 == 1)).collect()
}

fn write_hex(output: &mut String, values: &[bool], per_byte: usize) {
    output.push_str("\"0x");
    for group in values.chunks(per_byte) {
        let byte = group.iter().rev().fold(0, |byte, &value| byte << 1 | u8::from(value));
        let _ = write!(output, "{byte:02X}");
    }
    output.push('"');
}

fn write_lists(output: &mut String, values: &[bool], shape: &[usize]) {
    let Some((&size, inner)) = shape.split_first() else {
        return output.push(if values[0] { '1' } else { '0' });
    };
    for (index, part) in values.chunks(values.len() / size).enumerate() {
        output.push(if index == 0 { '[' } else { ',' });
        write_lists(output, part, inner);
    }
    output.push(']');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converts_booleans_and_nothing_else() {
        let constant =
            |value| format!("dense<{value}> : tensor<2x5xi1>, dense<\"0x0102\"> : tensor<2xi8>");
        let (bits, bytes) = (constant("\"0x0302\""), constant("\"0x01010000000000000001\""));
        assert_eq!(respell(bits.clone(), Spelling::Bytes), bytes);
        assert_eq!(respell(bytes, Spelling::Bits), bits);
        assert_eq!(respell(bits, Spelling::Lists), constant("[[1,1,0,0,0],[0,0,0,0,1]]"));
    }
}
