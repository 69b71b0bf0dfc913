mod project;

use std::path::PathBuf;

use ReactantExtra::error::Result;
use ReactantExtra::plugin;

use crate::install;
use crate::program::Platform;

/// Switches a Julia project's Reactant.jl to this library, or back.
#[derive(clap::Args)]
pub struct Julia {
    #[command(subcommand)]
    action: Action,
    /// The project's folder.
    #[arg(long, global = true, value_name = "FOLDER", default_value = ".")]
    project: PathBuf,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Installs what is needed, and points the project at this library.
    Enable {
        /// Use this libReactantExtra, and not the one that came with this command.
        #[arg(long, value_name = "FILE")]
        library: Option<PathBuf>,
        /// With cuda, Reactant.jl uses NVIDIA's GPUs as well as the CPU.
        #[arg(long, default_value = "cpu")]
        platform: Platform,
    },
    /// Puts the project's preferences back as they were.
    Disable,
    /// Runs the acceptance checks in the project.
    Check {
        /// The Julia to run them with.
        #[arg(long, value_name = "PROGRAM", default_value = "julia")]
        julia: PathBuf,
    },
}

impl Julia {
    pub fn run(self) -> Result<()> {
        let project = project::Project::open(&self.project)?;
        match self.action {
            Action::Enable { library, platform } => {
                project.check_versions()?;
                let library = project::library(library)?;
                install::compiler(&[])?;
                let cuda = platform == Platform::Cuda;
                if cuda {
                    install::unless_found(&plugin::CUDA_PLUGIN, &[])?;
                }
                project.enable(&library, cuda, plugin::ptxas().filter(|_| cuda).as_deref())?;
                println!("Reactant.jl now uses {}. Restart Julia.", library.display());
            }
            Action::Disable => match project.disable()? {
                true => println!("The project's preferences are as they were. Restart Julia."),
                false => println!("The project was not switched, so nothing changed."),
            },
            Action::Check { julia } => {
                project.check_versions()?;
                if !project.check(&julia)? {
                    bail!(FailedPrecondition, "the checks did not pass");
                }
            }
        }
        Ok(())
    }
}
