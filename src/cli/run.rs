use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use ReactantExtra::error::{Context, Result};
use ReactantExtra::profile::Session;
use ReactantExtra::runtime::{Buffer, Client, Executable, Launch};

use crate::npy;
use crate::program::Program;

/// Runs a program, and prints or saves its results.
#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    program: Program,
    /// Save the results in this folder, as result0.npy, result1.npy and so on.
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// After a run to warm up, time this many more, and report on stderr.
    #[arg(long, value_name = "RUNS", num_args = 0..=1, require_equals = true, default_missing_value = "10")]
    time: Option<NonZeroUsize>,
    /// Write a profile, for xprof and Perfetto, under this folder.
    #[arg(long, value_name = "FOLDER")]
    trace: Option<PathBuf>,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let client = self.program.backend.client()?;
        let Some(folder) = &self.trace else { return self.run_on(client) };
        let session = Session::start(2, 1, Vec::new())?;
        self.run_on(client)?;
        let files = session.save(folder)?;
        eprintln!("For xprof: {}\nFor Perfetto: {}", files.xspace.display(), files.trace.display());
        Ok(())
    }

    fn run_on(&self, client: Arc<Client>) -> Result<()> {
        let inputs = self.program.inputs()?;
        let start = Instant::now();
        let executable = self.program.open_on(client, &inputs)?;
        let opening = start.elapsed();
        executable.refuse_addresses()?;
        let arguments = Self::upload(&executable, inputs)?;
        // Arguments that are used again cannot be donated.
        let donatable = vec![self.time.is_none().into(); arguments.len()];
        let execute = || -> Result<Launch> {
            let launch = executable.execute(None, &arguments, &donatable)?;
            launch.futures[0].wait().map(|()| launch)
        };
        self.give_results(execute()?)?;

        let Some(runs) = self.time else { return Ok(()) };
        let time = |step: usize| {
            // xprof takes a span with these for a step.
            let _span = span!("run", step_num = step, _r = 1);
            let start = Instant::now();
            execute().map(|_| start.elapsed())
        };
        let mut times = (1..=runs.get()).map(time).collect::<Result<Vec<_>>>()?;
        times.sort();
        let [least, median, most] = [0, times.len() / 2, times.len() - 1].map(|index| times[index]);
        eprintln!("Compiled or loaded in {opening:.2?}");
        eprintln!("{runs} runs: median {median:.2?}, least {least:.2?}, most {most:.2?}");
        Ok(())
    }

    fn upload(executable: &Executable, inputs: Vec<npy::File>) -> Result<Vec<Arc<Buffer>>> {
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
            .check_counts(1, inputs.len(), executable.num_results)
            .context(|| format!("@main({})", wanted()))?;

        let mut arguments = Vec::new();
        for (index, input) in inputs.into_iter().enumerate() {
            let (path, expected) = (input.path, parameters.get(index));
            let argument = input.upload(device, expected.map(|shape| shape.element_type()))?;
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
        Ok(arguments)
    }

    fn give_results(&self, launch: Launch) -> Result<()> {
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
