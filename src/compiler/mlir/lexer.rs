//! Splits MLIR text into tokens.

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
    pub span: std::ops::Range<usize>,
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

fn run(text: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| belongs(byte)).count()
}

fn blanks(text: &[u8]) -> usize {
    let mut length = run(text, u8::is_ascii_whitespace);
    while text[length..].starts_with(b"//") {
        length += run(&text[length..], |&byte| byte != b'\n');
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
    while let Some(byte) = text.get(length) {
        match byte {
            b'"' => return (Kind::String, length + 1),
            b'\n' => break,
            b'\\' => length += 2,
            _ => length += 1,
        }
    }
    (Kind::Error, length.min(text.len()))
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
    }
}
