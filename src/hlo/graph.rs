//! The computations and instructions of an `HloModuleProto`.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use prost::Message;

use crate::error::Result;
use crate::proto::hlo::{Computation, Instruction, Module};

pub const FUSION_KINDS: [&str; 4] = ["kLoop", "kInput", "kOutput", "kCustom"];

/// XLA's opcodes, in the order of its enum. One that only a newer plugin has is added when it is met.
static OPCODES: LazyLock<Mutex<Vec<String>>> = LazyLock::new(|| {
    const KNOWN: &str = "\
        abs acos acosh add add-dependency after-all all-gather all-gather-done all-gather-start \
        all-reduce all-reduce-done all-reduce-start all-to-all and asin asinh async-done \
        async-start async-update atan2 atanh batch-norm-grad batch-norm-inference \
        batch-norm-training bitcast bitcast-convert broadcast call cbrt ceil cholesky clamp \
        count-leading-zeros collective-broadcast collective-permute collective-permute-done \
        collective-permute-start compare complex concatenate conditional constant convert \
        convolution copy copy-done copy-start cosine cosh custom-call divide domain dot \
        dynamic-reshape dynamic-slice dynamic-update-slice erf exponential exponential-minus-one \
        fft floor fusion gather get-dimension-size get-tuple-element imag infeed iota is-finite \
        log log-plus-one logistic map maximum minimum mulhi multiply negate not opt-barrier or \
        outfeed pad parameter partition-id popcnt power ragged-all-to-all ragged-dot real recv \
        recv-done reduce reduce-precision reduce-scatter reduce-window remainder replica-id \
        reshape reverse rng rng-bit-generator rng-get-and-update-state round-nearest-afz \
        round-nearest-even rsqrt scaled-dot scan scatter select select-and-scatter send send-done \
        set-dimension-size shift-left shift-right-arithmetic shift-right-logical sign sine sinh \
        slice sort sqrt stochastic-convert subtract tan tanh topk transpose triangular-solve \
        tuple while xor";
    Mutex::new(KNOWN.split(' ').map(String::from).collect())
});

pub fn opcode_name(code: u8) -> Result<String> {
    let name = OPCODES.lock().get(usize::from(code)).cloned();
    name.ok_or_else(|| error!(InvalidArgument, "{code} is not an HLO opcode"))
}

pub struct Graph {
    computations: HashMap<i64, Computation>,
    pub entry: i64,
}

impl Graph {
    pub(super) fn decode(proto: &[u8]) -> Result<Self> {
        let Module { computations, entry_computation_id: entry, .. } = Module::decode(proto)?;
        let by_id = computations.into_iter().map(|computation| (computation.id, computation));
        Ok(Self { computations: by_id.collect(), entry })
    }

    pub fn computation(&self, id: i64) -> Result<&Computation> {
        self.computations
            .get(&id)
            .ok_or_else(|| error!(Internal, "the module lacks computation {id}"))
    }
}

impl Instruction {
    pub fn opcode(&self) -> Result<u8> {
        let mut names = OPCODES.lock();
        let index = names.iter().position(|name| *name == self.opcode).unwrap_or_else(|| {
            names.push(self.opcode.clone());
            names.len() - 1
        });
        index.try_into().map_err(|_| error!(OutOfRange, "no code is left for {}", self.opcode))
    }

    /// The computation that a reduction, a sort, a call or the like applies.
    pub fn to_apply(&self) -> Result<i64> {
        match (&*self.opcode, &self.called_computation_ids[..]) {
            ("fusion" | "conditional" | "async-start" | "async-update" | "async-done", _) => None,
            (_, &[only]) => Some(only),
            _ => None,
        }
        .ok_or_else(|| error!(InvalidArgument, "{} applies no computation", self.name))
    }

    /// A fusion's computation.
    pub fn fused(&self) -> Result<i64> {
        match (&*self.opcode, &self.called_computation_ids[..]) {
            ("fusion", &[only]) => Ok(only),
            _ => bail!(InvalidArgument, "{} is not a fusion", self.name),
        }
    }

    /// An index into [`FUSION_KINDS`].
    pub fn fusion_kind(&self) -> Result<u8> {
        self.fused()?;
        let index = FUSION_KINDS.iter().position(|kind| *kind == self.fusion_kind);
        let unknown = || error!(Unimplemented, "the fusion kind {} is unknown", self.fusion_kind);
        index.map(|index| index as u8).ok_or_else(unknown)
    }
}
