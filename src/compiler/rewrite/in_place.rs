//! A function that returns the new value of each argument, as Enzyme's C and C++ tools emit it.

use crate::compiler::enzyme::patterns;
use crate::compiler::enzyme::worker::{self, Request};
use crate::compiler::mlir::lexer::{Kind, Token, pieces, tokens};
use crate::compiler::pipeline;
use crate::error::{Context, Result};
use crate::pjrt::ElementType;

pub struct InPlace {
    /// The module, with the function as its `@main` and each argument aliased to its result.
    text: String,
    pub parameters: Vec<Parameter>,
}

pub struct Parameter {
    /// A size that the function leaves open is `None`.
    pub dims: Vec<Option<i64>>,
    pub element_type: ElementType,
    /// The element type as the function spells it.
    element: String,
}

impl InPlace {
    /// Takes the function `@main` of `text`, or else its last.
    pub fn parse(text: &str) -> Result<Self> {
        let tokens: Vec<_> = tokens(text.as_bytes()).collect();
        let word = |token: &Token| &text[token.span.clone()];
        let starts = (0..tokens.len()).filter(|&at| word(&tokens[at]) == "func.func");
        let named = starts.filter_map(|start| {
            let mut name = (start..tokens.len()).take(3);
            Some((start, name.find(|&at| tokens[at].kind == Kind::Symbol)?))
        });
        let Some((start, name)) = named.max_by_key(|&(_, name)| word(&tokens[name]) == "@main")
        else {
            bail!(InvalidArgument, "the program has no func.func");
        };

        let mut edited = format!("{} @main", &text[..tokens[start].span.end]);
        let (mut parameters, mut copied) = (Vec::new(), tokens[name].span.end);
        let open = tokens.get(name + 1).filter(|&token| word(token) == "(");
        let list = open.into_iter().flat_map(|open| pieces(text.as_bytes(), open.span.end));
        for argument in Vec::from_iter(list).split(|piece| &text[piece.clone()] == ",") {
            let (Some(first), Some(last)) = (argument.first(), argument.last()) else { continue };
            let index = parameters.len();
            let (parameter, at, alias) = Parameter::parse(&text[first.start..last.end], index)
                .context(|| format!("parameter {index}"))?;
            parameters.push(parameter);
            edited.extend([&text[copied..first.start + at], &alias]);
            copied = first.start + at;
        }
        Ok(Self { text: edited + &text[copied..], parameters })
    }

    /// The module for arguments of these dimensions. Only open sizes need the worker.
    pub fn specialize<'a>(&self, dims: impl Iterator<Item = &'a [i64]>) -> Result<String> {
        if self.parameters.iter().all(|parameter| !parameter.dims.contains(&None)) {
            return Ok(self.text.clone());
        }
        let types = self.parameters.iter().zip(dims).map(|(parameter, dims)| {
            let dims: String = dims.iter().map(|size| format!("{size}x")).collect();
            format!("tensor<{dims}{}>", parameter.element)
        });
        let pipeline = format!(
            "enzyme-refine-arguments{{refined-types={}}},stablehlo-refine-shapes,\
             func.func(stablehlo-canonicalize-dynamism),{}",
            Vec::from_iter(types).join(","),
            pipeline::print(&patterns::simplifying()?)
        );
        let refined = worker::ask(Request::Passes { pipeline, module: self.text.clone() });
        refined.context(|| "cannot fix the program's open sizes")
    }
}

impl Parameter {
    /// Reads `%name: tensor<...> {attributes}`. Also returns where to insert what, to alias it.
    fn parse(text: &str, index: usize) -> Result<(Self, usize, String)> {
        let tokens: Vec<_> = tokens(text.as_bytes()).collect();
        let words: Vec<_> = tokens.iter().map(|token| &text[token.span.clone()]).collect();
        let end = words.iter().position(|&word| word == "{" || word == "loc");
        let end = end.unwrap_or(words.len());
        let spelled = words.get(2..end).unwrap_or_default().concat();
        let Some(parameter) = Self::of_type(&spelled) else {
            bail!(InvalidArgument, "`{spelled}` is not a ranked tensor of whole-byte elements");
        };
        let alias = format!("tf.aliasing_output = {index}");
        let (after, insertion) = match words[end..] {
            _ if words.contains(&"tf.aliasing_output") => (0, String::new()),
            ["{", "}", ..] => (end, alias),
            ["{", ..] => (end, alias + ", "),
            _ => (end - 1, format!(" {{{alias}}}")),
        };
        Ok((parameter, tokens[after].span.end, insertion))
    }

    fn of_type(spelled: &str) -> Option<Self> {
        let inner = spelled.strip_prefix("tensor<")?.strip_suffix('>')?;
        let element = inner.trim_start_matches(|c| matches!(c, '0'..='9' | '?' | 'x'));
        let dims = inner[..inner.len() - element.len()].split_terminator('x');
        let dims =
            dims.map(|size| if size == "?" { Some(None) } else { size.parse().ok().map(Some) });
        let name = match element {
            "i1" => "pred".into(),
            "complex<f32>" => "c64".into(),
            "complex<f64>" => "c128".into(),
            _ if element.starts_with('i') => element.replacen('i', "s", 1),
            _ => element.replacen("ui", "u", 1).to_lowercase(),
        };
        let mut all = (0..64).filter_map(|code| ElementType::from_xla(code).ok());
        let element_type = all.find(|known| known.name() == name && known.is_whole_bytes())?;
        Some(Self { dims: dims.collect::<Option<_>>()?, element_type, element: element.into() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_signature_is_read_or_refused(
            text in r"func.func @f\((%a: tensor<[2?]x[fi]32>|[,{}()<> é]|loc|a = 1|tf.aliasing_output){0,9}"
        ) {
            if let Ok(function) = InPlace::parse(&text) {
                prop_assert!(function.text.starts_with("func.func @main("));
                prop_assert!(function.text.matches("tf.aliasing_output").count() >= function.parameters.len());
            }
        }
    }
}
