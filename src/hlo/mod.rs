//! Programs in XLA's own form. The structure comes from XLA's protos, and all text from XLA.

mod graph;
mod listing;
mod toolkit;

use std::sync::Arc;

use once_cell::sync::OnceCell;
use prost::Message;

use crate::compiler::export;
use crate::compiler::mlir::MlirModule;
use crate::error::{Context, Result};
use crate::host;
use crate::proto::hlo::{Computation, HloProto, Instruction};
use crate::runtime::{Cost, Executable};
pub use graph::{FUSION_KINDS, Graph, opcode_name};
use listing::Listing;
pub(crate) use toolkit::ROLE;

/// XLA's sets of print options, as Reactant.jl numbers them.
#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
#[repr(i32)]
pub enum Style {
    Full = 0,
    Short = 1,
    Canonical = 2,
    Fingerprint = 3,
    ModuleFingerprint = 4,
}

enum Origin {
    Optimized(Arc<Executable>),
    /// An `HloModuleProtoWithConfig`.
    Proto(Vec<u8>),
}

/// Everything is read when it is first needed: Reactant.jl asks for a module after every compile.
pub struct Module {
    origin: Origin,
    graph: OnceCell<Graph>,
    listings: [OnceCell<Listing>; 5],
}

impl Module {
    fn new(origin: Origin) -> Arc<Self> {
        Arc::new(Self { origin, graph: OnceCell::new(), listings: Default::default() })
    }

    pub fn of(executable: Arc<Executable>) -> Arc<Self> {
        Self::new(Origin::Optimized(executable))
    }

    /// A host's StableHLO as it enters XLA's optimizations.
    pub fn convert(module: MlirModule) -> Result<Arc<Self>> {
        let text = export::for_plugin(module)?.text;
        let proto = off_thread(move || toolkit::convert(&text));
        Ok(Self::new(Origin::Proto(proto.context(|| "cannot convert the module to HLO")?)))
    }

    pub fn parse(text: String) -> Result<Arc<Self>> {
        let proto = off_thread(move || toolkit::parse(&text)).context(|| "cannot parse the HLO")?;
        Ok(Self::new(Origin::Proto(proto)))
    }

    /// Its `HloModuleProtoWithConfig`.
    fn proto(&self) -> Result<Vec<u8>> {
        match &self.origin {
            Origin::Optimized(executable) => executable.pjrt.optimized_program(),
            Origin::Proto(proto) => Ok(proto.clone()),
        }
    }

    pub fn graph(&self) -> Result<&Graph> {
        let decode = || Graph::decode(&HloProto::decode(&*self.proto()?)?.module);
        kept(&self.graph, || host::blocking(decode))
    }

    pub fn text(self: &Arc<Self>, style: Style) -> Result<&str> {
        Ok(self.listing(style)?.whole())
    }

    /// The text of a computation, or of one of its instructions.
    pub fn text_of(
        self: &Arc<Self>,
        computation: &Computation,
        instruction: Option<&Instruction>,
        style: Style,
    ) -> Result<&str> {
        if !matches!(style, Style::Full | Style::Short) {
            bail!(
                Unimplemented,
                "XLA gives canonical and fingerprint text only for a whole module; print that"
            );
        }
        let name = instruction.map(|instruction| &*instruction.name);
        self.listing(style)?.find(&computation.name, name).ok_or_else(|| {
            error!(NotFound, "XLA's text does not show {}", name.unwrap_or(&computation.name))
        })
    }

    fn listing(self: &Arc<Self>, style: Style) -> Result<&Listing> {
        let this = self.clone();
        let print = move || toolkit::print(&this.proto()?, style);
        kept(&self.listings[style as usize], || off_thread(print).map(Listing::new))
            .context(|| "cannot print the HLO")
    }

    /// By its own plugin if it was compiled, and else by XLA's rules for the CPU.
    pub fn cost(self: &Arc<Self>) -> Result<Cost> {
        let this = self.clone();
        off_thread(move || match &this.origin {
            Origin::Optimized(executable) => executable.pjrt.cost(),
            _ => toolkit::cost(&this.proto()?),
        })
        .context(|| "cannot analyse the program's cost")
    }
}

/// Not `get_or_try_init`: Julia could not collect garbage while a thread waited there.
fn kept<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|value| cell.get_or_init(|| value)), Ok)
}

fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    host::callback::refuse("inspect a program")?;
    host::offload(work)
}
