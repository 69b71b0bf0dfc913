//! Chooses the thread that a program runs on, on the CPU.
//!
//! XLA goes by a count of operations. It hands over any program of 1,000, which costs more than a
//! million of them. And it counts a loop's body once, so it would run an endless loop inside the
//! call that launches it, where it could be neither interrupted nor timed out.

use crate::pjrt::sys::PJRT_Extension_Base;
use crate::plugin::jaxlib;
use crate::runtime::{PjrtExecutable, Signature};

/// Operations and bytes together: at most a few hundred microseconds.
const SHORT: f32 = 4e6;

/// Loops that are known to end within this many rounds in all cannot keep a caller for long.
const FEW_ROUNDS: u64 = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Thread {
    /// Whichever the plugin chooses.
    Any,
    Caller,
    /// One of XLA's own.
    Queue,
    /// The plugin cannot be asked to queue it, so the launch itself gets a thread.
    Launcher,
}

impl Thread {
    pub fn choose(program: &PjrtExecutable, signature: &Signature, devices: usize) -> Self {
        let can_ask = program.client.plugin.jaxlib.is_some();
        if !program.client.is_cpu || devices > 1 {
            return Self::Any;
        }
        match signature.loop_rounds.filter(|&rounds| rounds <= FEW_ROUNDS && !program.is_deep) {
            None if can_ask => Self::Queue,
            None => Self::Launcher,
            Some(rounds) if can_ask && is_short(program, signature, rounds) => Self::Caller,
            Some(_) => Self::Any,
        }
    }

    /// What `PJRT_ExecuteOptions` starts with.
    #[inline]
    pub fn extension(self) -> *const PJRT_Extension_Base {
        match self {
            Self::Caller => jaxlib::on_calling_thread(),
            Self::Queue => jaxlib::on_own_thread(),
            Self::Any | Self::Launcher => std::ptr::null(),
        }
    }
}

fn is_short(program: &PjrtExecutable, signature: &Signature, rounds: u64) -> bool {
    let arrays = signature.parameters.iter().chain(&signature.results);
    !signature.has_custom_call
        && arrays.map(|shape| shape.bytes() as f32).sum::<f32>() <= SHORT
        && program.cost().is_ok_and(|cost| {
            rounds as f32 * (cost.flops + 8.0 * cost.transcendentals + cost.bytes_accessed) <= SHORT
        })
}
