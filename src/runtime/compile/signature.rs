//! What we need to know of a compiled program, read from the plugin's optimized module.

use std::sync::Arc;

use prost::Message;

use super::unsupported::Target;
use crate::error::Result;
use crate::handlers;
use crate::pjrt::ElementType;
use crate::runtime::Shape;
use crate::sharding::ShardingProto;

/// The shapes are those on each device.
pub struct Signature {
    pub parameters: Vec<Arc<Shape>>,
    pub results: Vec<Arc<Shape>>,
    /// As the partitioner recorded them: a tuple has one for all its arrays.
    pub(crate) parameter_shardings: Vec<ShardingProto>,
    pub(crate) result_shardings: Vec<ShardingProto>,
    /// For each parameter, whether a result takes over its memory when it is donated.
    pub aliased: Vec<bool>,
    pub is_row_major: bool,
    /// A bound on how often any instruction runs, unless a loop's length is unknown.
    pub loop_rounds: Option<u64>,
    pub has_custom_call: bool,
    /// Whether it may have a side effect that [`handlers::calls`] does not count.
    pub acts_unseen: bool,
    /// How deeply its loops, branches and calls nest.
    pub depth: usize,
    /// The target of a custom call that is given an address in this process.
    pub holds_address: Option<String>,
    /// Whether it passes attributes to a host's handler, which may take one for an address.
    pub may_hold_address: bool,
}

impl Signature {
    /// Reads an `HloModuleProtoWithConfig`, and refuses one that cannot run on `target`.
    pub(crate) fn decode(bytes: &[u8], target: &Target) -> Result<Self> {
        let ModuleWithConfig { module, config } = ModuleWithConfig::decode(bytes)?;
        let module = module.unwrap_or_default();
        target.check(&module)?;
        let depth = module.depth();
        let layout = config.and_then(|config| config.entry_computation_layout);
        let Some(program) = layout.as_ref().or(module.host_program_shape.as_ref()) else {
            bail!(Internal, "the optimized module has no signature");
        };
        let tupled = matches!(&program.parameters[..], [only] if only.is_tuple());
        let parameters = if tupled { program.parameters[0].leaves() } else { &program.parameters };
        let results = program.result.as_ref().map_or(&[][..], ShapeProto::leaves);

        let mut aliased = vec![false; parameters.len()];
        for alias in module.input_output_alias.iter().flat_map(|aliases| &aliases.entries) {
            let index = alias.parameter_shape_index.first().unwrap_or(&alias.parameter_number);
            if let Some(flag) = aliased.get_mut(*index as usize) {
                *flag = true;
            }
        }

        let calls =
            || module.instructions().filter(|instruction| instruction.opcode == "custom-call");
        let loops = module.instructions().filter(|instruction| instruction.opcode == "while");
        let rounds = loops
            .map(Instruction::trip_count)
            .try_fold(1u64, |rounds, count| rounds.checked_mul(count?.max(1)));
        let holds_address =
            calls().find(|call| call.holds_address()).map(|call| call.custom_call_target.clone());
        let shapes = |protos: &[ShapeProto]| {
            protos.iter().map(ShapeProto::to_shape).collect::<Result<Vec<_>>>()
        };
        Ok(Self {
            parameters: shapes(parameters)?,
            results: shapes(results)?,
            parameter_shardings: module.spmd_parameters_shardings.clone(),
            result_shardings: Vec::from_iter(module.spmd_output_sharding.clone()),
            aliased,
            is_row_major: parameters.iter().chain(results).all(ShapeProto::is_row_major),
            loop_rounds: rounds,
            has_custom_call: calls().next().is_some(),
            acts_unseen: calls().any(Instruction::acts_unseen),
            depth,
            may_hold_address: holds_address.is_some()
                || calls().any(|call| {
                    call.backend_config.contains(&b'=')
                        && handlers::is_from_host(&call.custom_call_target)
                }),
            holds_address,
        })
    }
}

// The fields that we read of XLA's hlo.proto, xla.proto and xla_data.proto.

#[derive(Message)]
struct ModuleWithConfig {
    #[prost(message, optional, tag = "1")]
    module: Option<Module>,
    #[prost(message, optional, tag = "2")]
    config: Option<Config>,
}

#[derive(Message)]
struct Config {
    #[prost(message, optional, tag = "1")]
    entry_computation_layout: Option<ProgramShape>,
}

#[derive(Message)]
pub(crate) struct Module {
    #[prost(message, repeated, tag = "3")]
    computations: Vec<Computation>,
    #[prost(message, optional, tag = "4")]
    host_program_shape: Option<ProgramShape>,
    #[prost(message, optional, tag = "8")]
    input_output_alias: Option<Aliases>,
    #[prost(message, optional, tag = "12")]
    spmd_output_sharding: Option<ShardingProto>,
    #[prost(message, repeated, tag = "14")]
    spmd_parameters_shardings: Vec<ShardingProto>,
}

impl Module {
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.computations.iter().flat_map(|computation| &computation.instructions)
    }

    /// A computation comes after those that it calls.
    fn depth(&self) -> usize {
        let mut depths = std::collections::HashMap::new();
        for Computation { instructions, id } in &self.computations {
            let called = instructions.iter().flat_map(|caller| &caller.called_computation_ids);
            let deepest = called.filter_map(|id| depths.get(id)).max().map_or(0, |depth| depth + 1);
            depths.insert(*id, deepest);
        }
        depths.into_values().max().unwrap_or(0)
    }
}

#[derive(Message)]
struct Aliases {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Alias>,
}

#[derive(Message)]
struct Alias {
    #[prost(int64, tag = "2")]
    parameter_number: i64,
    #[prost(int64, repeated, tag = "3")]
    parameter_shape_index: Vec<i64>,
}

