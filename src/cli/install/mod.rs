mod wheels;

use std::path::PathBuf;

use ReactantExtra::compiler::enzyme::python;
use ReactantExtra::error::Result;
use ReactantExtra::plugin::{self, CPU_PLUGIN, CUDA_PLUGIN, KnownPlugin};
use wheels::install;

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
    /// Enzyme's passes, which Reactant.jl needs, and the CPU plugin
    Compiler,
    /// xprof's analysis of profiles, which Reactant's @profile needs
    Xprof,
}

impl Install {
    pub fn run(self) -> Result<()> {
        let folder = match self.component {
            Name::Cpu => install(&plugin::CPU, &self.wheel)?,
            Name::Cuda => {
                // XLA's default options are learnt from the CPU plugin.
                unless_found(&CPU_PLUGIN, &self.wheel)?;
                install(CUDA_PLUGIN.component, &self.wheel)?
            }
            Name::Xprof => install(&plugin::XPROF, &self.wheel)?,
            Name::Compiler => compiler(&self.wheel)?,
        };
        println!("Installed in {}", folder.display());
        Ok(())
    }
}

pub fn unless_found(plugin: &KnownPlugin, wheels: &[PathBuf]) -> Result<()> {
    plugin.find().or_else(|_| install(plugin.component, wheels)).map(drop)
}

/// Installs the provider and the pass worker, and returns the worker's folder.
pub fn compiler(wheels: &[PathBuf]) -> Result<PathBuf> {
    let python = python::find()?;
    // A CPU plugin that the user names has no MLIR.
    plugin::jaxlib::find().or_else(|_| install(&plugin::CPU, wheels))?;
    let folder = install(&plugin::COMPILER, wheels)?;
    python::choose(&python).map(|()| folder)
}
