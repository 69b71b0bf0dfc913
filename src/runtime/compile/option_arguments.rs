//! Compile options for hosts that pass them one by one, and not as a `CompileOptionsProto`.

use crate::error::Result;
use crate::proto::open_message::Record;
use crate::runtime::Options;

pub struct Settings<'a> {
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

impl Settings<'_> {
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
        let computations = (0..partitions as usize).map(|partition| {
            let replicas = devices.iter().skip(partition).step_by(partitions as usize);
            (3, Record::message(replicas.map(|&device| (1, Record::integer(device)))))
        });
        let counts = [(1, Record::integer(replicas)), (2, Record::integer(partitions))];
        let build = Record::message([
            (1, Record::integer(device.max(-1))), // device_ordinal
            (3, self.debug_options()),            // debug_options
            (4, Record::integer(replicas)),       // num_replicas
            (5, Record::integer(partitions)),     // num_partitions
            (6, Record::integer((is_mesh && self.use_spmd).into())), // use_spmd_partitioning
            (9, Record::message(counts.into_iter().chain(computations))), // device_assignment
            (19, Record::integer((is_mesh && self.use_shardy).into())), // use_shardy_partitioner
        ]);
        Options::decode(Record::message([(3, build)]).contents()?)
    }

    fn debug_options(&self) -> Record {
        let text = |text: &str| Record::delimited(text.as_bytes());
        let (update, read) = (1, 2);
        let mode = Record::integer(if self.process <= 0 { update } else { read });
        let cuda_data_folder = Some(self.cuda_data_folder).filter(|folder| !folder.is_empty());
        let set = [
            (61, cuda_data_folder.map(text)),         // xla_gpu_cuda_data_dir
            (306, self.kernel_cache.map(text)),       // xla_gpu_kernel_cache_file
            (310, self.autotune_cache.map(text)),     // ..._autotune_cache_dir
            (324, self.autotune_cache.map(|_| mode)), // ..._autotune_cache_mode
            (429, self.enzyme_comms.then(|| Record::integer(1))), // xla_enable_enzyme_comms_opt
        ];
        Record::message(set.into_iter().filter_map(|(number, record)| Some((number, record?))))
    }
}
