//! A compiled program.

use std::sync::Arc;

use super::compile::loaded::Loaded;
use super::compile::unsupported::Target;
use super::execute::long_loops::{self, Gate};
use super::{Client, Device, Options, Signature, Source};
use crate::error::{Code, Context, Result};
use crate::host::os::thread_variable::ThreadVariable;

/// XLA recurses over nested loops. A host's thread may have a small stack, so it takes only so many.
const SHALLOW: usize = 8;

pub struct Executable {
    pub(crate) loaded: Loaded,
    /// The devices of this process that it runs on. A portable executable has none.
    pub devices: Vec<Device>,
    pub num_replicas: usize,
    pub num_partitions: usize,
    pub num_results: usize,
    /// Unknown if the plugin does not show its optimized programs.
    pub(crate) signature: Option<Signature>,
    pub(crate) gate: Option<Gate>,
    pub(crate) inline_switch: Option<ThreadVariable>,
    pub source: Arc<Source>,
    pub options: Options,
}

impl Executable {
    pub(crate) fn new(mut loaded: Loaded, source: Arc<Source>, options: Options) -> Result<Self> {
        let (num_replicas, num_partitions, num_results) = loaded.counts()?;
        let target = Target {
            is_cpu: loaded.client.is_cpu,
            replicas: num_replicas,
            partitions: num_partitions,
        };
        let signature = match loaded.optimized_program() {
            Err(error) if error.code == Code::Unimplemented => None,
            module => {
                let module = module.context(|| "cannot read the program's signature")?;
                Some(Signature::decode(&module, &target)?)
            }
        };
        let depth = signature.as_ref().map_or(0, |signature| signature.depth);
        loaded.is_deep = depth > SHALLOW;
        if depth > Source::MAX_NESTING {
            let limit = Source::MAX_NESTING;
            bail!(
                InvalidArgument,
                "its loops and calls nest {depth} deep, and the limit is {limit}"
            );
        }
        let devices = loaded.devices()?;
        let needs_gate = loaded.client.is_cpu
            && devices.len() <= 1
            && signature.as_ref().is_some_and(|signature| {
                loaded.is_deep
                    || signature.loop_rounds.is_none_or(|rounds| rounds > long_loops::FEW_ROUNDS)
            });
        // A plugin that takes no handlers can have no gate, and still runs the program.
        let gate = needs_gate.then(|| Gate::new(&loaded.client).ok()).flatten();
        let mut executable = Self {
            loaded,
            devices,
            num_replicas,
            num_partitions,
            num_results,
            signature,
            gate,
            inline_switch: None,
            source,
            options,
        };
        executable.inline_switch = executable.find_inline_switch();
        Ok(executable)
    }

    #[inline]
    pub fn client(&self) -> &Arc<Client> {
        &self.loaded.client
    }

    pub fn signature(&self) -> Result<&Signature> {
        let unknown = || {
            error!(Unimplemented, "{} does not tell a program's signature", self.client().plugin)
        };
        self.signature.as_ref().ok_or_else(unknown)
    }

    /// For a program that goes to, or comes from, another process.
    pub fn refuse_addresses(&self) -> Result<()> {
        match self.signature.as_ref().and_then(|signature| signature.holds_address.as_ref()) {
            Some(target) => bail!(
                FailedPrecondition,
                "the program's call of {target} holds an address, which is valid only in the process that made it"
            ),
            None => Ok(()),
        }
    }

    /// An `HloModuleProtoWithConfig`.
    pub fn optimized_program(&self) -> Result<Vec<u8>> {
        self.loaded.optimized_program()
    }
}
