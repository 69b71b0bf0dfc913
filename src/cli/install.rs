use std::path::PathBuf;

use ReactantExtra::error::Result;
use ReactantExtra::plugin;

/// Fetches a pinned component into your data folder.
#[derive(clap::Args)]
pub struct Install {
    component: Name,
    /// Use this wheel and do not download. Repeat it for a component of several wheels.
    #[arg(long, value_name = "FILE")]
    wheel: Vec<PathBuf>,
}

#[derive(Clone, clap::ValueEnum)]
enum Name {
    /// XLA's CPU plugin
    Cpu,
    /// XLA's CUDA plugin with NVIDIA's libraries, and the CPU plugin
    Cuda,
    /// MLIR and Enzyme, which Reactant.jl needs
    Compiler,
    /// xprof's analysis of profiles, which Reactant's @profile needs
    Xprof,
    /// XLA's parser for HLO text, and its canonical printer
    Hlo,
}

impl Install {
    pub fn run(self) -> Result<()> {
        let folder = match self.component {
            Name::Cpu => plugin::install(&plugin::CPU, &self.wheel)?,
            Name::Cuda => plugin::install_cuda(&self.wheel)?,
            Name::Xprof => plugin::install(&plugin::XPROF, &self.wheel)?,
            Name::Hlo => plugin::install(&plugin::HLO_TOOLKIT, &self.wheel)?,
            Name::Compiler => ReactantExtra::compiler::install(&self.wheel)?,
        };
        println!("Installed in {}", folder.display());
        Ok(())
    }
}
