//! Refuses programs that XLA compiles, and that would then crash, hang or give wrong results.

use crate::error::Result;
use crate::pjrt::ElementType;
use crate::proto::hlo::{Instruction, Module};

const COLLECTIVES: [&str; 7] = [
    "all-gather",
    "all-reduce",
    "all-to-all",
    "collective-broadcast",
    "collective-permute",
    "ragged-all-to-all",
    "reduce-scatter",
];

/// What a program was compiled for.
pub struct Target {
    pub is_cpu: bool,
    pub is_jaxlib: bool,
    pub replicas: usize,
    pub partitions: usize,
}

impl Target {
    pub fn check(&self, module: &Module) -> Result<()> {
        for instruction in module.instructions() {
            let opcode = &*instruction.opcode;
            if matches!(opcode, "infeed" | "outfeed") {
                bail!(
                    Unimplemented,
                    "its {opcode} would wait for ever, since PJRT's C API has no way to serve one. \
                     Pass the data as an argument or a result, or through a handler"
                );
            }
            if self.is_cpu && (opcode == "sort" || COLLECTIVES.contains(&opcode)) {
                refuse_packed(instruction)?;
                self.check_members(instruction)?;
            }
        }
        Ok(())
    }

    /// XLA's verifier takes a count of one for an unknown count, and lets any id pass.
    fn check_members(&self, collective: &Instruction) -> Result<()> {
        let opcode = &*collective.opcode;
        // These are the process groups of StableHLO's specification.
        let spans_replicas = matches!(opcode, "all-gather" | "all-reduce" | "reduce-scatter");
        let (kind, count) = if collective.use_global_device_ids {
            ("device", self.replicas * self.partitions)
        } else if collective.channel_id > 0 && !spans_replicas {
            ("partition", self.partitions)
        } else {
            ("replica", self.replicas)
        };
        let groups = collective.collective_device_list.replica_groups.iter();
        let pairs =
            collective.source_target_pairs.iter().flat_map(|pair| [pair.source, pair.target]);
        let mut members = groups.flat_map(|group| group.replica_ids.iter().copied()).chain(pairs);
        match members.find(|&id| id as usize >= count) {
            Some(id) => bail!(
                InvalidArgument,
                "its {opcode} names {kind} {id}, and it is compiled for only {count}. Set \
                 num_replicas and num_partitions in its options"
            ),
            None => Ok(()),
        }
    }
}

/// XLA's CPU runtime moves their elements as whole bytes, and so overruns a packed array. Its
/// compiler widens 4-bit types for that, and leaves narrower ones as they are.
fn refuse_packed(instruction: &Instruction) -> Result<()> {
    let arrays = instruction.shape.leaves().iter();
    let mut types =
        arrays.filter_map(|array| ElementType::from_xla(array.element_type.into()).ok());
    match types.find(|element_type| (1..8).contains(&element_type.bits())) {
        Some(element_type) => bail!(
            Unimplemented,
            "XLA cannot run its {} of {element_type} on the CPU. Convert its operands to 8 bits first",
            instruction.opcode
        ),
        None => Ok(()),
    }
}
