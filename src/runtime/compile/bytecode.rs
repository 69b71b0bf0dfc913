//! Measures how deeply the regions of MLIR bytecode nest, without recursion or any dialect.

const IR_SECTION: u8 = 4;
const ALIGNED: u8 = 0x80;

// The parts that an operation has.
const ATTRIBUTES: u8 = 1;
const RESULTS: u8 = 2;
const OPERANDS: u8 = 4;
const SUCCESSORS: u8 = 8;
const REGIONS: u8 = 16;
const USE_ORDERS: u8 = 32;
const PROPERTIES: u8 = 64;

// The versions of the format that added them.
const NESTED_SECTIONS_SINCE: u64 = 2;
const USE_ORDERS_SINCE: u64 = 3;
const OPTIONAL_LOCATIONS_SINCE: u64 = 4;
const NEWEST: u64 = 6;

pub const MAGIC: &[u8] = b"ML\xefR";

/// What is left to read of an operation that has regions.
#[derive(Default)]
struct Open {
    regions: u64,
    blocks: u64,
    operations: u64,
}

struct Reader<'a> {
    code: &'a [u8],
    at: usize,
    version: u64,
}

/// Damaged bytecode, and a version that we do not know, are left for the plugin to judge.
pub fn nests_deeper_than(limit: usize, code: &[u8]) -> bool {
    Reader { code, at: MAGIC.len(), version: 0 }.exceeds(limit).unwrap_or(false)
}

/// The name of what wrote it, if it is bytecode.
pub fn producer(code: &[u8]) -> Option<String> {
    let mut reader = Reader { code: code.strip_prefix(MAGIC)?, at: 0, version: 0 };
    let name = reader.number().map_or(&[][..], |_| &reader.code[reader.at..]);
    let name = name.iter().take(64).take_while(|&&byte| byte != 0);
    Some(format!("{:?}", String::from_iter(name.map(|&byte| char::from(byte)))))
}

impl Reader<'_> {
    fn exceeds(&mut self, limit: usize) -> Option<bool> {
        self.version = self.number().filter(|&version| version <= NEWEST)?;
        // The name of the producer.
        while self.byte()? != 0 {}
        while let (id, length) = self.section()?
            && id != IR_SECTION
        {
            self.at = self.at.checked_add(length)?;
        }
        let mut stack = vec![Open { blocks: 1, ..Open::default() }];
        while stack.len() <= limit + 1 {
            let Some(open) = stack.last_mut() else { return Some(false) };
            if open.operations > 0 {
                open.operations -= 1;
                let regions = self.operation()?;
                stack.extend((regions > 0).then(|| Open { regions, ..Open::default() }));
            } else if open.blocks > 0 {
                open.blocks -= 1;
                open.operations = self.block()?;
            } else if open.regions > 0 {
                open.regions -= 1;
                open.blocks = self.number()?;
                // The number of its values.
                self.skip(open.blocks.min(1))?;
            } else {
                stack.pop();
            }
        }
        Some(true)
    }

    /// Reads up to its regions, and returns their number.
    fn operation(&mut self) -> Option<u64> {
        let (_name, parts, _location) = (self.number()?, self.byte()?, self.number()?);
        self.skip((parts & (ATTRIBUTES | PROPERTIES)).count_ones().into())?;
        let mut list = |part: u8| {
            let count = if parts & part != 0 { self.number()? } else { 0 };
            self.skip(count).map(|()| count)
        };
        let (results, _, _) = (list(RESULTS)?, list(OPERANDS)?, list(SUCCESSORS)?);
        if parts & USE_ORDERS != 0 {
            self.use_orders(results)?;
        }
        let (regions, is_isolated) =
            if parts & REGIONS != 0 { self.flagged()? } else { (0, false) };
        if is_isolated && self.version >= NESTED_SECTIONS_SINCE {
            self.section()?;
        }
        Some(regions)
    }

    /// Reads up to its operations, and returns their number.
    fn block(&mut self) -> Option<u64> {
        let (operations, has_arguments) = self.flagged()?;
        if has_arguments {
            let arguments = self.number()?;
            for _ in 0..arguments {
                let (_type, has_location) = self.flagged()?;
                self.skip((has_location || self.version < OPTIONAL_LOCATIONS_SINCE).into())?;
            }
            if self.version >= USE_ORDERS_SINCE && self.byte()? != 0 {
                self.use_orders(arguments)?;
            }
        }
        Some(operations)
    }

    fn use_orders(&mut self, values: u64) -> Option<()> {
        for _ in 0..if values > 1 { self.number()? } else { 1 } {
            self.skip((values > 1).into())?;
            let (uses, _) = self.flagged()?;
            self.skip(uses)?;
        }
        Some(())
    }

    /// Reads a section's header, and returns its id and length.
    fn section(&mut self) -> Option<(u8, usize)> {
        let (id, length) = (self.byte()?, self.number()?);
        if id & ALIGNED != 0 {
            let alignment = self.number()?;
            self.at = self.at.checked_next_multiple_of(alignment as usize)?;
        }
        Some((id & !ALIGNED, length as usize))
    }

    fn byte(&mut self) -> Option<u8> {
        self.code.get(self.at).copied().inspect(|_| self.at += 1)
    }

    /// The first byte's trailing zeros count the bytes that follow it.
    fn number(&mut self) -> Option<u64> {
        let first = self.byte()?;
        let (more, mut bits) = (first.trailing_zeros(), u128::from(first));
        for place in 1..=more {
            bits |= u128::from(self.byte()?) << (8 * place);
        }
        Some((bits >> (more + 1).min(8)) as u64)
    }

    fn flagged(&mut self) -> Option<(u64, bool)> {
        self.number().map(|number| (number >> 1, number & 1 != 0))
    }

    fn skip(&mut self, numbers: u64) -> Option<()> {
        (0..numbers).try_for_each(|_| self.number().map(drop))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bytes_end_without_a_panic(version in 0u8..7, rest in any::<Vec<u8>>()) {
            let header = [version << 1 | 1, 0, IR_SECTION, 1];
            prop_assert!(!nests_deeper_than(rest.len(), &[MAGIC, &header, &rest].concat()));
        }
    }
}
