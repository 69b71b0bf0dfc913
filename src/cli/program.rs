use std::path::PathBuf;
use std::sync::Arc;

use ReactantExtra::error::{Context, Result};
use ReactantExtra::plugin::Plugin;
use ReactantExtra::runtime::{Client, Executable, GpuOptions, Options, Source, saved};

use crate::npy;

#[derive(clap::Args)]
pub struct Backend {
    /// Where programs run.
    #[arg(long, default_value = "cpu")]
    platform: Platform,
    /// Use this PJRT plugin, and not the platform's.
    #[arg(long, value_name = "LIBRARY", conflicts_with = "platform")]
    plugin: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Platform {
    Cpu,
    Cuda,
}

impl Backend {
    pub fn client(&self) -> Result<Arc<Client>> {
        match (&self.plugin, self.platform) {
            (Some(path), _) => Client::new(Plugin::load(path)?, &[]),
            (None, Platform::Cpu) => Client::cpu(true),
            (None, Platform::Cuda) => Client::gpu(GpuOptions::default()),
        }
    }
}

#[derive(clap::Args)]
pub struct Program {
    /// StableHLO as text or bytecode, a serialized JAX export, or a saved executable.
    program: PathBuf,
    /// An .npy file for each parameter. Any symbolic sizes are taken from them.
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub backend: Backend,
}

impl Program {
    pub fn open(&self) -> Result<Arc<Executable>> {
        self.open_on(self.backend.client()?, &self.inputs()?)
    }

    pub fn inputs(&self) -> Result<Vec<npy::File<'_>>> {
        self.inputs.iter().map(|path| npy::File::read(path)).collect()
    }

    pub fn open_on(&self, client: Arc<Client>, inputs: &[npy::File]) -> Result<Arc<Executable>> {
        let name = || self.program.display();
        let bytes = std::fs::read(&self.program).context(|| format!("cannot read {}", name()))?;
        if saved::is_saved(&bytes) {
            return saved::from_bytes(&client, &bytes).context(name);
        }
        let source = Source::new(&bytes).context(name)?;
        let shapes = inputs.iter().map(|input| input.dims.clone()).collect();
        Executable::compile(&client, source.with_shapes(shapes), Options::default()).context(name)
    }
}

/// Compiles a program and saves the executable.
#[derive(clap::Args)]
pub struct Compile {
    #[command(flatten)]
    program: Program,
    /// The file to write.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Compile {
    pub fn run(self) -> Result<()> {
        saved::save(&self.program.open()?, &self.output)
    }
}
