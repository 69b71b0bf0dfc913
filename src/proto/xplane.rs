//! Profiles: planes hold lines, lines hold events, and names are given by number.

use std::collections::BTreeMap;

super::messages! {
    XSpace {
        1 planes: Vec<XPlane> [message, repeated],
        2 errors: Vec<String> [string, repeated],
        3 warnings: Vec<String> [string, repeated],
        4 hostnames: Vec<String> [string, repeated],
    }
    XPlane {
        1 id: i64 [int64],
        2 name: String [string],
        3 lines: Vec<XLine> [message, repeated],
        4 event_metadata: BTreeMap<i64, XEventMetadata> [btree_map = "int64, message"],
        5 stat_metadata: BTreeMap<i64, XStatMetadata> [btree_map = "int64, message"],
        6 stats: Vec<XStat> [message, repeated],
    }
    XLine {
        1 id: i64 [int64],
        2 name: String [string],
        3 timestamp_ns: i64 [int64],
        4 events: Vec<XEvent> [message, repeated],
        9 duration_ps: i64 [int64],
        10 display_id: i64 [int64],
        11 display_name: String [string],
    }
    XEvent {
        1 metadata_id: i64 [int64],
        /// From its line's timestamp. An event that sums up many has `num_occurrences` instead.
        2 offset_ps: Option<i64> [int64, optional],
        3 duration_ps: i64 [int64],
        4 stats: Vec<XStat> [message, repeated],
        5 num_occurrences: Option<i64> [int64, optional],
    }
    XEventMetadata {
        1 id: i64 [int64],
        2 name: String [string],
        3 metadata: Vec<u8> [bytes],
        4 display_name: String [string],
        5 stats: Vec<XStat> [message, repeated],
        6 child_id: Vec<i64> [int64, repeated],
    }
    XStatMetadata { 1 id: i64 [int64], 2 name: String [string], 3 description: String [string] }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct XStat {
    #[prost(int64, tag = "1")]
    pub metadata_id: i64,
    #[prost(oneof = "Value", tags = "2, 3, 4, 5, 6, 7")]
    pub value: Option<Value>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Value {
    #[prost(double, tag = "2")]
    Double(f64),
    #[prost(uint64, tag = "3")]
    Unsigned(u64),
    #[prost(int64, tag = "4")]
    Signed(i64),
    /// A `string`, which a plugin may have filled with any bytes.
    #[prost(bytes, tag = "5")]
    Text(Vec<u8>),
    #[prost(bytes, tag = "6")]
    Bytes(Vec<u8>),
    /// The name of the stat with this number.
    #[prost(uint64, tag = "7")]
    Reference(u64),
}

impl Value {
    /// A number if the text reads as one, which xprof needs of `step_num` and the like.
    pub fn guess(text: String) -> Self {
        let double = || text.parse().ok().filter(|number: &f64| number.is_finite());
        let number = text.parse().map(Self::Signed).or_else(|_| text.parse().map(Self::Unsigned));
        number.ok().or_else(|| double().map(Self::Double)).unwrap_or(Self::Text(text.into()))
    }
}

impl XPlane {
    pub fn stat_name(&self, id: i64) -> &str {
        self.stat_metadata.get(&id).map_or("", |metadata| &metadata.name)
    }
}
