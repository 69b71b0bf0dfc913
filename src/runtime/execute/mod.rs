//! Checks arguments, hands over donated ones, and launches a program.

pub mod calling_thread;
pub mod in_flight;
pub mod long_loops;
pub mod several_devices;

use std::ptr::null_mut;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::buffer::storage::{Owner, Storage};
use super::{Buffer, Device, Executable, Future, Signature};
use crate::error::{Context, Result};
use crate::handlers::SharedFailure;
use crate::host::{callback, collector};
use crate::pjrt::sys::*;
use crate::pjrt::{ElementType, Roomy};
use crate::{handlers, host, profile};

type List<T> = SmallVec<[T; 8]>;

pub struct Launch {
    /// All results of the first device, then those of the next.
    pub results: SmallVec<[Arc<Buffer>; 4]>,
    /// One for each device.
    pub futures: SmallVec<[Arc<Future>; 1]>,
    /// If `futures` are all the same joint one, each device's own.
    parts: Vec<Arc<Future>>,
}

impl Launch {
    /// When each device is done, whatever becomes of the others.
    pub(crate) fn ends(&self) -> &[Arc<Future>] {
        if self.parts.is_empty() { &self.futures } else { &self.parts }
    }
}

impl Executable {
    /// Runs it on all its devices, or on `only` one.
    ///
    /// `arguments` has all of the first device's, then the next's. A parameter whose `donatable` flag
    /// is set, and that the program aliases to a result, is consumed. Missing flags count as unset.
    #[inline]
    pub fn execute(
        self: &Arc<Self>,
        only: Option<&Device>,
        arguments: &[Arc<Buffer>],
        donatable: &[u8],
    ) -> Result<Launch> {
        callback::refuse("run a program")?;
        if let Some(agent) = &self.client().node.agent {
            agent.check_peers()?;
        }
        let devices = self.choose_devices(only)?;
        self.check_arguments(devices, arguments)?;
        in_flight::wait_for_room(devices)?;
        let span = profile::ExecutionSpan::begin();
        let calls_before = handlers::calls();
        let launch = || {
            if devices.len() > 1 && self.client().is_cpu {
                return self.launch_jointly(devices, arguments, donatable);
            }
            let _closed = self.gate.as_ref().map(|gate| gate.close(&devices[0])).transpose()?;
            self.launch(devices, arguments, donatable, None)
        };
        let launch = collector::with_room_if(launch, || self.did_nothing(arguments, calls_before))?;
        span.launched(self, devices, &launch);
        // Without results, the host has nothing through which to learn of a failure.
        if self.num_results == 0 || !self.client().asynchronous {
            launch.futures.iter().try_for_each(|future| future.wait())?;
        }
        Ok(launch)
    }

    /// Whether a launch that has failed is known to have had no effect. One device may fail while
    /// others run on, and a failure may come from the middle of the program.
    #[cold]
    fn did_nothing(&self, arguments: &[Arc<Buffer>], calls_before: u64) -> bool {
        let called_nothing = |signature: &Signature| {
            !signature.has_custom_call
                || !signature.acts_unseen && handlers::calls() == calls_before
        };
        self.num_replicas * self.num_partitions == 1
            && self.signature.as_ref().is_some_and(called_nothing)
            && arguments.iter().all(|argument| argument.storage().is_ok())
    }

    /// Checks the count of arguments on all `devices`, and that of results on each.
    #[inline]
    pub fn check_counts(&self, devices: usize, arguments: usize, results: usize) -> Result<()> {
        let parameters = self
            .signature
            .as_ref()
            .map_or(arguments / devices, |signature| signature.parameters.len());
        if arguments != parameters * devices {
            let each =
                if devices > 1 { format!(" on each of {devices} devices") } else { String::new() };
            bail!(
                InvalidArgument,
                "the program takes {parameters} arguments{each}, and got {arguments}"
            );
        }
        if results != self.num_results {
            bail!(
                InvalidArgument,
                "the program has {} results, and num_results is {results}",
                self.num_results
            );
        }
        Ok(())
    }

    #[inline]
    fn choose_devices<'a>(&'a self, only: Option<&'a Device>) -> Result<&'a [Device]> {
        let Some(device) = only else {
            if self.devices.is_empty() {
                bail!(
                    InvalidArgument,
                    "the program has no device of its own in this process; name one to run it on"
                );
            }
            return Ok(&self.devices);
        };
        let is_ours = Arc::ptr_eq(&device.client, self.client());
        let is_portable = self.devices.is_empty() && is_ours && device.is_addressable;
        if !self.devices.contains(device) && !is_portable {
            let compiled_for: Vec<_> = self.devices.iter().map(Device::to_string).collect();
            let whose = if is_ours { "" } else { " of another client" };
            bail!(
                InvalidArgument,
                "the program was compiled for the device {}, and cannot run on {device}{whose}",
                compiled_for.join(", ")
            );
        }
        if self.devices.len() > 1 && self.client().is_cpu {
            // Its collectives would wait for the other devices, and then abort.
            bail!(
                InvalidArgument,
                "the program runs on {} devices at once; use XLAExecute",
                self.devices.len()
            );
        }
        Ok(std::slice::from_ref(device))
    }

