//! Programs in XLA's own form.

use super::xla_data::{ProgramShape, ShapeProto, ShardingProto};

super::messages! {
    /// Also reads an `HloModuleProtoWithConfig`, and leaves its module as it is.
    HloProto { 1 module: Vec<u8> [bytes] }
    ModuleWithConfig { 1 module: Module [message, required], 2 config: Config [message, required] }
    Config {
        1 entry_computation_layout: Option<ProgramShape> [message, optional],
        14 debug_options: Vec<u8> [bytes],
    }
    Module {
        /// Each comes after those that it calls.
        3 computations: Vec<Computation> [message, repeated],
        4 host_program_shape: Option<ProgramShape> [message, optional],
        6 entry_computation_id: i64 [int64],
        8 input_output_alias: Aliases [message, required],
        12 spmd_output_sharding: Option<ShardingProto> [message, optional],
        14 spmd_parameters_shardings: Vec<ShardingProto> [message, repeated],
    }
    Aliases { 1 entries: Vec<Alias> [message, repeated] }
    Alias { 2 parameter_number: i64 [int64], 3 parameter_shape_index: Vec<i64> [int64, repeated] }
    Computation {
        1 name: String [string],
        /// XLA writes them in post-order.
        2 instructions: Vec<Instruction> [message, repeated],
        5 id: i64 [int64],
    }
    Instruction {
        1 name: String [string],
        2 opcode: String [string],
        3 shape: ShapeProto [message, required],
        11 fusion_kind: String [string],
        26 channel_id: i64 [int64],
        28 custom_call_target: String [string],
        38 called_computation_ids: Vec<i64> [int64, repeated],
        43 backend_config: Vec<u8> [bytes],
        52 source_target_pairs: Vec<SourceTarget> [message, repeated],
        65 custom_call_has_side_effect: bool [bool],
        71 use_global_device_ids: bool [bool],
        /// Groups in its other forms come from the partitioner, which knows the devices.
        87 collective_device_list: DeviceList [message, required],
    }
    SourceTarget { 1 source: i64 [int64], 2 target: i64 [int64] }
    DeviceList { 1 replica_groups: Vec<ReplicaGroup> [message, repeated] }
    ReplicaGroup { 1 replica_ids: Vec<i64> [int64, repeated] }
}

impl Module {
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.computations.iter().flat_map(|computation| &computation.instructions)
    }
}