#[derive(Message)]
struct Computation {
    #[prost(message, repeated, tag = "2")]
    instructions: Vec<Instruction>,
    #[prost(int64, tag = "5")]
    id: i64,
}

#[derive(Message)]
pub(crate) struct Instruction {
    #[prost(string, tag = "2")]
    pub opcode: String,
    #[prost(message, optional, tag = "3")]
    shape: Option<ShapeProto>,
    #[prost(int64, tag = "26")]
    pub channel_id: i64,
    #[prost(string, tag = "28")]
    custom_call_target: String,
    #[prost(int64, repeated, tag = "38")]
    called_computation_ids: Vec<i64>,
    #[prost(bytes, tag = "43")]
    backend_config: Vec<u8>,
    #[prost(message, repeated, tag = "52")]
    source_target_pairs: Vec<SourceTarget>,
    #[prost(bool, tag = "65")]
    custom_call_has_side_effect: bool,
    #[prost(bool, tag = "71")]
    pub use_global_device_ids: bool,
    /// Groups in its other forms come from the partitioner, which knows the devices.
    #[prost(message, optional, tag = "87")]
    collective_device_list: Option<DeviceList>,
}

#[derive(Message)]
struct SourceTarget {
    #[prost(int64, tag = "1")]
    source: i64,
    #[prost(int64, tag = "2")]
    target: i64,
}

#[derive(Message)]
struct DeviceList {
    #[prost(message, repeated, tag = "1")]
    replica_groups: Vec<Group>,
}

#[derive(Message)]
struct Group {
    #[prost(int64, repeated, tag = "1")]
    replica_ids: Vec<i64>,
}

impl Instruction {
    /// Those of its results.
    pub fn element_types(&self) -> impl Iterator<Item = ElementType> {
        let arrays = self.shape.iter().flat_map(ShapeProto::leaves);
        arrays.filter_map(|array| ElementType::from_xla(array.element_type.into()).ok())
    }

    /// The ids that a collective names.
    pub fn members(&self) -> impl Iterator<Item = i64> {
        let groups = self.collective_device_list.iter().flat_map(|list| &list.replica_groups);
        let pairs = self.source_target_pairs.iter().flat_map(|pair| [pair.source, pair.target]);
        groups.flat_map(|group| group.replica_ids.iter().copied()).chain(pairs)
    }

    /// Whether a custom call can have an effect without passing through our registry. XLA keeps
    /// names that start with two underscores for its own kernels.
    fn acts_unseen(&self) -> bool {
        let target = &self.custom_call_target;
        !handlers::is_counted(target)
            && (self.custom_call_has_side_effect || !target.starts_with("__"))
    }

    fn trip_count(&self) -> Option<u64> {
        let config = str::from_utf8(&self.backend_config).ok()?;
        config.split_once(r#""known_trip_count":{"n":""#)?.1.split('"').next()?.parse().ok()
    }

    fn holds_address(&self) -> bool {
        self.custom_call_target.starts_with("enzymexla_compile_")
            || String::from_utf8_lossy(&self.backend_config).contains("callback_ptr")
    }
}

#[derive(Message)]
struct ProgramShape {
    #[prost(message, repeated, tag = "1")]
    parameters: Vec<ShapeProto>,
    #[prost(message, optional, tag = "2")]
    result: Option<ShapeProto>,
}

#[derive(Message)]
pub(crate) struct ShapeProto {
    #[prost(int32, tag = "2")]
    element_type: i32,
    #[prost(int64, repeated, tag = "3")]
    dimensions: Vec<i64>,
    #[prost(message, repeated, tag = "4")]
    tuple_shapes: Vec<ShapeProto>,
    #[prost(message, optional, tag = "5")]
    layout: Option<Layout>,
    #[prost(bool, repeated, tag = "6")]
    is_dynamic_dimension: Vec<bool>,
}

#[derive(Message)]
struct Layout {
    #[prost(int64, repeated, tag = "1")]
    minor_to_major: Vec<i64>,
    #[prost(int64, tag = "7")]
    element_size_in_bits: i64,
    #[prost(int64, tag = "16")]
    tail_padding_alignment_in_elements: i64,
}

impl ShapeProto {
    pub fn row_major(shape: &Shape) -> Self {
        let element_type = shape.element_type();
        let layout = Layout {
            minor_to_major: shape.row_major(),
            element_size_in_bits: if element_type.is_whole_bytes() {
                0
            } else {
                element_type.bits() as i64
            },
            tail_padding_alignment_in_elements: 1,
        };
        Self {
            element_type: element_type as i32,
            dimensions: shape.dims().into(),
            tuple_shapes: Vec::new(),
            layout: (element_type != ElementType::Token).then_some(layout),
            is_dynamic_dimension: vec![false; shape.dims().len()],
        }
    }

    fn is_tuple(&self) -> bool {
        self.element_type == 13
    }

    fn leaves(&self) -> &[Self] {
        if self.is_tuple() { &self.tuple_shapes } else { std::slice::from_ref(self) }
    }

    fn is_row_major(&self) -> bool {
        self.layout.as_ref().is_none_or(|layout| layout.minor_to_major.iter().rev().is_sorted())
    }

    fn to_shape(&self) -> Result<Arc<Shape>> {
        if self.is_tuple() {
            bail!(
                Unimplemented,
                "@main takes or returns a nested tuple; pass its arrays one by one"
            );
        }
        if self.is_dynamic_dimension.contains(&true) {
            bail!(
                Unimplemented,
                "@main takes or returns an array of dynamic size; pad it to a fixed size"
            );
        }
        Ok(Arc::new(Shape::new(
            ElementType::from_xla(self.element_type.into())?,
            &self.dimensions,
        )?))
    }
}
