//! One of the provider's own pass managers.

use super::mlir::*;
use super::pipeline::{self, Pass};
use crate::error::Result;
use crate::plugin::jaxlib::{self, UNLISTED_PASSES};

pub struct ProviderPasses {
    api: &'static Provider,
    manager: MlirPassManager,
}

impl ProviderPasses {
    fn new(context: MlirContext) -> Result<Self> {
        Ok(Self { api: provider()?, manager: context.pass_manager() })
    }

    /// The manager for what is nested under these operations. It lives as long as this one.
    fn under(&self, nest: &[String]) -> MlirOpPassManager {
        // SAFETY: the manager is live, and owns those nested in it.
        unsafe {
            let root = (self.api.mlirPassManagerGetAsOpPassManager)(self.manager);
            nest.iter().fold(root, |outer, name| {
                let name = StringRef::from(&**name).for_call();
                (self.api.mlirOpPassManagerGetNestedUnder)(outer, name)
            })
        }
    }

    pub fn parse(context: MlirContext, pipeline: &str) -> Result<Self> {
        let native = Self::new(context)?;
        let (root, pipeline) = (native.under(&[]), StringRef::from(pipeline).for_call());
        let mut added = false;
        // SAFETY: the manager is live, and the callback comes with its own data.
        let complaint = collect_text(|callback, data| unsafe {
            added = (native.api.mlirOpPassManagerAddPipeline)(root, pipeline, callback, data)
                .succeeded();
        });
        if !added {
            bail!(InvalidArgument, "{complaint}");
        }
        Ok(native)
    }

    pub fn named(context: MlirContext, pass: &Pass) -> Result<Self> {
        if !UNLISTED_PASSES.contains(&&*pass.name) {
            return Self::parse(context, &pass.to_string());
        }
        if !pass.options.trim_matches(['{', ' ', '}']).is_empty() {
            bail!(Unimplemented, "{} takes no options here, and has {}", pass.name, pass.options);
        }
        let native = Self::new(context)?;
        let manager = native.under(&pass.nest).address() as *mut _;
        // SAFETY: the manager is live, and the provider's.
        unsafe { jaxlib::get()?.add_unlisted_pass(manager, &pass.name) }?;
        Ok(native)
    }

    pub fn owning(context: MlirContext, nest: &[String], pass: MlirPass) -> Result<Self> {
        let native = Self::new(context)?;
        // SAFETY: the manager is live, and the host gave up the pass.
        unsafe { (native.api.mlirOpPassManagerAddOwnedPass)(native.under(nest), pass) };
        Ok(native)
    }

    /// The single passes that it holds, each with all of its options.
    pub fn passes(&self) -> Result<Vec<Pass>> {
        // SAFETY: the manager is live, and the callback comes with its own data.
        let text = collect_text(|callback, data| unsafe {
            (self.api.mlirPrintPassPipeline)(self.under(&[]), callback, data)
        });
        // The outermost name is the manager's own.
        let inner = |mut pass: Pass| Pass { nest: pass.nest.split_off(1), ..pass };
        Ok(pipeline::parse(&text)?.into_iter().map(inner).collect())
    }

    pub fn run(&self, module: MlirOperation, name: &str) -> Result<()> {
        // SAFETY: the manager and the module are live.
        if !unsafe { (self.api.mlirPassManagerRunOnOp)(self.manager, module) }.succeeded() {
            bail!(InvalidArgument, "{name} failed");
        }
        Ok(())
    }
}

impl Drop for ProviderPasses {
    fn drop(&mut self) {
        // SAFETY: this is the manager's one owner.
        unsafe { (self.api.mlirPassManagerDestroy)(self.manager) }
    }
}
