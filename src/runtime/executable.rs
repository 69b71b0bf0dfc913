//! A compiled program.

use std::sync::Arc;

use super::compile::unsupported::Target;
use super::execute::thread::Thread;
use super::{Client, Device, Options, PjrtExecutable, Signature, Source, compile};
use crate::compiler::export::{self, Exported};
use crate::compiler::mlir::MlirModule;
use crate::error::{Code, Context, Result};
use crate::host;

/// XLA recurses over nested loops. A host's thread may have a small stack, so it takes only so many.
const SHALLOW: usize = 8;

pub struct Executable {
    pub pjrt: PjrtExecutable,
    /// The devices of this process that it runs on. A portable executable has none.
    pub devices: Vec<Device>,
    pub num_replicas: usize,
    pub num_partitions: usize,
    pub num_results: usize,
    /// Unknown if the plugin does not show its optimized programs.
    pub(super) signature: Option<Signature>,
    pub(super) thread: Thread,
    pub(crate) source: Arc<Source>,
    pub(crate) options: Options,
}

impl Executable {
    pub fn compile(client: &Arc<Client>, source: Source, options: Options) -> Result<Arc<Self>> {
        host::callback::refuse("compile")?;
        let _span = crate::span!("compile", bytes = source.code().len());
        let client = client.clone();
        host::offload(move || compile::on_this_thread(&client, source.into(), options))
            .context(|| "cannot compile the program")
            .map(Arc::new)
    }

    /// Compiles a module that the host built with MLIR's C API.
    pub fn compile_module(
        client: &Arc<Client>,
        module: MlirModule,
        options: Options,
    ) -> Result<Arc<Self>> {
        let Exported { text, uses_shardy } = export::for_plugin(module)?;
        let options = if uses_shardy { options.with_shardy() } else { options };
        Self::compile(client, Source::new(text.as_bytes())?, options)
    }

    pub(super) fn new(
        mut pjrt: PjrtExecutable,
        source: Arc<Source>,
        options: Options,
    ) -> Result<Self> {
        let (num_replicas, num_partitions, num_results) = pjrt.counts()?;
        let target = Target {
            is_cpu: pjrt.client.is_cpu,
            is_jaxlib: pjrt.client.plugin.jaxlib.is_some(),
            replicas: num_replicas,
            partitions: num_partitions,
        };
        let signature = match pjrt.optimized_program() {
            Err(error) if error.code == Code::Unimplemented => None,
            module => {
                let module = module.context(|| "cannot read the program's signature")?;
                Some(Signature::decode(&module, &target)?)
            }
        };
        let depth = signature.as_ref().map_or(0, |signature| signature.depth);
        pjrt.is_deep = depth > SHALLOW;
        if depth > Source::MAX_NESTING {
            let limit = Source::MAX_NESTING;
            bail!(
                InvalidArgument,
                "its loops and calls nest {depth} deep, and the limit is {limit}"
            );
        }
        let devices = pjrt.devices()?;
        let choose = |signature| Thread::choose(&pjrt, signature, devices.len());
        let thread = signature.as_ref().map_or(Thread::Any, choose);
        Ok(Self {
            pjrt,
            devices,
            num_replicas,
            num_partitions,
            num_results,
            signature,
            thread,
            source,
            options,
        })
    }

    #[inline]
    pub fn client(&self) -> &Arc<Client> {
        &self.pjrt.client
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
}
