//! The `reactant-extra` command.

#[macro_use]
extern crate ReactantExtra;

mod cache;
mod doctor;
mod inspect;
mod install;
mod julia;
mod npy;
mod program;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// Installs, checks and runs XLA programs with libReactantExtra.
#[derive(Parser)]
#[command(name = "reactant-extra", version)]
enum Command {
    Install(install::Install),
    Julia(julia::Julia),
    Doctor(doctor::Doctor),
    Run(run::Run),
    Inspect(inspect::Inspect),
    Compile(program::Compile),
    Cache(cache::Cache),
}

fn main() -> ExitCode {
    ReactantExtra::worker::serve_if_asked(ReactantExtra::ROLES);
    ReactantExtra::host::os::end_quietly_on_closed_pipe();
    ReactantExtra::host::os::limits::survive_large_files();
    let result = match Command::parse() {
        Command::Install(command) => command.run(),
        Command::Julia(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Compile(command) => command.run(),
        Command::Cache(command) => command.run(),
    };
    result
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
