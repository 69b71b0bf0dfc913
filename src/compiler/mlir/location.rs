//! Takes locations apart. The provider can only print them, so this reads what it prints.

use super::{Handle, MlirIdentifier, MlirLocation, MlirValue, lexer};

pub enum Location {
    Unknown,
    File { name: MlirIdentifier, line: i32, column: i32 },
    Name { name: MlirIdentifier, child: MlirLocation },
    CallSite { callee: MlirLocation, caller: MlirLocation },
    Fused(Vec<MlirLocation>),
}

impl Location {
    pub fn of(location: MlirLocation) -> Self {
        Self::read(location).unwrap_or(Self::Unknown)
    }

    fn read(location: MlirLocation) -> Option<Self> {
        let context = location.context();
        let text = location.text();
        let parse =
            |text: &str| Some(context.attribute(&format!("loc({text})")).non_null()?.as_location());
        let identifier = |literal: &str| {
            Some(context.identifier(&context.attribute(literal).non_null()?.string().text()))
        };
        Some(match pieces(inside(text.strip_prefix("loc")?))[..] {
            ["callsite", sites] => {
                let sites = pieces(inside(sites));
                let (callee, caller) =
                    sites.split_at(sites.iter().position(|&piece| piece == "at")?);
                Self::CallSite {
                    callee: parse(&callee.join(" "))?,
                    caller: parse(&caller[1..].join(" "))?,
                }
            }
            ["fused", .., members] => Self::Fused(
                pieces(inside(members))
                    .split(|&piece| piece == ",")
                    .filter(|member| !member.is_empty())
                    .map(|member| parse(&member.join(" ")))
                    .collect::<Option<_>>()?,
            ),
            ["unknown"] => Self::Unknown,
            [name] => Self::Name { name: identifier(name)?, child: context.unknown_location() },
            [name, child] => Self::Name { name: identifier(name)?, child: parse(inside(child))? },
            [name, ":", line, ref rest @ ..] => Self::File {
                name: identifier(name)?,
                line: line.parse().ok()?,
                column: rest.get(1).map_or(Some(0), |column| column.parse().ok())?,
            },
            _ => return None,
        })
    }
}

/// Where a value was defined. The provider hides a block argument's own location, so that of the
/// operation that holds the block stands in.
pub fn of_value(value: MlirValue) -> MlirLocation {
    let owner =
        if value.is_argument() { value.argument_owner().parent() } else { value.result_owner() };
    owner
        .non_null()
        .map_or_else(|| value.ty().context().unknown_location(), |owner| owner.location())
}

fn inside(group: &str) -> &str {
    group.get(1..group.len().saturating_sub(1)).unwrap_or_default()
}

fn pieces(text: &str) -> Vec<&str> {
    lexer::pieces(text.as_bytes(), 0).map(|span| &text[span]).collect()
}
