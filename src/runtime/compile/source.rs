//! A program as the host gave it: StableHLO text or bytecode, within our limits.

use super::bytecode;
use crate::compiler::mlir::lexer::nesting;
use crate::error::Result;

/// The program, then a NUL: MLIR's lexer reads one byte past the end.
#[derive(Clone)]
pub struct Source(Vec<u8>);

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
        // MLIR takes any bytes in strings and comments, so only the start can tell.
        if !code[0].is_ascii() && str::from_utf8(code).is_err() {
            bail!(
                InvalidArgument,
                "the program is neither bytecode nor UTF-8 text: save it as UTF-8"
            );
        }
        let limit = Self::MAX_NESTING;
        let (what, is_too_deep) = match code.starts_with(bytecode::MAGIC) {
            true => ("regions", bytecode::nests_deeper_than(limit, code)),
            false => ("brackets", nesting(code) > limit),
        };
        if is_too_deep {
            bail!(
                InvalidArgument,
                "the program's {what} are nested deeper than the limit of {limit}"
            );
        }
        Ok(Self([code, b"\0"].concat()))
    }

    /// For code that another process has taken from a `Source`.
    pub(crate) fn checked(mut code: Vec<u8>) -> Self {
        code.push(0);
        Self(code)
    }

    pub fn code(&self) -> &[u8] {
        &self.0[..self.0.len() - 1]
    }
}
