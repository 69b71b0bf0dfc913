use std::path::PathBuf;

use ReactantExtra::bail;
use ReactantExtra::error::{Context, Result};
use ReactantExtra::runtime::npy;

use crate::program::Program;

/// Runs a program, and prints or saves its results.
#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    program: Program,
    /// An .npy file for each parameter.
    inputs: Vec<PathBuf>,
    /// Save the results in this folder, as result0.npy, result1.npy and so on.
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let executable = self.program.open()?;
        executable.refuse_addresses()?;
        let [device] = &executable.devices[..] else {
            bail!(
                Unimplemented,
                "the command runs programs for one device, and this is for {}",
                executable.devices.len()
            );
        };
        let parameters = executable.signature().map_or(&[][..], |signature| &signature.parameters);
        let wanted = || parameters.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        executable
            .check_counts(1, self.inputs.len(), executable.num_results)
            .context(|| format!("@main({})", wanted()))?;

        let mut arguments = Vec::new();
        for (index, path) in self.inputs.iter().enumerate() {
            let expected = parameters.get(index);
            let argument = npy::read(path, device, expected.map(|shape| shape.element_type()))?;
            if let Some(expected) = expected.filter(|&expected| *expected != argument.shape) {
                bail!(
                    InvalidArgument,
                    "argument {index} should be {expected}, and {} is {}",
                    path.display(),
                    argument.shape
                );
            }
            arguments.push(argument);
        }
        let launch = executable.execute(None, &arguments, &vec![1; arguments.len()])?;
        launch.futures[0].wait()?;

        for (index, result) in launch.results.iter().enumerate() {
            let Some(folder) = &self.output else {
                print!("{}", result.to_text()?);
                continue;
            };
            std::fs::create_dir_all(folder)
                .context(|| format!("cannot make {}", folder.display()))?;
            let path = folder.join(format!("result{index}.npy"));
            npy::write(&path, result)?;
            println!("{}: {}", path.display(), result.shape);
        }
        Ok(())
    }
}
