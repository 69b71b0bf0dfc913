//! MLIR's textual pass pipelines, as flat lists of passes.

use std::fmt;

use crate::error::Result;

const MAX_NESTING: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Pass {
    /// The operations that it is nested under, outermost first.
    pub nest: Vec<String>,
    pub name: String,
    /// With their braces, or empty.
    pub options: String,
}

impl Pass {
    pub fn new(name: &str, options: String) -> Self {
        Self { nest: Vec::new(), name: name.into(), options }
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.nest.iter().try_for_each(|operation| write!(f, "{operation}("))?;
        write!(f, "{}{}{}", self.name, self.options, ")".repeat(self.nest.len()))
    }
}

pub fn print<'a>(passes: impl IntoIterator<Item = &'a Pass>) -> String {
    passes.into_iter().map(Pass::to_string).collect::<Vec<_>>().join(",")
}

pub fn parse(mut text: &str) -> Result<Vec<Pass>> {
    let (mut passes, mut nest) = (Vec::new(), Vec::new());
    loop {
        let (name, rest) = text.split_at(text.find([',', '(', ')', '{']).unwrap_or(text.len()));
        let name = name.trim().to_owned();
        if let Some(rest) = rest.strip_prefix('(') {
            if nest.len() == MAX_NESTING {
                bail!(InvalidArgument, "the pipeline is nested more than {MAX_NESTING} deep");
            }
            nest.push(name);
            text = rest;
            continue;
        }
        let (options, rest) = rest.split_at(options_length(rest)?);
        if !name.is_empty() {
            passes.push(Pass { nest: nest.clone(), name, options: options.into() });
        } else if !options.is_empty() {
            bail!(InvalidArgument, "the pipeline has options that follow no pass");
        }
        text = rest.trim_start();
        while let Some(rest) = text.strip_prefix(')') {
            if nest.pop().is_none() {
                bail!(InvalidArgument, "the pipeline has a ')' that closes nothing");
            }
            text = rest.trim_start();
        }
        match (text.strip_prefix(','), nest.last()) {
            (Some(rest), _) => text = rest,
            _ if !text.is_empty() => {
                bail!(InvalidArgument, "the pipeline lacks a ',' before {text:.40}")
            }
            (None, Some(open)) => bail!(InvalidArgument, "the pipeline never closes {open}("),
            (None, None) => return Ok(passes),
        }
    }
}

/// The length of the braced group that starts `text`, if one does. Like MLIR, it counts braces
/// and ignores quotes.
fn options_length(text: &str) -> Result<usize> {
    if !text.starts_with('{') {
        return Ok(0);
    }
    let mut depth = 0;
    for (index, brace) in text.match_indices(['{', '}']) {
        depth += if brace == "{" { 1 } else { -1 };
        if depth == 0 {
            return Ok(index + 1);
        }
    }
    bail!(InvalidArgument, "the pipeline never closes the options {text:.40}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn flattens_nests_and_keeps_options() {
        let passes = parse(" cse, func.func(a{x={1,2} y=\"b(c)\"}, any(d)) ,e").unwrap();
        assert_eq!(print(&passes), "cse,func.func(a{x={1,2} y=\"b(c)\"}),func.func(any(d)),e");
    }

    #[test]
    fn refuses_what_is_unbalanced() {
        for text in ["a(b", "a)", "a{b", "a{}b", "{}", &"a(".repeat(100)] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn printing_keeps_what_was_parsed(text in "[aé ,(){}]{0,12}") {
            if let Ok(passes) = parse(&text) {
                prop_assert_eq!(parse(&print(&passes)).unwrap(), passes);
            }
        }
    }
}
