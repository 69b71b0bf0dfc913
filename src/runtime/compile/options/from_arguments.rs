//! Compile options for hosts that pass them one by one, and not as a `CompileOptionsProto`.

use crate::error::Result;
use crate::proto::compile_options::{build, debug};
use crate::proto::open_message::{OpenMessage, Record};
use crate::proto::xla_data::{DeviceAssignment, PartitionDevices};
use crate::runtime::Options;

pub struct OptionArguments<'a> {
    /// The one device, or a negative number for those of `mesh`.
    pub device: i64,
    /// The devices of the first replica's partitions, then those of the next.
    pub mesh: &'a [i64],
    pub replicas: i64,
    pub partitions: i64,
    pub use_spmd: bool,
    pub use_shardy: bool,
    pub enzyme_comms: bool,
    pub cuda_data_folder: &'a str,
    pub kernel_cache: Option<&'a str>,
    pub autotune_cache: Option<&'a str>,
    /// Only the first process writes to the autotune cache.
    pub process: i32,
}

impl OptionArguments<'_> {
    pub fn to_options(&self) -> Result<Options> {
        let Self { device, replicas, partitions, .. } = *self;
        let is_mesh = device < 0;
        let devices = if is_mesh { self.mesh } else { &[device] };
        if replicas < 1
            || replicas.checked_mul(partitions).filter(|&count| count > 0)
                != Some(devices.len() as i64)
        {
            bail!(
                InvalidArgument,
                "{replicas} replicas of {partitions} partitions do not fit {} devices",
                devices.len()
            );
        }
        let devices_of = |partition| PartitionDevices {
            of_replicas: devices[partition..]
                .iter()
                .step_by(partitions as usize)
                .copied()
                .collect(),
        };
        let assignment = DeviceAssignment {
            replica_count: replicas,
            partition_count: partitions,
            partitions: (0..partitions as usize).map(devices_of).collect(),
        };
        let mut options = OpenMessage::default();
        options.set(build::DEVICE_ORDINAL, device.max(-1));
        options.set(build::NUM_REPLICAS, replicas);
        options.set(build::NUM_PARTITIONS, partitions);
        options.set(build::USE_SPMD, is_mesh && self.use_spmd);
        options.set(build::DEVICE_ASSIGNMENT, Record::message(&assignment));
        options.set(build::USE_SHARDY, is_mesh && self.use_shardy);
        Options::new(OpenMessage::default(), options, self.debug_options())
    }

    fn debug_options(&self) -> OpenMessage {
        let text = |text: &str| Record::delimited(text.as_bytes());
        let (update, read) = (1, 2);
        let mode = Record::from(if self.process <= 0 { update } else { read });
        let cuda_data_folder = Some(self.cuda_data_folder).filter(|folder| !folder.is_empty());
        let set = [
            (debug::GPU_CUDA_DATA_DIR, cuda_data_folder.map(text)),
            (debug::GPU_KERNEL_CACHE_FILE, self.kernel_cache.map(text)),
            (debug::GPU_AUTOTUNE_CACHE_DIR, self.autotune_cache.map(text)),
            (debug::GPU_AUTOTUNE_CACHE_MODE, self.autotune_cache.map(|_| mode)),
            (debug::ENZYME_COMMS, self.enzyme_comms.then(|| true.into())),
        ];
        OpenMessage(
            set.into_iter().filter_map(|(field, value)| Some((field, vec![value?]))).collect(),
        )
    }
}
