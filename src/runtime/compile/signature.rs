//! What we need to know of a compiled program, read from the plugin's optimized module.

use std::sync::Arc;

use prost::Message;

use super::unsupported::Target;
use crate::error::Result;
use crate::handlers;
use crate::pjrt::ElementType;
use crate::proto::hlo::{Computation, Instruction, Module, ModuleWithConfig};
use crate::proto::xla_data::{ShapeProto, ShardingProto};
use crate::runtime::Shape;

/// The shapes are those on each device.
pub struct Signature {
    pub parameters: Vec<Arc<Shape>>,
    pub results: Vec<Arc<Shape>>,
    /// The results whose size the program sets. `results` has their bounds.
    pub dynamic_results: Vec<usize>,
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
        target.check(&module)?;
        let layout = config.entry_computation_layout;
        let Some(program) = layout.as_ref().or(module.host_program_shape.as_ref()) else {
            bail!(Internal, "the optimized module has no signature");
        };
        let tupled = matches!(&program.parameters[..], [only] if only.is_tuple());
        let parameters = if tupled { program.parameters[0].leaves() } else { &program.parameters };
        let results = program.result.as_ref().map_or(&[][..], ShapeProto::leaves);

        if parameters.iter().any(ShapeProto::is_dynamic) {
            bail!(
                Unimplemented,
                "@main takes an array of dynamic size; pad it, and pass its size as an argument"
            );
        }
        // An older XLA overruns the result if the size is beyond its bound. This one clamps it.
        if !target.is_jaxlib && results.iter().any(ShapeProto::is_dynamic) {
            bail!(
                Unimplemented,
                "@main returns an array of dynamic size, which needs the installed CPU plugin; \
                 pad it to a fixed size"
            );
        }

        let mut aliased = vec![false; parameters.len()];
        for alias in &module.input_output_alias.entries {
            let index = alias.parameter_shape_index.first().unwrap_or(&alias.parameter_number);
            if let Some(flag) = aliased.get_mut(*index as usize) {
                *flag = true;
            }
        }

        let calls =
            || module.instructions().filter(|instruction| instruction.opcode == "custom-call");
        let loops = module.instructions().filter(|instruction| instruction.opcode == "while");
        let rounds =
            loops.map(trip_count).try_fold(1u64, |rounds, count| rounds.checked_mul(count?.max(1)));
        let holds_address = calls().find(holds_address).map(|call| call.custom_call_target.clone());
        let shapes =
            |protos: &[ShapeProto]| protos.iter().map(array_shape).collect::<Result<Vec<_>>>();
        Ok(Self {
            parameters: shapes(parameters)?,
            results: shapes(results)?,
            dynamic_results: (0..results.len())
                .filter(|&index| results[index].is_dynamic())
                .collect(),
            parameter_shardings: module.spmd_parameters_shardings.clone(),
            result_shardings: Vec::from_iter(module.spmd_output_sharding.clone()),
            aliased,
            is_row_major: parameters.iter().chain(results).all(ShapeProto::is_row_major),
            loop_rounds: rounds,
            has_custom_call: calls().next().is_some(),
            acts_unseen: calls().any(acts_unseen),
            depth: depth(&module),
            may_hold_address: holds_address.is_some()
                || calls().any(|call| {
                    call.backend_config.contains(&b'=')
                        && handlers::is_from_host(&call.custom_call_target)
                }),
            holds_address,
        })
    }
}

/// How deeply its computations call each other.
fn depth(module: &Module) -> usize {
    let mut depths = std::collections::HashMap::new();
    for Computation { instructions, id, .. } in &module.computations {
        let called = instructions.iter().flat_map(|caller| &caller.called_computation_ids);
        let deepest = called.filter_map(|id| depths.get(id)).max().map_or(0, |depth| depth + 1);
        depths.insert(*id, deepest);
    }
    depths.into_values().max().unwrap_or(0)
}

/// Whether a custom call can have an effect without passing through our registry. XLA keeps
/// names that start with two underscores for its own kernels.
fn acts_unseen(call: &Instruction) -> bool {
    let target = &call.custom_call_target;
    !handlers::is_counted(target) && (call.custom_call_has_side_effect || !target.starts_with("__"))
}

fn trip_count(repeat: &Instruction) -> Option<u64> {
    let config = str::from_utf8(&repeat.backend_config).ok()?;
    config.split_once(r#""known_trip_count":{"n":""#)?.1.split('"').next()?.parse().ok()
}

fn holds_address(call: &&Instruction) -> bool {
    call.custom_call_target.starts_with("enzymexla_compile_")
        || String::from_utf8_lossy(&call.backend_config).contains("callback_ptr")
}

fn array_shape(proto: &ShapeProto) -> Result<Arc<Shape>> {
    if proto.is_tuple() {
        bail!(Unimplemented, "@main takes or returns a nested tuple; pass its arrays one by one");
    }
    Shape::new(ElementType::from_xla(proto.element_type.into())?, &proto.dimensions).map(Arc::new)
}
