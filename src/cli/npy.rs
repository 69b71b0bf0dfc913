//! Arrays in NumPy's `.npy` files.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use ReactantExtra::error::{Context, Result};
use ReactantExtra::host::folders::write_atomically;
use ReactantExtra::pjrt::ElementType::{self, *};
use ReactantExtra::runtime::{Buffer, Device, Shape};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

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

/// A file that has been read, once: it may be a pipe.
pub struct File<'a> {
    pub path: &'a Path,
    pub dims: Vec<i64>,
    contents: Vec<u8>,
}

impl<'a> File<'a> {
    pub fn read(path: &'a Path) -> Result<Self> {
        let read = || -> Result<_> {
            let contents = std::fs::read(path)?;
            Ok(Self { path, dims: dims(&split_header(&contents)?.0), contents })
        };
        read().context(|| format!("cannot read {}", path.display()))
    }

    /// Bytes without a type are taken to be of the `expected` one.
    pub fn upload(self, device: &Device, expected: Option<ElementType>) -> Result<Arc<Buffer>> {
        decode(&self.contents, expected)
            .and_then(|(shape, data)| Buffer::from_host(device, shape.into(), &data))
            .context(|| format!("cannot read {}", self.path.display()))
    }
}

fn dims(header: &NpyHeader) -> Vec<i64> {
    header.shape().iter().map(|&size| size as i64).collect()
}

fn decode(file: &[u8], expected: Option<ElementType>) -> Result<(Shape, Vec<u8>)> {
    let (header, file) = split_header(file)?;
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
    let shape = Shape::new(element_type, &dims(&header))?;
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

/// npyz allocates whatever length a header claims, and recurses into its brackets. So it is given
/// only a first line that is harmless in both ways.
fn split_header(file: &[u8]) -> Result<(NpyHeader, &[u8])> {
    let text = file.iter().skip(10).take(1 << 16).take_while(|&&byte| byte != b'\n');
    let fault = match file.strip_prefix(b"\x93NUMPY") {
        None if file.is_empty() => "it is empty",
        None if file.starts_with(b"PK") => "it is an .npz archive; save each array with numpy.save",
        None => "it is not an .npy file; save the array with numpy.save",
        Some([2 | 3, _, _, _, a, b, ..]) if a | b != 0 => "its header is over 64 KiB",
        _ if text.clone().filter(|byte| b"([{".contains(byte)).count() > 4 => RECORDS,
        _ => "",
    };
    if !fault.is_empty() {
        bail!(InvalidArgument, "{fault}");
    }
    let mut line = file[..file.len().min(11 + text.count())].to_vec();
    // ml_dtypes describes float8_e5m2 as a float of one byte, which NumPy itself cannot read back.
    if let Some(at) = line.windows(4).position(|text| text == b"<f1'") {
        line[at + 1] = b'V';
    }
    let mut unread = &line[..];
    match NpyHeader::from_reader(&mut unread) {
        Ok(header) => Ok((header, &file[line.len() - unread.len()..])),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            bail!(InvalidArgument, "it ends within its header")
        }
        Err(error) => bail!(InvalidArgument, "its header is damaged: {error}"),
    }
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
    let dims: Vec<_> = buffer.shape.dims().iter().map(|&size| size as u64).collect();
    let dtype = format!("<{}", numpy_name(buffer.shape.element_type())).parse();
    let header = WriteOptions::new_header_only().dtype(DType::Plain(dtype.expect("it is valid")));
    write_atomically(path, |file| {
        header.shape(&dims).writer(file).write_header_only()?.write_all(&data)
    })
    .context(|| format!("cannot write {}", path.display()))
}
