//! Splits MLIR text into tokens, and matches its brackets.

use std::ops::Range;

use memchr::{memchr2, memchr3};

/// A token's kind. The numbers are those that Reactant.jl's highlighter knows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Error = -1,
    Value = 1,
    Symbol = 2,
    Block = 3,
    String = 4,
    Punctuation = 5,
    Keyword = 6,
    Identifier = 7,
    Attribute = 8,
    Type = 9,
    Number = 10,
    IntegerType = 11,
}

#[derive(Debug, PartialEq)]
pub struct Token {
    pub kind: Kind,
    pub span: Range<usize>,
}

const KEYWORDS: &str = "affine_map affine_set array attributes bf16 ceildiv complex dense \
    dense_resource distinct f16 f32 f64 f80 f128 f4E2M1FN f6E2M3FN f6E3M2FN f8E3M4 f8E4M3 \
    f8E4M3B11FNUZ f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ f8E8M0FNU false floordiv for func index \
    loc max memref min mod none offset size sparse step strided symbol tensor tf32 to true tuple \
    type unit vector";

/// The tokens of `text`, without its blanks and comments.
pub fn tokens(text: &[u8]) -> impl Iterator<Item = Token> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + blanks(&text[end..]);
        let (kind, length) = token(&text[start..])?;
        end = start + length;
        Some(Token { kind, span: start..end })
    })
}

/// The tokens from `start` to the bracket that closes around it, with each bracketed group as one.
pub fn pieces(text: &[u8], mut start: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        start += blanks(&text[start..]);
        let length = match &text[start..] {
            [b')' | b']' | b'}' | b'>', ..] => return None,
            rest @ [b'(' | b'[' | b'{' | b'<', ..] => {
                brackets(rest).find(|&(_, depth)| depth == 0).map_or(rest.len(), |(end, _)| end)
            }
            rest => token(rest)?.1,
        };
        start += length;
        Some(start - length..start)
    })
}

/// The deepest nesting of brackets.
pub fn nesting(text: &[u8]) -> usize {
    brackets(text).map(|(_, depth)| depth).max().unwrap_or(0)
}

/// Where each bracket outside strings and comments ends, and the depth there. Whole programs pass
/// through this, so it makes no tokens.
fn brackets(text: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    const MATTERS: [bool; 256] = {
        let (mut table, mut bytes) = ([false; 256], b"([{<>}])-/\"".as_slice());
        while let [byte, rest @ ..] = bytes {
            (table[*byte as usize], bytes) = (true, rest);
        }
        table
    };
    let (mut depth, mut at) = (0usize, 0);
    std::iter::from_fn(move || {
        depth = loop {
            at += text[at..].iter().position(|&byte| MATTERS[usize::from(byte)])?;
            at += match &text[at..] {
                [b'(' | b'[' | b'{' | b'<', ..] => break depth + 1,
                [b')' | b']' | b'}' | b'>', ..] => break depth.saturating_sub(1),
                [b'-', b'>', ..] => 2,
                rest @ [b'/', b'/', ..] => comment(rest),
                rest @ [b'"', ..] => string(rest).1,
                _ => 1,
            };
        };
        at += 1;
        Some((at, depth))
    })
}

fn comment(text: &[u8]) -> usize {
    memchr2(b'\n', b'\r', text).unwrap_or(text.len())
}

fn run(text: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| belongs(byte)).count()
}

fn blanks(text: &[u8]) -> usize {
    let mut length = run(text, u8::is_ascii_whitespace);
    while text[length..].starts_with(b"//") {
        length += comment(&text[length..]);
        length += run(&text[length..], u8::is_ascii_whitespace);
    }
    length
}

fn in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$.".contains(byte)
}

