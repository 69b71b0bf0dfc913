//! XLA's text of a module, and which of its lines belong to each computation and instruction.

use std::collections::HashMap;
use std::ops::Range;

pub struct Listing {
    text: String,
    /// By a computation's name, and an instruction's or the empty one.
    places: HashMap<(String, String), Range<usize>>,
}

impl Listing {
    /// XLA starts and ends a computation at the margin, and indents each instruction.
    pub fn new(text: String) -> Self {
        let (mut places, mut open, mut next) = (HashMap::new(), None::<(&str, usize)>, 0);
        for line in text.split_inclusive('\n') {
            let end = next + line.trim_end().len();
            next += line.len();
            let line = line.trim_end();
            let bare = line.trim_start();
            let bare = bare.strip_prefix("ENTRY ").or(bare.strip_prefix("ROOT ")).unwrap_or(bare);
            let name = bare.trim_start_matches('%').split(' ').next().unwrap_or_default();
            let start = end - bare.len();
            match open {
                None if line.ends_with(" {") => open = Some((name, start)),
                Some((computation, first)) if line.starts_with('}') => {
                    places.insert((computation.into(), String::new()), first..end);
                    open = None;
                }
                Some((computation, _)) => {
                    places.insert((computation.into(), name.into()), start..end);
                }
                None => {}
            }
        }
        Self { text, places }
    }

    pub fn whole(&self) -> &str {
        &self.text
    }

    pub fn find(&self, computation: &str, instruction: Option<&str>) -> Option<&str> {
        let place =
            self.places.get(&(computation.into(), instruction.unwrap_or_default().into()))?;
        Some(&self.text[place.clone()])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_part_is_found(sizes in prop::collection::vec(1usize..13, 1..13), percent: bool) {
            let mark = if percent { "%" } else { "" };
            let instruction = |outer, inner| format!("{mark}é.{inner} = f32[{outer}]{{0}} add({mark}é.1)");
            let computation = |outer, size, root| {
                let lines = (0..size).map(|inner| format!("  {}{}\n", if inner + 1 == size { root } else { "" }, instruction(outer, inner)));
                format!("{mark}c.{outer} {{\n{}}}", String::from_iter(lines))
            };
            let mut text = "HloModule m, layout={()->f32[]}\n\nStackFrames\n1 {line=1}\n\n".to_owned();
            for (outer, &size) in sizes.iter().enumerate() {
                text += if outer + 1 == sizes.len() { "ENTRY " } else { "" };
                text += &(computation(outer, size, "ROOT ") + "\n\n");
            }
            let listing = Listing::new(text);
            for (outer, &size) in sizes.iter().enumerate() {
                let name = format!("c.{outer}");
                prop_assert_eq!(listing.find(&name, None), Some(&*computation(outer, size, "ROOT ")));
                for inner in 0..=size {
                    let expected = (inner < size).then(|| instruction(outer, inner));
                    prop_assert_eq!(listing.find(&name, Some(&format!("é.{inner}"))), expected.as_deref());
                }
            }
        }
    }
}
