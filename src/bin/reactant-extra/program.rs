use std::path::PathBuf;
use std::sync::Arc;

use ReactantExtra::error::{Context, Result};
use ReactantExtra::plugin::Plugin;
use ReactantExtra::runtime::{Client, Executable, Options, Source};

#[derive(clap::Args)]
pub struct Backend {
    /// Use this PJRT plugin, and not the CPU plugin.
    #[arg(long, value_name = "LIBRARY")]
    plugin: Option<PathBuf>,
}

impl Backend {
    pub fn client(&self) -> Result<Arc<Client>> {
        match &self.plugin {
            Some(path) => Client::new(Plugin::load(path)?, &[]),
            None => Client::cpu(true),
        }
    }
}

#[derive(clap::Args)]
pub struct Program {
    /// StableHLO as text or bytecode, or a saved executable.
    program: PathBuf,
    #[command(flatten)]
    backend: Backend,
}

impl Program {
    pub fn open(&self) -> Result<Arc<Executable>> {
        let name = || self.program.display();
        let bytes = std::fs::read(&self.program).context(|| format!("cannot read {}", name()))?;
        let client = self.backend.client()?;
        if Executable::is_saved(&bytes) {
            return Executable::from_saved(&client, &bytes).context(name);
        }
        Source::new(&bytes)
            .and_then(|source| Executable::compile(&client, source, Options::default()))
            .context(name)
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
        self.program.open()?.save(&self.output)
    }
}
