//! Shapes, shardings and device assignments.

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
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

super::messages! {
    /// `OpSharding`. Nothing here is checked until it becomes a `Sharding`.
    ShardingProto {
        1 kind: i32 [enumeration = "ShardingKind"],
        3 tile_assignment_dimensions: Vec<i64> [int64, repeated],
        4 tile_assignment_devices: Vec<i64> [int64, repeated],
        5 tuple_shardings: Vec<ShardingProto> [message, repeated],
        6 replicate_on_last_tile_dim: bool [bool],
        7 metadata: Vec<OpMetadata> [message, repeated],
        8 last_tile_dims: Vec<i32> [enumeration = "ShardingKind", repeated],
        9 iota_reshape_dims: Vec<i64> [int64, repeated],
        10 iota_transpose_perm: Vec<i32> [int32, repeated],
        11 is_shard_group: bool [bool],
        12 shard_group_id: i64 [int64],
        /// 0 for "as", 1 for "like".
        13 shard_group_type: i32 [int32],
        /// Takes the place of all else. Read only so that it is not mistaken for a replicated one.
        14 named_sharding: Option<Vec<u8>> [bytes, optional],
    }
    OpMetadata {
        1 op_type: String [string],
        2 op_name: String [string],
        3 source_file: String [string],
        4 source_line: i32 [int32],
    }

    ProgramShape {
        1 parameters: Vec<ShapeProto> [message, repeated],
        2 result: Option<ShapeProto> [message, optional],
    }
    ShapeProto {
        2 element_type: i32 [int32],
        3 dimensions: Vec<i64> [int64, repeated],
        4 tuple_shapes: Vec<ShapeProto> [message, repeated],
        5 layout: Option<Layout> [message, optional],
        6 is_dynamic_dimension: Vec<bool> [bool, repeated],
    }
    Layout {
        1 minor_to_major: Vec<i64> [int64, repeated],
        7 element_size_in_bits: i64 [int64],
        16 tail_padding_alignment_in_elements: i64 [int64],
    }

    DeviceAssignment {
        1 replica_count: i64 [int64],
        2 partition_count: i64 [int64],
        3 partitions: Vec<PartitionDevices> [message, repeated],
    }
    PartitionDevices { 1 of_replicas: Vec<i64> [int64, repeated] }
}

impl ShapeProto {
    pub fn is_dynamic(&self) -> bool {
        self.is_dynamic_dimension.contains(&true)
    }

    pub fn is_tuple(&self) -> bool {
        self.element_type == 13
    }

    /// A tuple's elements, or else itself.
    pub fn leaves(&self) -> &[Self] {
        if self.is_tuple() { &self.tuple_shapes } else { std::slice::from_ref(self) }
    }

    pub fn is_row_major(&self) -> bool {
        self.layout.as_ref().is_none_or(|layout| layout.minor_to_major.iter().rev().is_sorted())
    }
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
