//! Edits a protobuf message whose schema we mostly do not know. prost's types would drop the rest.

use std::collections::BTreeMap;

use prost::encoding::{DecodeContext, WireType, decode_key, encode_key, encode_varint, skip_field};

use crate::error::Result;

/// The records of each field number.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenMessage(pub BTreeMap<u32, Vec<Record>>);

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    wire_type: WireType,
    /// All that follows the key.
    bytes: Vec<u8>,
}

impl From<i64> for Record {
    fn from(value: i64) -> Self {
        let mut bytes = Vec::new();
        encode_varint(value as u64, &mut bytes);
        Self { wire_type: WireType::Varint, bytes }
    }
}

impl From<bool> for Record {
    fn from(value: bool) -> Self {
        i64::from(value).into()
    }
}

impl Record {
    /// A string, a message or a packed list.
    pub fn delimited(contents: &[u8]) -> Self {
        let mut bytes = Self::from(contents.len() as i64).bytes;
        bytes.extend(contents);
        Self { wire_type: WireType::LengthDelimited, bytes }
    }

    pub fn message(message: &impl prost::Message) -> Self {
        Self::delimited(&message.encode_to_vec())
    }

    /// Zero, false or empty: what a proto3 encoder leaves out.
    pub fn is_zero(&self) -> bool {
        self.bytes.iter().all(|&byte| byte == 0)
    }

    pub fn is_empty(&self) -> bool {
        self.wire_type == WireType::LengthDelimited && self.is_zero()
    }

    /// The zero of the same type.
    pub fn zero(&self) -> Self {
        let size = match self.wire_type {
            WireType::ThirtyTwoBit | WireType::SixtyFourBit => self.bytes.len(),
            _ => 1,
        };
        Self { wire_type: self.wire_type, bytes: vec![0; size] }
    }

    /// What a delimited record holds.
    pub fn contents(&self) -> Result<&[u8]> {
        if self.wire_type != WireType::LengthDelimited {
            bail!(InvalidArgument, "a number stands where a message should");
        }
        let mut rest = &self.bytes[..];
        prost::encoding::decode_varint(&mut rest)?;
        Ok(rest)
    }
}

impl OpenMessage {
    pub fn decode(mut bytes: &[u8]) -> Result<Self> {
        let mut fields = Self::default();
        while !bytes.is_empty() {
            let (number, wire_type) = decode_key(&mut bytes)?;
            let start = bytes;
            skip_field(wire_type, number, &mut bytes, DecodeContext::default())?;
            let bytes = start[..start.len() - bytes.len()].into();
            fields.0.entry(number).or_default().push(Record { wire_type, bytes });
        }
        Ok(fields)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (&number, records) in &self.0 {
            for record in records {
                encode_key(number, record.wire_type, &mut bytes);
                bytes.extend(&record.bytes);
            }
        }
        bytes
    }

    pub fn set(&mut self, number: u32, value: impl Into<Record>) {
        self.0.insert(number, vec![value.into()]);
    }

    /// The value of a field that holds an integer. An absent one is zero.
    pub fn integer(&self, number: u32) -> i64 {
        let record = self.0.get(&number).and_then(|records| records.last());
        record
            .and_then(|record| prost::encoding::decode_varint(&mut &record.bytes[..]).ok())
            .unwrap_or(0) as i64
    }

    /// Whether the field is absent, zero, false or empty.
    pub fn is_unset(&self, number: u32) -> bool {
        self.0.get(&number).and_then(|records| records.last()).is_none_or(Record::is_zero)
    }

    /// The bytes of a field that holds a message. Several records stand for their merger.
    pub fn message_bytes(&self, number: u32) -> Result<Vec<u8>> {
        let records = self.0.get(&number).into_iter().flatten();
        Ok(records.map(Record::contents).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Removes a field that holds a message, and returns that. An absent one is empty.
    pub fn take_message(&mut self, number: u32) -> Result<Self> {
        let bytes = self.message_bytes(number)?;
        self.0.remove(&number);
        Self::decode(&bytes)
    }

    /// Puts the entries of these map fields in the order of their keys. Protobuf leaves that open,
    /// and it differs between processes. Of entries with one key the last still counts.
    pub fn sort_maps(&mut self, numbers: &[u32]) {
        let key = |entry: &Record| {
            let mut entry = Self::decode(entry.contents().ok()?).ok()?;
            Some(entry.0.remove(&1)?.pop()?.bytes)
        };
        let maps = self.0.iter_mut().filter(|(number, _)| numbers.contains(number));
        maps.for_each(|(_, entries)| entries.sort_by_cached_key(key));
    }

    pub fn set_message(&mut self, number: u32, message: &Self) {
        self.set(number, Record::delimited(&message.encode()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_record_survives(records in prop::collection::vec((1u32..600, any::<i64>(), any::<Option<Vec<u8>>>()), 0..20)) {
            let mut fields = OpenMessage::default();
            for (number, integer, bytes) in records {
                let record = bytes.map_or(Record::from(integer), |bytes| Record::delimited(&bytes));
                fields.0.entry(number).or_default().push(record);
            }
            prop_assert_eq!(OpenMessage::decode(&fields.encode()).unwrap(), fields);
        }

        #[test]
        fn any_bytes_are_refused_or_stable(bytes in prop::collection::vec(0u8..24, 0..12)) {
            if let Ok(fields) = OpenMessage::decode(&bytes) {
                prop_assert_eq!(OpenMessage::decode(&fields.encode()).unwrap(), fields);
            }
        }
    }
}
