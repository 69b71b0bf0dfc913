//! The sizes that a program's text gives its parameters and results.
//!
//! A partitioned program knows only its padded shards, and those of 7 and of 8 elements on four
//! devices look alike.

use crate::compiler::mlir::lexer::{Kind, Token, tokens};

#[derive(Debug, Default, PartialEq)]
pub struct Declared {
    pub parameters: Vec<Vec<i64>>,
    pub results: Vec<Vec<i64>>,
}

impl Declared {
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
        let (mut declared, mut depth, mut in_results) = (Self::default(), 0, false);
        for Token { kind, span } in tokens(text) {
            let list = if in_results { &mut declared.results } else { &mut declared.parameters };
            match (&text[span.clone()], depth) {
                (b"->", 0) => in_results = true,
                (b"{" | b",", 0) => break,
                (b"(" | b"[" | b"{" | b"<", _) => depth += 1,
                (b")" | b"]" | b"}" | b">", 0) => break,
                (b")" | b"]" | b"}" | b">", _) => depth -= 1,
                (b"tensor", 0 | 1) => list.push(dims(&text[span.end..])),
                (_, 0 | 1) if kind == Kind::Type => list.push(Vec::new()),
                _ => {}
            }
        }
        declared
    }
}

/// `text` starts like `<2x3xf32>`.
fn dims(text: &[u8]) -> Vec<i64> {
    let size = |word: &[u8]| str::from_utf8(word).ok()?.trim().parse().ok();
    text.split(|byte| b"<x>".contains(byte)).skip(1).map_while(size).collect()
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
            Declared { parameters: vec![vec![7, 0], vec![]], results: vec![vec![], vec![3]] };
        for text in [custom, generic] {
            assert_eq!(Declared::read(text.as_bytes()).as_ref(), Some(&expected));
        }
    }
}