fn token(text: &[u8]) -> Option<(Kind, usize)> {
    let prefixed = |kind| (kind, 1 + run(&text[1..], |byte| in_name(byte) || *byte == b'-'));
    Some(match text {
        [] => return None,
        [b'{', b'-', b'#', ..] | [b'#', b'-', b'}', ..] | [b'.', b'.', b'.', ..] => {
            (Kind::Punctuation, 3)
        }
        [b'-', b'>', ..] => (Kind::Punctuation, 2),
        [b'"', ..] => string(text),
        [b'@', b'"', ..] => (Kind::Symbol, 1 + string(&text[1..]).1),
        [b'@', ..] => prefixed(Kind::Symbol),
        [b'%', ..] => prefixed(Kind::Value),
        [b'^', ..] => prefixed(Kind::Block),
        [b'#', ..] => prefixed(Kind::Attribute),
        [b'!', ..] => prefixed(Kind::Type),
        [b'0'..=b'9', ..] => (Kind::Number, number(text)),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => word(&text[..run(text, in_name)]),
        [byte, ..] if b":,=<>(){}[]-+?/*|".contains(byte) => (Kind::Punctuation, 1),
        // A whole character, so that no token ends inside one.
        _ => (Kind::Error, 1 + run(&text[1..], |byte| byte & 0xc0 == 0x80)),
    })
}

fn string(text: &[u8]) -> (Kind, usize) {
    let mut length = 1;
    while let Some(plain) = text.get(length..).and_then(|rest| memchr3(b'"', b'\\', b'\n', rest)) {
        length += plain;
        match text[length] {
            b'"' => return (Kind::String, length + 1),
            b'\n' => return (Kind::Error, length),
            _ => length += 2,
        }
    }
    (Kind::Error, text.len())
}

fn number(text: &[u8]) -> usize {
    if matches!(text, [b'0', b'x', digit, ..] if digit.is_ascii_hexdigit()) {
        return 2 + run(&text[2..], u8::is_ascii_hexdigit);
    }
    let digits_from = |start: usize| start + run(&text[start..], u8::is_ascii_digit);
    let whole = digits_from(0);
    if text.get(whole) != Some(&b'.') {
        return whole;
    }
    let fraction = digits_from(whole + 1);
    match text[fraction..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits_from(fraction + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_from(fraction + 2),
        _ => fraction,
    }
}

fn word(word: &[u8]) -> (Kind, usize) {
    let kind = match word {
        [b'i', width @ ..] | [b's' | b'u', b'i', width @ ..]
            if !width.is_empty() && width.iter().all(u8::is_ascii_digit) =>
        {
            Kind::IntegerType
        }
        _ if KEYWORDS.split(' ').any(|keyword| keyword.as_bytes() == word) => Kind::Keyword,
        _ => Kind::Identifier,
    };
    (kind, word.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn tells_the_kinds_apart() {
        let text = "%0 = a.b @\"f g\", 1.5e-3 : tensor<i32> // note\n ^bb0 #a !t \"s\\\"\" ~";
        let kinds: Vec<_> = tokens(text.as_bytes()).map(|token| token.kind as i32).collect();
        assert_eq!(kinds, [1, 5, 7, 2, 5, 10, 5, 6, 5, 11, 5, 3, 8, 9, 4, -1]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn tokens_are_whole_characters_in_order(text in "[ -~é\n]{0,60}") {
            let mut end = 0;
            for Token { span, .. } in tokens(text.as_bytes()) {
                prop_assert!(end <= span.start && !span.is_empty() && text.get(span.clone()).is_some());
                end = span.end;
            }
        }

        #[test]
        fn only_real_brackets_nest(levels in prop::collection::vec((0usize..4, 0usize..5), 0..40)) {
            const NOISE: [&str; 5] = ["", r#""(\"[\\""#, "// ({\n", " -> ", "a / b"];
            let open: String = levels.iter().map(|&(kind, noise)| ["(", "[", "{", "<"][kind].to_owned() + NOISE[noise]).collect();
            let close: String = levels.iter().rev().map(|&(kind, _)| [")", "]", "}", ">"][kind]).collect();
            prop_assert_eq!(nesting([&*open, &close, &open, &close].concat().as_bytes()), levels.len());
        }
    }
}
