//! A program as the host gave it, within our limits: StableHLO text or bytecode, or one of JAX's
//! serialized exports.

use std::borrow::Cow;

use prost::Message;

use super::jax_export::JaxExport;
use super::{bytecode, foreign};
use crate::compiler::mlir::lexer::nesting;
use crate::error::Result;

#[derive(Clone)]
pub struct Source {
    /// The program, then a NUL: MLIR's lexer reads one byte past the end.
    terminated: Vec<u8>,
    shapes: Vec<Vec<i64>>,
}

crate::proto::messages! {
    Shapes { 1 each: Vec<Dims> [message, repeated] }
    Dims { 1 dims: Vec<i64> [int64, repeated] }
}

impl Source {
    /// Protobuf's limit, which XLA's modules share.
    pub const MAX_BYTES: usize = i32::MAX as usize;
    pub const MAX_NESTING: usize = 1000;

    pub fn new(code: &[u8]) -> Result<Self> {
        let code = code.strip_prefix("\u{feff}".as_bytes()).unwrap_or(code);
        if code.is_empty() {
            bail!(InvalidArgument, "the program is empty");
        }
        if code.len() > Self::MAX_BYTES {
            bail!(InvalidArgument, "the program has {} bytes, and the limit is 2 GiB", code.len());
        }
        if let Some((kind, advice)) = foreign::identify(code) {
            bail!(InvalidArgument, "the program is {kind}, not StableHLO: {advice}");
        }
        let module = if JaxExport::is_one(code) { JaxExport::read(code)?.module } else { code };
        let limit = Self::MAX_NESTING;
        let (what, is_too_deep) = match module.starts_with(bytecode::MAGIC) {
            true => ("regions", bytecode::nests_deeper_than(limit, module)),
            false if foreign::is_binary(module) => bail!(
                InvalidArgument,
                "the program is neither bytecode, nor an export of JAX's, nor UTF-8 text. If it is \
                 text, save it as UTF-8"
            ),
            false => ("brackets", nesting(module) > limit),
        };
        if is_too_deep {
            bail!(
                InvalidArgument,
                "the program's {what} are nested deeper than the limit of {limit}"
            );
        }
        Ok(Self { terminated: [code, b"\0"].concat(), shapes: Vec::new() })
    }

    /// With the dimensions of each argument, from which any symbolic sizes are taken.
    pub fn with_shapes(self, shapes: Vec<Vec<i64>>) -> Self {
        Self { shapes, ..self }
    }

    /// For what another process has taken from a `Source`.
    pub(super) fn checked(mut code: Vec<u8>, shapes: &[u8]) -> Result<Self> {
        code.push(0);
        Self { terminated: code, shapes: Vec::new() }.with_encoded_shapes(shapes)
    }

    pub fn code(&self) -> &[u8] {
        &self.terminated[..self.terminated.len() - 1]
    }

    /// The text or bytecode, which an export holds within it, and then a NUL.
    pub(super) fn terminated_module(&self) -> Result<Cow<'_, [u8]>> {
        Ok(match JaxExport::is_one(self.code()) {
            true => [JaxExport::read(self.code())?.module, b"\0"].concat().into(),
            false => Cow::Borrowed(&self.terminated),
        })
    }

    pub(super) fn shapes(&self) -> &[Vec<i64>] {
        &self.shapes
    }

    /// It is empty if there are none.
    pub(super) fn encoded_shapes(&self) -> Vec<u8> {
        let each = self.shapes.iter().map(|dims| Dims { dims: dims.clone() }).collect();
        Shapes { each }.encode_to_vec()
    }

    pub(super) fn with_encoded_shapes(self, bytes: &[u8]) -> Result<Self> {
        Ok(self.with_shapes(Shapes::decode(bytes)?.each.into_iter().map(|it| it.dims).collect()))
    }
}
