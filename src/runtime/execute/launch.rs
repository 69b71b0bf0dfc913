//! The call that starts a program, and the results and futures that it gives.

use std::ptr::null_mut;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::donation::Donations;
use super::in_flight;
use crate::error::{Context, Result};
use crate::handlers::SharedFailure;
use crate::host;
use crate::pjrt::Roomy;
use crate::pjrt::sys::*;
use crate::runtime::buffer::storage::Storage;
use crate::runtime::{Buffer, Device, Executable, Future};

type List<T> = SmallVec<[T; 8]>;

pub struct Launch {
    /// All results of the first device, then those of the next.
    pub results: SmallVec<[Arc<Buffer>; 4]>,
    /// One for each device.
    pub futures: SmallVec<[Arc<Future>; 1]>,
    /// If `futures` are all the same combined one, each device's own.
    parts: Vec<Arc<Future>>,
}

impl Launch {
    /// When each device is done, whatever becomes of the others.
    pub(super) fn ends(&self) -> &[Arc<Future>] {
        if self.parts.is_empty() { &self.futures } else { &self.parts }
    }
}

/// The arguments must have been checked.
#[inline]
pub fn now(
    executable: &Arc<Executable>,
    devices: &[Device],
    arguments: &[Arc<Buffer>],
    donatable: &[u8],
    shared: Option<Arc<SharedFailure>>,
) -> Result<Launch> {
    let count = arguments.len() / devices.len();
    let mut storages = List::with_capacity(arguments.len());
    for (index, argument) in arguments.iter().enumerate() {
        // The plugin does not know of a combined future's failure, so it could not pass that on.
        let combined = argument.defined_by.as_deref().filter(|future| future.is_combined());
        let storage = combined.map_or(Ok(()), Future::wait).and_then(|()| argument.storage());
        storages.push(storage.context(|| format!("argument {}", index % count))?);
    }
    let inputs: List<Raw> = storages.iter().map(|storage| storage.raw).collect();
    let donations = Donations::take(executable, arguments, &storages, donatable, count);

    let api = executable.client().api();
    let mut outputs: List<Raw> = smallvec![null_mut(); devices.len() * executable.num_results];
    let mut events: List<Raw> = smallvec![null_mut(); devices.len()];
    let first_output = outputs.as_mut_ptr();
    let argument_lists: List<_> =
        (0..devices.len()).map(|device| inputs[device * count..].as_ptr()).collect();
    let output_lists: List<_> = (0..devices.len())
        .map(|device| first_output.wrapping_add(device * executable.num_results))
        .collect();
    // SAFETY: the lists have the program's counts, and `storages` keeps the buffers alive.
    let call = || unsafe {
        let mut options = Roomy::new(PJRT_ExecuteOptions {
            extension_start: executable.thread.extension(),
            launch_id: shared.as_ref().map_or(0, |shared| shared.id),
            non_donatable_input_indices: donations.refused.as_ptr(),
            num_non_donatable_input_indices: donations.refused.len(),
            ..Default::default()
        });
        api.call(PJRT_LoadedExecutable_Execute {
            executable: executable.pjrt.raw,
            options: (&raw mut options).cast(),
            argument_lists: argument_lists.as_ptr(),
            num_devices: devices.len(),
            num_args: count,
            output_lists: output_lists.as_ptr(),
            device_complete_events: events.as_mut_ptr(),
            // Naming a device makes the plugin copy all its compile options.
            execute_device: if devices.len() == executable.devices.len() {
                null_mut()
            } else {
                devices[0].raw
            },
            ..Default::default()
        })
    };
    let outcome = host::blocking(call);

    let donated = donations.settle(outcome.is_ok() && executable.signature.is_some());
    outcome?;

    let mut futures: SmallVec<[_; 1]> =
        events.iter().map(|&event| Future::shared(api, event)).collect();
    if futures.iter().any(|future| future.outcome().is_none()) {
        if let Some(agent) = &executable.client().node.agent {
            for future in futures.iter().filter(|future| !future.has_succeeded()) {
                future.job.get_or_init(|| Arc::downgrade(agent));
            }
        }
        let reads = inputs.iter().map(|&input| input as usize).collect();
        in_flight::add(in_flight::Execution {
            futures: futures.clone(),
            devices: devices.iter().map(|device| device.raw as usize).collect(),
            reads,
            keeps: (executable.clone(), donated),
        });
    }
    let mut parts = Vec::new();
    if shared.is_some() {
        parts = futures.into_vec();
        futures = smallvec![Future::all(&parts, shared)?; devices.len()];
    }
    let mut results = SmallVec::with_capacity(outputs.len());
    for ((device, future), outputs) in
        devices.iter().zip(&futures).zip(outputs.chunks(executable.num_results.max(1)))
    {
        let defined_by = (!future.has_succeeded()).then_some(future);
        for (index, &output) in outputs.iter().enumerate() {
            let shape = match &executable.signature {
                Some(signature) => signature.results[index].clone(),
                None => Storage::shape_of(device, output)?.into(),
            };
            results.push(Buffer::new(device, shape, output, defined_by.cloned()));
        }
    }
    Ok(Launch { results, futures, parts })
}
