//! Running an executable.

use std::ffi::c_int;
use std::ptr::null;

use smallvec::SmallVec;

use super::buffer::Buffer;
use super::executable::Executable;
use super::{Constant, serve};
use crate::binary::absl::IntSet;
use crate::binary::cpp::{Optional, Span, Unique, Vector, VectorView};
use crate::binary::future::Future;
use crate::binary::symbols;
use crate::binary::xla::{ExecuteOptions, ExecutionMode};
use crate::error::Result;
use reactant_pjrt::sys::*;

type Args = PJRT_LoadedExecutable_Execute;

const MARK: PJRT_Extension_Base = {
    const EXTENSION_UNKNOWN: c_int = 11;
    let struct_size = size_of::<PJRT_Extension_Base>();
    PJRT_Extension_Base { struct_size, r#type: EXTENSION_UNKNOWN, next: null() }
};

/// These are told apart by their addresses.
static MARKS: Constant<[PJRT_Extension_Base; 2]> = Constant([MARK; 2]);

/// As the `extension_start` of a `PJRT_ExecuteOptions`, it runs a program for one device on the
/// caller's thread. One that has to wait for its arguments, or for an earlier program, is queued.
#[inline]
pub fn on_calling_thread() -> *const PJRT_Extension_Base {
    &MARKS.0[0]
}

/// In the same place, it leaves a program to XLA's threads, however cheap XLA takes it to be.
#[inline]
pub fn on_own_thread() -> *const PJRT_Extension_Base {
    &MARKS.0[1]
}

serve! {
    fn PJRT_LoadedExecutable_Execute(args) {
        let executable = Executable::of(args.executable);
        let options = options(&*args.options)?;
        match (args.num_devices, args.execute_device.is_null(), executable.devices.get()) {
            // This way makes no lists of lists.
            (1, true, &[device]) => run_on_one(args, executable, device, &options)?,
            (_, true, _) => run_on_all(args, executable, &options)?,
            (1, false, _) => run_on_one(args, executable, args.execute_device, &options)?,
            (count, ..) => bail!(InvalidArgument, "a run on one device got lists for {count}"),
        }
    }
}

#[inline]
unsafe fn options(given: &PJRT_ExecuteOptions) -> Result<ExecuteOptions> {
    if given.num_send_ops + given.num_recv_ops > 0 {
        bail!(Unimplemented, "the CPU has no callbacks for send and recv");
    }
    let kept = Span::new(given.non_donatable_input_indices, given.num_non_donatable_input_indices);
    // SAFETY: the caller's list is valid.
    let kept: SmallVec<[c_int; 16]> = unsafe { kept.get() }.iter().map(|&i| i as c_int).collect();
    let mode = match given.extension_start {
        mark if mark == on_calling_thread() => ExecutionMode::Synchronous,
        mark if mark == on_own_thread() => ExecutionMode::Asynchronous,
        _ => ExecutionMode::Default,
    };
    Ok(ExecuteOptions::new(given.launch_id, mode, IntSet::new(&kept)?))
}

/// XLA's buffers for the device at `place` in the caller's lists.
#[inline]
unsafe fn arguments(args: &Args, place: usize) -> SmallVec<[Raw; 16]> {
    // SAFETY: the caller has that list, of live buffers, if there are any arguments.
    let buffer = |index| unsafe { Buffer::raw(*(*args.argument_lists.add(place)).add(index)) };
    (0..args.num_args).map(buffer).collect()
}

#[inline]
unsafe fn run_on_one(
    args: &Args,
    executable: &Executable,
    device: Raw,
    options: &ExecuteOptions,
) -> Result<()> {
    let (raw, mut done) = (executable.raw.get(), Optional::new(None));
    // SAFETY: the caller's handles are live, and its lists have room for one device.
    unsafe {
        let arguments = arguments(args, 0);
        let outputs = match executable.devices.size {
            0 => symbols::execute_portable(
                raw,
                Span::of(&arguments),
                device,
                options,
                &mut done,
                true,
            ),
            _ => symbols::execute_sharded(
                raw,
                Span::of(&arguments),
                device,
                options,
                &mut done,
                true,
            ),
        };
        let outputs = outputs?.take()?;
        check_count(outputs.len(), executable.num_outputs)?;
        give_event(args, 0, done.take().expect("it was asked for"));
        give_outputs(args, 0, outputs);
    }
    Ok(())
}

unsafe fn run_on_all(args: &Args, executable: &Executable, options: &ExecuteOptions) -> Result<()> {
    let (count, expected) = (args.num_devices, executable.devices.size);
    if count != expected || count == 0 {
        bail!(InvalidArgument, "the program runs on {expected} devices, and got lists for {count}");
    }
    let mut done = Optional::new(Some(Vector::EMPTY));
    // SAFETY: the caller's handles are live, and its lists have room for this many devices.
    unsafe {
        let lists: Vec<_> = (0..count).map(|place| arguments(args, place)).collect();
        let views: Vec<_> = lists.iter().map(|list| VectorView::of(list)).collect();
        let outputs =
            symbols::execute_on_all(executable.raw.get(), Span::of(&views), options, &mut done);
        let (outputs, done) = (outputs?.take()?, done.take().expect("it was asked for"));
        check_count(outputs.len(), count)?;
        check_count(done.len(), count)?;
        outputs.iter().try_for_each(|list| check_count(list.len(), executable.num_outputs))?;
        done.take_each(|place, future| give_event(args, place, future));
        outputs.take_each(|place, list| give_outputs(args, place, list));
    }
    Ok(())
}

/// The caller's lists have only so much room.
#[inline]
fn check_count(count: usize, expected: usize) -> Result<()> {
    if count != expected {
        bail!(Internal, "XLA gave {count} results in place of {expected}");
    }
    Ok(())
}

#[inline]
unsafe fn give_event(args: &Args, place: usize, done: Future) {
    if !args.device_complete_events.is_null() {
        // SAFETY: the caller has room for an event at `place`.
        unsafe { args.device_complete_events.add(place).write(done.into_event().into_raw()) }
    }
}

#[inline]
unsafe fn give_outputs(args: &Args, place: usize, outputs: Vector<Unique>) {
    // SAFETY: the caller has a list at `place`, with room for each output.
    outputs.take_each(|index, output| unsafe {
        (*args.output_lists.add(place)).add(index).write(Buffer::handle(output));
    });
}
