//! Checks a program's arguments, and runs it.

mod donation;
pub mod in_flight;
pub mod launch;
pub mod several_devices;
pub mod spans;
pub mod thread;

use std::sync::Arc;

use self::thread::Thread;
use super::{Buffer, Device, Executable, Launch, Signature};
use crate::error::{Context, Result};
use crate::handlers;
use crate::host::{self, callback, collector};
use crate::pjrt::ElementType;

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
        let span = spans::ExecutionSpan::begin();
        let calls_before = handlers::calls();
        let launch = || {
            if devices.len() > 1 && self.client().is_cpu {
                return several_devices::launch(self, devices, arguments, donatable);
            }
            if self.thread == Thread::Launcher {
                let (this, devices) = (self.clone(), devices.to_vec());
                let (arguments, donatable) = (arguments.to_vec(), donatable.to_vec());
                return host::offload(move || {
                    launch::now(&this, &devices, &arguments, &donatable, None)
                });
            }
            launch::now(self, devices, arguments, donatable, None)
        };
        let mut launch =
            collector::with_room_if(launch, || self.did_nothing(arguments, calls_before))?;
        span.launched(self, devices, &launch);
        if let Some(signature) = self.signature.as_ref().filter(|it| !it.dynamic_results.is_empty())
        {
            for results in launch.results.chunks_mut(self.num_results) {
                for &index in &signature.dynamic_results {
                    results[index] =
                        results[index].unpadded().context(|| format!("result {index}"))?;
                }
            }
        }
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
}