    /// The plugin itself takes any argument that has the right number of bytes.
    #[inline]
    fn check_arguments(&self, devices: &[Device], arguments: &[Arc<Buffer>]) -> Result<()> {
        let parameters = self.signature.as_ref().map(|signature| &signature.parameters);
        self.check_counts(devices.len(), arguments.len(), self.num_results)?;
        let count = arguments.len() / devices.len();
        for (device, arguments) in devices.iter().zip(arguments.chunks(count.max(1))) {
            for (index, argument) in arguments.iter().enumerate() {
                device.require(&argument.device, || format!("argument {index}"))?;
                let Some(expected) = parameters.map(|parameters| &parameters[index]) else {
                    continue;
                };
                // JAX and Reactant stand an empty array in for a token.
                let stands_for_token =
                    || expected.element_type() == ElementType::Token && argument.shape.bytes() == 0;
                if *expected != argument.shape && !stands_for_token() {
                    bail!(
                        InvalidArgument,
                        "argument {index} should be {expected}, and is {}",
                        argument.shape
                    );
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn launch(
        self: &Arc<Self>,
        devices: &[Device],
        arguments: &[Arc<Buffer>],
        donatable: &[u8],
        shared: Option<Arc<SharedFailure>>,
    ) -> Result<Launch> {
        let count = arguments.len() / devices.len();
        let mut storages = List::with_capacity(arguments.len());
        for (index, argument) in arguments.iter().enumerate() {
            let storage = argument.wait_if_joint().and_then(|()| argument.storage());
            storages.push(storage.context(|| format!("argument {}", index % count))?);
        }
        let inputs: List<Raw> = storages.iter().map(|storage| storage.raw).collect();
        let (taken, kept) = self.take_donations(arguments, &storages, donatable, count);

        let api = self.client().api();
        let mut outputs: List<Raw> = smallvec![null_mut(); devices.len() * self.num_results];
        let mut events: List<Raw> = smallvec![null_mut(); devices.len()];
        let first_output = outputs.as_mut_ptr();
        let argument_lists: List<_> =
            (0..devices.len()).map(|device| inputs[device * count..].as_ptr()).collect();
        let output_lists: List<_> = (0..devices.len())
            .map(|device| first_output.wrapping_add(device * self.num_results))
            .collect();
        // SAFETY: the lists have the program's counts, and `storages` keeps the buffers alive.
        let mut call = || unsafe {
            let mut options = Roomy::new(PJRT_ExecuteOptions {
                launch_id: shared.as_ref().map_or(0, |shared| shared.id),
                non_donatable_input_indices: kept.as_ptr(),
                num_non_donatable_input_indices: kept.len(),
                ..Default::default()
            });
            api.call(PJRT_LoadedExecutable_Execute {
                executable: self.loaded.raw,
                options: (&raw mut options).cast(),
                argument_lists: argument_lists.as_ptr(),
                num_devices: devices.len(),
                num_args: count,
                output_lists: output_lists.as_ptr(),
                device_complete_events: events.as_mut_ptr(),
                // Naming a device makes the plugin copy all its compile options.
                execute_device: if devices.len() == self.devices.len() {
                    null_mut()
                } else {
                    devices[0].raw
                },
                ..Default::default()
            })
        };
        let outcome = host::blocking(|| match &self.inline_switch {
            Some(switch) => switch.raised(call),
            None => call(),
        });

        let mut donated = Vec::new();
        for index in taken {
            let storage = storages[index].clone();
            if (outcome.is_ok() && self.signature.is_some()) || storage.is_deleted() {
                donated.push(storage);
            } else {
                *arguments[index].storage.lock() = Some(storage);
            }
        }
        outcome?;

        let mut futures: SmallVec<[_; 1]> =
            events.iter().map(|&event| Future::shared(api, event)).collect();
        if futures.iter().any(|future| future.outcome().is_none()) {
            if let Some(agent) = &self.client().node.agent {
                for future in futures.iter().filter(|future| !future.has_succeeded()) {
                    future.job.get_or_init(|| Arc::downgrade(agent));
                }
            }
            let reads = inputs.iter().map(|&input| input as usize).collect();
            in_flight::add(in_flight::Execution {
                futures: futures.clone(),
                devices: devices.iter().map(|device| device.raw as usize).collect(),
                reads,
                keeps: (self.clone(), donated),
            });
        }
        let mut parts = Vec::new();
        if shared.is_some() {
            parts = futures.into_vec();
            futures = smallvec![Future::all(&parts, shared)?; devices.len()];
        }
        let mut results = SmallVec::with_capacity(outputs.len());
        for ((device, future), outputs) in
            devices.iter().zip(&futures).zip(outputs.chunks(self.num_results.max(1)))
        {
            let defined_by = (!future.has_succeeded()).then_some(future);
            for (index, &output) in outputs.iter().enumerate() {
                let shape = match &self.signature {
                    Some(signature) => signature.results[index].clone(),
                    None => Storage::shape_of(device, output)?.into(),
                };
                results.push(Buffer::new(device, shape, output, defined_by.cloned()));
            }
        }
        Ok(Launch { results, futures, parts })
    }

    /// Takes donated memory from its buffers. Returns the places of those arguments, and the
    /// parameters whose memory the plugin must not reuse.
    #[inline]
    fn take_donations(
        &self,
        arguments: &[Arc<Buffer>],
        storages: &[Arc<Storage>],
        donatable: &[u8],
        count: usize,
    ) -> (List<usize>, List<i64>) {
        let (mut taken, mut kept) = (List::new(), List::new());
        let is_aliased = |&parameter: &usize| {
            self.signature.as_ref().is_none_or(|signature| signature.aliased[parameter])
        };
        for parameter in (0..count).filter(is_aliased) {
            let mut reusable = donatable.get(parameter).is_some_and(|&flag| flag != 0);
            if reusable {
                for index in (parameter..arguments.len()).step_by(count) {
                    if arguments[index].storage.lock().take().is_some() {
                        taken.push(index);
                    }
                    // Another argument or another thread still reads it, so the plugin must copy.
                    reusable &= Arc::strong_count(&storages[index]) == 1;
                    reusable &= storages[index].owner == Owner::Plugin;
                }
            }
            if !reusable {
                kept.push(parameter as i64);
            }
        }
        (taken, kept)
    }
}
