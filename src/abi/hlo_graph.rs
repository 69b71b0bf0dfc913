//! The computations and instructions of an HLO module. Their handles are borrowed from the module.

use std::collections::HashMap;
use std::ffi::c_char;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::boundary::guard;
use super::convert::{fill, malloc_copy};
use super::handle::{Handle, handle};
use crate::error::Result;
use crate::hlo::{FUSION_KINDS, Module, Style, opcode_name};
use crate::proto::hlo::{Computation, Instruction};

/// A program in XLA's own form.
pub struct HeldHloModule;
handle!(HeldHloModule => Lender, "an HLO module");

/// A module, and the handles to its parts that it has lent.
pub struct Lender {
    pub module: Arc<Module>,
    lent: Mutex<HashMap<Place, usize>>,
}

impl HeldHloModule {
    pub fn open(module: Arc<Module>) -> *mut Self {
        Self::new(Arc::new(Lender { module, lent: Mutex::default() }))
    }
}

pub(super) fn style(print_options: i32) -> Result<Style> {
    Style::try_from(print_options)
        .map_err(|_| error!(InvalidArgument, "print_options is {print_options}, and not 0 to 4"))
}

/// A function within an HLO module. It is valid until the module is freed.
pub struct HloComputation;
handle!(HloComputation => ComputationOf, "an HLO computation");

/// An operation within an HLO computation. It is valid until the module is freed.
pub struct HloInstruction;
handle!(HloInstruction => InstructionOf, "an HLO instruction");

/// A computation's ID, and the index of one of its instructions.
type Place = (i64, Option<usize>);

pub struct ComputationOf(Weak<Lender>, i64);
pub struct InstructionOf(ComputationOf, usize);

impl Lender {
    fn computation(self: &Arc<Self>, id: i64) -> *mut HloComputation {
        let new = || HloComputation::new(Arc::new(ComputationOf(Arc::downgrade(self), id)));
        *self.lent.lock().entry((id, None)).or_insert_with(|| new() as usize) as *mut _
    }

    fn instruction(self: &Arc<Self>, id: i64, index: usize) -> *mut HloInstruction {
        let part = || Arc::new(InstructionOf(ComputationOf(Arc::downgrade(self), id), index));
        let new = || HloInstruction::new(part()) as usize;
        *self.lent.lock().entry((id, Some(index))).or_insert_with(new) as *mut _
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        for (&(_, index), &handle) in self.lent.get_mut().iter() {
            match index {
                None => HloComputation::free(handle as *const _),
                Some(_) => HloInstruction::free(handle as *const _),
            }
        }
    }
}

impl ComputationOf {
    fn with<R>(&self, body: impl FnOnce(&Arc<Lender>, &Computation) -> Result<R>) -> Result<R> {
        let lender =
            self.0.upgrade().ok_or_else(|| error!(InvalidArgument, "its module has been freed"))?;
        body(&lender, lender.module.graph()?.computation(self.1)?)
    }
}

fn with_instruction<R: Copy + Default>(
    handle: *mut HloInstruction,
    body: impl FnOnce(&Arc<Lender>, &Computation, &Instruction) -> Result<R> + Copy,
) -> R {
    guard(move || {
        let InstructionOf(computation, index) = &*HloInstruction::get(handle)?;
        computation.with(|lender, parent| body(lender, parent, &parent.instructions[*index]))
    })
}

/// The computation that runs first.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloModuleGetEntryComputation(
    hlo_module: *mut HeldHloModule,
) -> *mut HloComputation {
    guard(|| {
        let lender = HeldHloModule::get(hlo_module)?;
        Ok(lender.computation(lender.module.graph()?.entry))
    })
}

/// Does nothing: a computation goes with its module.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn freeHloComputation(_computation: *mut HloComputation) {}

/// Its lines of the module's text, for `print_options` 0 or 1. Free the result with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloComputationToString(
    computation: *mut HloComputation,
    print_options: i32,
) -> *mut c_char {
    guard(|| {
        HloComputation::get(computation)?.with(|lender, computation| {
            malloc_copy(lender.module.text_of(computation, None, style(print_options)?)?)
        })
    })
}

/// The number of its instructions.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloComputationInstructionCount(computation: *mut HloComputation) -> i64 {
    guard(|| HloComputation::get(computation)?.with(|_, found| Ok(found.instructions.len() as i64)))
}

/// Fills an array with all its instructions, each after its operands.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn hloComputationGetInstructionsPostOrder(
    computation: *mut HloComputation,
    num_instructions: i64,
    instructions: *mut *mut HloInstruction,
) {
    guard(|| {
        let part = HloComputation::get(computation)?;
        part.with(|lender, found| {
            let count = found.instructions.len();
            if num_instructions != count as i64 {
                bail!(
                    InvalidArgument,
                    "the computation has {count} instructions, and num_instructions is {num_instructions}"
                );
            }
            let handles = (0..count).map(|index| lender.instruction(part.1, index));
            unsafe { fill(instructions, handles, "instructions") }
        })
    })
}

/// Does nothing: an instruction goes with its module.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn freeHloInstruction(_instruction: *mut HloInstruction) {}

/// Its line of the module's text, for `print_options` 0 or 1. Free the result with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloInstructionToString(
    instruction: *mut HloInstruction,
    print_options: i32,
) -> *mut c_char {
    with_instruction(instruction, |lender, parent, found| {
        malloc_copy(lender.module.text_of(parent, Some(found), style(print_options)?)?)
    })
}

/// Whether it applies a computation, as a reduction or a call does.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloInstructionHasToApply(instruction: *mut HloInstruction) -> u8 {
    with_instruction(instruction, |_, _, found| Ok(found.to_apply().is_ok().into()))
}

/// The computation that it applies.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloInstructionGetToApply(
    instruction: *mut HloInstruction,
) -> *mut HloComputation {
    with_instruction(instruction, |lender, _, found| Ok(lender.computation(found.to_apply()?)))
}

/// A code for `hloOpcodeToString`. As in XLA, the numbers may change between releases.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloInstructionGetOpcode(instruction: *mut HloInstruction) -> u8 {
    with_instruction(instruction, |_, _, found| found.opcode())
}

/// An opcode's name, such as `add`. Free the result with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloOpcodeToString(opcode: u8) -> *mut c_char {
    guard(|| malloc_copy(opcode_name(opcode)?))
}

/// Whether it is a fusion: several operations in one kernel.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloInstructionIsFusion(instruction: *mut HloInstruction) -> u8 {
    with_instruction(instruction, |_, _, found| Ok(found.fused().is_ok().into()))
}

/// A fusion's kind, for `hloFusionKindToString`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloInstructionGetFusionKind(instruction: *mut HloInstruction) -> u8 {
    with_instruction(instruction, |_, _, found| found.fusion_kind())
}

/// A fusion kind's name, such as `kLoop`. Free the result with `free`.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloFusionKindToString(kind: u8) -> *mut c_char {
    let unknown = || error!(InvalidArgument, "{kind} is not a fusion kind");
    guard(|| malloc_copy(FUSION_KINDS.get(usize::from(kind)).ok_or_else(unknown)?))
}

/// The operations that a fusion holds.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn hloInstructionFusedInstructionsComputation(
    instruction: *mut HloInstruction,
) -> *mut HloComputation {
    with_instruction(instruction, |lender, _, found| Ok(lender.computation(found.fused()?)))
}
