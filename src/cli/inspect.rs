use std::sync::Arc;

use ReactantExtra::error::Result;
use ReactantExtra::hlo::{Module, Style};
use ReactantExtra::runtime::Shape;
use indicatif::{HumanBytes, HumanCount};

use crate::program::Program;

/// Prints a program's signature, FLOPs, memory and optimized HLO.
#[derive(clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    program: Program,
    /// Leave the HLO out.
    #[arg(long)]
    summary: bool,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let executable = self.program.open()?;
        let module = Module::of(executable.clone());
        let list = |shapes: &[Arc<Shape>]| {
            Vec::from_iter(shapes.iter().map(ToString::to_string)).join(", ")
        };
        let bytes = |size: i64| HumanBytes(size as u64);
        // XLA gives -1 for work that it cannot count.
        let count = |number: f32| {
            if number < 0.0 { "unknown".into() } else { HumanCount(number as u64).to_string() }
        };

        row("Program", executable.pjrt.name());
        row(
            "Signature",
            executable.signature().map(|signature| {
                format!("({}) -> ({})", list(&signature.parameters), list(&signature.results))
            }),
        );
        let cost = module.cost();
        row("FLOPs", cost.clone().map(|cost| count(cost.flops)));
        row("Transcendentals", cost.clone().map(|cost| count(cost.transcendentals)));
        row("Bytes accessed", cost.map(|cost| count(cost.bytes_accessed)));
        row("Memory", executable.pjrt.memory_usage().map(|memory| {
            let [arguments, results, aliased, scratch] =
                [memory.arguments, memory.results, memory.aliased, memory.scratch].map(bytes);
            format!("{arguments} arguments, {results} results ({aliased} in place), {scratch} scratch")
        }));
        if !self.summary {
            println!("\n{}", module.text(Style::Full)?.trim_end());
        }
        Ok(())
    }
}

/// A plugin that lacks one figure may still have the others.
fn row(label: &str, value: Result<String>) {
    println!("{label:17}{}", value.unwrap_or_else(|error| format!("unknown: {error}")));
}
