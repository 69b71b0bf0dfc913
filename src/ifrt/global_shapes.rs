//! The sizes that a program's text gives its parameters and results.
//!
//! A partitioned program knows only its padded shards, and those of 7 and of 8 elements on four
//! devices look alike.

use std::ops::Range;

use crate::compiler::mlir::lexer::{Token, pieces, tokens};

#[derive(Debug, Default, PartialEq)]
pub struct GlobalShapes {
    pub parameters: Vec<Vec<i64>>,
    pub results: Vec<Vec<i64>>,
}

impl GlobalShapes {
    /// Reads the type of `@main`, in custom or generic form.
    pub fn read(text: &[u8]) -> Option<Self> {
        let (mut before, mut function_type): ([&[u8]; 2], _) = ([b""; 2], None);
        for Token { span, .. } in tokens(text) {
            let token = &text[span.clone()];
            match (before[0], before[1], token) {
                (b"func.func", b"public" | b"private", b"@main") | (_, b"func.func", b"@main") => {
                    return Some(Self::from_type(&text[span.end..]));
                }
                (_, b"function_type", b"=") => function_type = Some(span.end),
                (b"sym_name", b"=", b"\"main\"") if function_type.is_some() => {
                    return function_type.map(|start| Self::from_type(&text[start..]));
                }
                _ => {}
            }
            before = [before[1], token];
        }
        None
    }

    /// `text` starts with `(parameters) -> results`.
    fn from_type(text: &[u8]) -> Self {
        let mut shapes = Self::default();
        let mut list = &mut shapes.parameters;
        for piece in pieces(text, 0) {
            match text[piece.clone()] {
                [b'-', b'>'] => list = &mut shapes.results,
                [b'{' | b',', ..] => break,
                [b'(' | b'<', ..] => {
                    list.extend(pieces(text, piece.start + 1).filter_map(|it| dims(text, it)))
                }
                _ => list.extend(dims(text, piece)),
            }
        }
        shapes
    }
}

/// The dimensions of the type that starts with `piece`, if one does.
fn dims(text: &[u8], piece: Range<usize>) -> Option<Vec<i64>> {
    let size = |word: &[u8]| str::from_utf8(word).ok()?.trim().parse().ok();
    let sizes = text[piece.end..].split(|byte| b"<x>".contains(byte)).skip(1).map_while(size);
    match &text[piece] {
        b"tensor" => Some(sizes.collect()),
        other => other.starts_with(b"!").then(Vec::new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_forms() {
        let custom = r#"module @main { func.func private @f(%a: tensor<9xf32>) { call @main() }
            func.func public @main(%a: tensor<7x0xf32> {x = dense<1> : tensor<i1>} loc("a)"),
              %b: !stablehlo.token) -> (tensor<complex<f32>> {y = "{"}, tensor<3xi1>) { %0 = "#;
        let generic = r#""func.func"() <{function_type = () -> tensor<9xf32>, sym_name = "f"}>
            "func.func"() <{function_type = (tensor<7x0xf32>, !stablehlo.token) ->
              (tensor<complex<f32>>, tensor<3xi1>), res_attrs = [{}], sym_name = "main"}>"#;
        let expected =
            GlobalShapes { parameters: vec![vec![7, 0], vec![]], results: vec![vec![], vec![3]] };
        for text in [custom, generic] {
            assert_eq!(GlobalShapes::read(text.as_bytes()).as_ref(), Some(&expected));
        }
    }
}
