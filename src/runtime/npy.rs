//! Arrays in NumPy's `.npy` files.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::{Buffer, Device, Shape};
use crate::error::{Context, Result};
use crate::host::folders::write_atomically;
use crate::pjrt::ElementType;
use crate::pjrt::ElementType::*;

const MAGIC: &[u8] = b"\x93NUMPY";
const RECORDS: &str = "it holds records; save each field as an array of its own";

/// NumPy saves any other type, such as bf16, as bytes without a type.
const NUMPY_TYPES: [(ElementType, &str); 14] = [
    (Pred, "b1"),
    (S8, "i1"),
    (S16, "i2"),
    (S32, "i4"),
    (S64, "i8"),
    (U8, "u1"),
    (U16, "u2"),
    (U32, "u4"),
    (U64, "u8"),
    (F16, "f2"),
    (F32, "f4"),
    (F64, "f8"),
    (C64, "c8"),
    (C128, "c16"),
];

fn numpy_name(element_type: ElementType) -> String {
    let known = NUMPY_TYPES.iter().find(|(other, _)| *other == element_type);
    known.map_or_else(|| format!("V{}", element_type.bytes()), |(_, name)| (*name).into())
}

/// Bytes without a type are taken to be of the `expected` one.
pub fn read(path: &Path, device: &Device, expected: Option<ElementType>) -> Result<Arc<Buffer>> {
    let read = || {
        let file = std::fs::read(path)?;
        let (shape, data) = decode(&file, expected)?;
        Buffer::from_host(device, shape.into(), &data)
    };
    read().context(|| format!("cannot read {}", path.display()))
}

fn decode(mut file: &[u8], expected: Option<ElementType>) -> Result<(Shape, Vec<u8>)> {
    if file.is_empty() {
        bail!(InvalidArgument, "it is empty");
    }
    if file.starts_with(b"PK") {
        bail!(InvalidArgument, "it is an .npz archive; save each array with numpy.save");
    }
    // ml_dtypes describes float8_e5m2 as a float of one byte, which NumPy itself cannot read back.
    let mut header = file.split_off(..header_size(file)?).unwrap_or_default().to_vec();
    if let Some(at) = header.windows(4).position(|text| text == b"<f1'") {
        header[at + 1] = b'V';
    }
    let header = NpyHeader::from_reader(&header[..]).context(|| "its header is damaged")?;
    let DType::Plain(dtype) = header.dtype() else {
        bail!(InvalidArgument, "{RECORDS}");
    };
    let name = format!("{}{}", dtype.type_char(), dtype.size_field());
    let candidates = expected.into_iter().chain(NUMPY_TYPES.map(|(element_type, _)| element_type));
    let Some(element_type) = { candidates }.find(|&candidate| numpy_name(candidate) == name) else {
        let wanted =
            expected.map(|expected| format!("; the program takes {expected}")).unwrap_or_default();
        bail!(
            InvalidArgument,
            "its elements have NumPy's type {dtype}, which is no number type of XLA{wanted}"
        );
    };
    let dims: Vec<_> = header.shape().iter().map(|&size| size as i64).collect();
    let shape = Shape::new(element_type, &dims)?;
    if file.len() != shape.bytes() {
        bail!(
            InvalidArgument,
            "it has {} bytes of data, and {shape} has {}",
            file.len(),
            shape.bytes()
        );
    }

    let mut data =
        if header.order() == Order::Fortran { to_row_major(&shape, file) } else { file.to_vec() };
    if dtype.endianness() == Endianness::Big {
        let parts = if dtype.type_char() == TypeChar::Complex { 2 } else { 1 };
        data.chunks_exact_mut(element_type.bytes() / parts).for_each(<[u8]>::reverse);
    }
    Ok((shape, data))
}

/// After the magic come a version of two bytes and a length, of two bytes in version 1 and four since.
fn header_size(file: &[u8]) -> Result<usize> {
    let size = match file.strip_prefix(MAGIC) {
        None => bail!(InvalidArgument, "it is not an .npy file; save the array with numpy.save"),
        Some(&[1, _, a, b, ..]) => 10 + usize::from(u16::from_le_bytes([a, b])),
        Some(&[_, _, a, b, c, d, ..]) => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        Some(_) => usize::MAX,
    };
    if size > file.len() {
        bail!(InvalidArgument, "it ends within its header");
    }
    // Only records need more brackets, and deep ones would overflow the stack of the header's parser.
    let brackets = file[10..size]
        .iter()
        .skip_while(|&&byte| byte != b'{')
        .filter(|byte| b"([{".contains(byte));
    if brackets.count() > 4 {
        bail!(InvalidArgument, "{RECORDS}");
    }
    Ok(size)
}

fn to_row_major(shape: &Shape, column_major: &[u8]) -> Vec<u8> {
    let (size, mut data) = (shape.element_type().bytes(), Vec::with_capacity(column_major.len()));
    let mut stride = size;
    // Each dimension's length, stride and present index.
    let mut axes: Vec<_> = shape
        .dims()
        .iter()
        .map(|&length| {
            let axis = (length as usize, stride, 0);
            stride *= length as usize;
            axis
        })
        .collect();
    let mut offset = 0;
    while data.len() < column_major.len() {
        data.extend_from_slice(&column_major[offset..offset + size]);
        for (length, stride, index) in axes.iter_mut().rev() {
            *index += 1;
            offset += *stride;
            if index < length {
                break;
            }
            offset -= std::mem::take(index) * *stride;
        }
    }
    data
}

pub fn write(path: &Path, buffer: &Buffer) -> Result<()> {
    let data = buffer.to_vec()?;
    let dims: String = buffer.shape.dims().iter().map(|size| format!("{size},")).collect();
    let name = numpy_name(buffer.shape.element_type());
    let header = format!("{{'descr': '<{name}', 'fortran_order': False, 'shape': ({dims})}}");
    // The data starts at a multiple of 64 bytes, after 10 bytes of magic, version and length.
    let header = format!("{header:<0$}\n", (header.len() + 11).next_multiple_of(64) - 11);
    let parts: [&[u8]; 5] =
        [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &data];
    write_atomically(path, |file| parts.iter().try_for_each(|part| file.write_all(part)))
        .context(|| format!("cannot write {}", path.display()))
}
