//! Clients of the CUDA plugin.

use std::sync::Arc;

use super::{Client, Device};
use crate::cuda::{Driver, Gpu};
use crate::distributed::Node;
use crate::error::{Context, Result};
use crate::host;
use crate::pjrt::Value;
use crate::plugin::{CUDA_PLUGIN, Plugin};

pub struct GpuOptions {
    pub node: Node,
    /// The driver's numbers of the GPUs to use. By default, all.
    pub allowed_devices: Option<Vec<i64>>,
    /// The part of each GPU's memory that XLA may use.
    pub memory_fraction: f64,
    /// Whether XLA takes that part at once, or as it needs it.
    pub preallocate: bool,
    pub platform_name: Option<String>,
}

impl Default for GpuOptions {
    fn default() -> Self {
        Self {
            node: Node::ALONE,
            allowed_devices: None,
            memory_fraction: 0.75,
            preallocate: false,
            platform_name: None,
        }
    }
}

impl Client {
    pub fn gpu(options: GpuOptions) -> Result<Arc<Self>> {
        let doing = || "cannot make a GPU client";
        options.check().context(doing)?;
        let plugin = CUDA_PLUGIN.find().and_then(|path| Plugin::load(&path));
        // Another vendor's plugin needs no NVIDIA driver, so the lack of one only explains a failure.
        let gpus = host::blocking(|| Driver::load()?.count_gpus());
        let make = || {
            let plugin = plugin?;
            check_driver_version(plugin)?;
            if let Ok(count) = gpus {
                options.check_devices(count)?;
            }
            Self::for_node(plugin, &options.to_values(), &options.node)
        };
        let explained = make().map_err(|error| match &gpus {
            Ok(_) => error,
            Err(cause) => error!(FailedPrecondition, "{cause}. Also: {error}"),
        });
        explained.context(doing)
    }
}

impl Device {
    /// The driver's view of it. The CUDA plugin cannot write to a buffer, and the driver can.
    pub(crate) fn gpu(&self) -> Option<Gpu> {
        (self.client.platform == "cuda").then(|| Gpu::new(self.local_id).ok())?
    }
}

/// A driver runs what was built for any CUDA up to its own major version.
fn check_driver_version(plugin: &Plugin) -> Result<()> {
    let Ok(has) = Driver::load().and_then(Driver::version) else { return Ok(()) };
    plugin.initialize()?;
    for attribute in plugin.attributes().unwrap_or_default() {
        if let ("cuda_version", Value::Integer(needs)) = (&*attribute.0, attribute.1)
            && i64::from(has / 1000) < needs / 1000
        {
            bail!(
                FailedPrecondition,
                "the NVIDIA driver is too old: it supports CUDA {}.{}, and {plugin} needs CUDA {}. \
                 Update the driver, or set REACTANT_CUDA_PLUGIN to a plugin for an older CUDA",
                has / 1000,
                has % 1000 / 10,
                needs / 1000
            );
        }
    }
    Ok(())
}

impl GpuOptions {
    fn check(&self) -> Result<()> {
        // It is over 1 where memory is unified.
        if !(0.0..=f64::from(f32::MAX)).contains(&self.memory_fraction) {
            bail!(
                InvalidArgument,
                "memory_fraction is {}, which is no fraction",
                self.memory_fraction
            );
        }
        match self.allowed_devices.as_deref() {
            Some([]) => bail!(InvalidArgument, "allowed_devices is empty. NULL allows all"),
            _ => self.check_devices(i32::MAX),
        }
    }

    /// XLA skips a GPU that is not there, and aborts if none is left.
    fn check_devices(&self, count: i32) -> Result<()> {
        match self.allowed_devices.iter().flatten().find(|id| !(0..count.into()).contains(*id)) {
            Some(id) => {
                bail!(InvalidArgument, "allowed_devices has {id}, and there is no such GPU")
            }
            None => Ok(()),
        }
    }

    fn to_values(&self) -> Vec<(String, Value)> {
        let values = [
            ("platform_name", self.platform_name.clone().map(Value::Text)),
            ("visible_devices", self.allowed_devices.clone().map(Value::Integers)),
            ("memory_fraction", Some(Value::Float(self.memory_fraction as f32))),
            ("preallocate", Some(Value::Bool(self.preallocate))),
            ("node_id", Some(Value::Integer(self.node.id.into()))),
            ("num_nodes", Some(Value::Integer(self.node.count.into()))),
        ];
        values.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }
}
