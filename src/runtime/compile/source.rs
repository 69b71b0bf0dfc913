//! A program as the host gave it: StableHLO text or bytecode, within our limits.

use super::bytecode;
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

/// The deepest nesting of brackets outside strings and comments.
fn nesting(text: &[u8]) -> usize {
    let (mut depth, mut deepest, mut rest) = (0usize, 0, text);
    while let [first, after @ ..] = rest {
        rest = after;
        match (first, after.first()) {
            (b'(' | b'[' | b'{' | b'<', _) => depth += 1,
            (b')' | b']' | b'}' | b'>', _) => depth = depth.saturating_sub(1),
            (b'-', Some(b'>')) => rest = &after[1..],
            (b'/', Some(b'/')) => {
                rest = &after[after
                    .iter()
                    .position(|&byte| byte == b'\n' || byte == b'\r')
                    .unwrap_or(after.len())..]
            }
            (b'"', _) => loop {
                let end = rest.iter().position(|&byte| byte == b'"' || byte == b'\\');
                let escaped = end.is_some_and(|end| rest[end] == b'\\');
                rest = end
                    .and_then(|end| rest.get(end + 1 + usize::from(escaped)..))
                    .unwrap_or_default();
                if !escaped {
                    break;
                }
            },
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_real_brackets_nest(levels in prop::collection::vec((0usize..4, 0usize..5), 0..40)) {
            const NOISE: [&str; 5] = ["", r#""(\"[\\""#, "// ({\n", " -> ", "a / b"];
            let open: String = levels.iter().map(|&(kind, noise)| ["(", "[", "{", "<"][kind].to_owned() + NOISE[noise]).collect();
            let close: String = levels.iter().rev().map(|&(kind, _)| [")", "]", "}", ">"][kind]).collect();
            prop_assert_eq!(nesting([&*open, &close, &open, &close].concat().as_bytes()), levels.len());
        }
    }
}
