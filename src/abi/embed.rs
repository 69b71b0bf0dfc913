//! The runtime that C and C++ programs link to when Enzyme's tools have compiled them.

use std::ffi::{c_char, c_void};
use std::io::Write;
use std::sync::Arc;

use super::boundary::{ReactantThrowError, guard, guard_free};
use super::convert;
use super::convert::{count, output, slice, slice_mut, text};
use super::handle::{Handle, handle};
use super::plugin::load_tpu;
use crate::embed::Embedded;
use crate::error::Result;
use crate::runtime::Client;

/// One device, with its allocations and the programs that were compiled for it.
pub struct LinkableRuntime;
handle!(LinkableRuntime => Embedded, "a runtime");

/// Prints `str` to stderr and exits with status 1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn reactantXLAThrow(str: *const c_char) {
    let _ = writeln!(std::io::stderr(), "Error: {}", unsafe { text(str, "") }.unwrap_or_default());
    std::process::exit(1)
}

/// Stores a runtime in `*lrtP`, or counts one more user of the runtime that is there. `backend` is
/// "xla-gpu", "xla-tpu", or anything else for the CPU. Compiled programs check for no errors, so if
/// no `ReactantThrowError` hook is set, this sets it to `reactantXLAThrow`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn reactantXLAInit(
    lrtP: *mut *mut LinkableRuntime,
    backend: *const c_char,
) {
    guard(|| unsafe {
        ReactantThrowError = ReactantThrowError.or(Some(reactantXLAThrow));
        let (slot, backend) = (output(lrtP, "lrtP")?, text(backend, "backend")?);
        if let Ok(runtime) = LinkableRuntime::get(*slot) {
            return runtime.add_user(&backend);
        }
        let client = match &*backend {
            "xla-gpu" => Client::gpu(Default::default())?,
            "xla-tpu" => Client::new(load_tpu(std::ptr::null())?, &[])?,
            _ => Client::cpu(true)?,
        };
        *slot = LinkableRuntime::new(Embedded::new(&backend, &client)?.into());
        Ok(())
    })
}

/// Undoes one `reactantXLAInit`. The last frees the runtime and its allocations, and sets `*lrt` to
/// NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn reactantXLADeInit(lrt: *mut *mut LinkableRuntime) {
    guard_free(|| unsafe {
        if runtime(lrt).is_ok_and(|runtime| runtime.remove_user()) {
            Client::release_finished_work();
            LinkableRuntime::free(lrt.replace(std::ptr::null_mut()));
        }
    })
}

/// Allocates an array of the element type `ptype`, and returns a device pointer. The host may add
/// byte offsets to it, but not read or write through it. Free it with `reactantXLAFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn reactantXLAMalloc(
    lrtP: *mut *mut LinkableRuntime,
    ptype: u64,
    shapeLen: u64,
    shape: *const u64,
) -> *mut c_void {
    guard(|| unsafe {
        let shape = convert::shape(ptype, shapeLen as usize, shape.cast())?;
        runtime(lrtP)?.allocate(shape).map(std::ptr::without_provenance_mut)
    })
}

/// Frees the allocation that starts at `buffer0`, if there is one.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn reactantXLAFree(
    lrtP: *mut *mut LinkableRuntime,
    buffer0: *mut c_void,
) {
    guard_free(|| drop(unsafe { runtime(lrtP) }.map(|runtime| runtime.free(buffer0.addr()))))
}

/// Copies `size` bytes, which may overlap. `direction` is a `cudaMemcpyKind`: 0 host to host, 1 host
/// to device, 2 device to host, 3 device to device, or 4 for whichever the pointers are.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn reactantXLAMemcpy(
    lrtP: *mut *mut LinkableRuntime,
    dst: *mut c_void,
    src: *const c_void,
    size: usize,
    direction: i32,
) {
    guard(|| unsafe {
        let (runtime, to, from) = (runtime(lrtP)?, dst.addr(), src.addr());
        match (direction, Embedded::is_device_pointer(from), Embedded::is_device_pointer(to)) {
            (0..=4, ..) if size == 0 => Ok(()),
            (0 | 4, false, false) => {
                let from = slice(src.cast::<u8>(), size, "src")?.as_ptr();
                std::ptr::copy(from, slice_mut(dst.cast(), size, "dst")?.as_mut_ptr(), size);
                Ok(())
            }
            (1 | 4, false, true) => runtime.write(to, slice(src.cast(), size, "src")?),
            (2 | 4, true, false) => runtime.read(from, slice_mut(dst.cast(), size, "dst")?),
            (3 | 4, true, true) => runtime.copy(to, from, size),
            (_, from, to) => {
                let [from, to] = [from, to].map(|is| if is { "the device" } else { "the host" });
                bail!(
                    InvalidArgument,
                    "direction is {direction}, and the copy is from {from} to {to}"
                )
            }
        }
    })
}

/// Runs the function `@main` in `modstr`, or else its last function, and waits for it. `args` are
/// device pointers, anywhere in their allocations, and each result is stored where its argument was.
/// A function whose types leave sizes open needs `reactant-extra install compiler`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn reactantXLAExec(
    lrtP: *mut *mut LinkableRuntime,
    modstr: *const c_char,
    argcnt: i64,
    args: *const *mut c_void,
) {
    guard(|| unsafe {
        let pointers = slice(args.cast(), count(argcnt, "argcnt")?, "args")?.to_vec();
        runtime(lrtP)?.execute(&text(modstr, "modstr")?, &pointers)
    })
}

unsafe fn runtime(lrtP: *mut *mut LinkableRuntime) -> Result<Arc<Embedded>> {
    LinkableRuntime::get(unsafe { slice(lrtP, 1, "lrtP") }?[0])
}
