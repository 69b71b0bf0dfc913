//! `OpSharding`, as xla_data.proto defines it.

use prost::{Enumeration, Message};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum ShardingKind {
    Replicated = 0,
    Maximal = 1,
    Tuple = 2,
    Tiled = 3,
    Manual = 4,
    Unknown = 5,
    Unreduced = 6,
}

/// Nothing here is checked until it becomes a [`super::Sharding`].
#[derive(Clone, Message)]
pub struct ShardingProto {
    #[prost(enumeration = "ShardingKind", tag = "1")]
    pub kind: i32,
    #[prost(int64, repeated, tag = "3")]
    pub tile_assignment_dimensions: Vec<i64>,
    #[prost(int64, repeated, tag = "4")]
    pub tile_assignment_devices: Vec<i64>,
    #[prost(message, repeated, tag = "5")]
    pub tuple_shardings: Vec<ShardingProto>,
    #[prost(bool, tag = "6")]
    pub replicate_on_last_tile_dim: bool,
    #[prost(message, repeated, tag = "7")]
    pub metadata: Vec<OpMetadata>,
    #[prost(enumeration = "ShardingKind", repeated, tag = "8")]
    pub last_tile_dims: Vec<i32>,
    #[prost(int64, repeated, tag = "9")]
    pub iota_reshape_dims: Vec<i64>,
    #[prost(int32, repeated, tag = "10")]
    pub iota_transpose_perm: Vec<i32>,
    #[prost(bool, tag = "11")]
    pub is_shard_group: bool,
    #[prost(int64, tag = "12")]
    pub shard_group_id: i64,
    /// 0 for "as", 1 for "like".
    #[prost(int32, tag = "13")]
    pub shard_group_type: i32,
    /// Takes the place of all else. Read only so that it is not mistaken for a replicated one.
    #[prost(bytes, optional, tag = "14")]
    pub named_sharding: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct OpMetadata {
    #[prost(string, tag = "1")]
    pub op_type: String,
    #[prost(string, tag = "2")]
    pub op_name: String,
    #[prost(string, tag = "3")]
    pub source_file: String,
    #[prost(int32, tag = "4")]
    pub source_line: i32,
}

impl ShardingProto {
    /// The shardings of a tuple's arrays, or else itself.
    pub fn leaves(&self) -> Vec<&Self> {
        if self.kind() == ShardingKind::Tuple {
            self.tuple_shardings.iter().flat_map(Self::leaves).collect()
        } else {
            vec![self]
        }
    }
}
