//! A plugin's client, and its devices.

use std::borrow::Cow;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::device::Description;
use super::execute::{in_flight, several_devices};
use super::{Device, threads};
use crate::distributed::Node;
use crate::error::{Context, Result};
use crate::pjrt::sys::*;
use crate::pjrt::{Api, Value, slice, text};
use crate::plugin::{CPU_PLUGIN, Plugin, current_flags};
use crate::proto::open_message::OpenMessage;
use crate::{distributed, handlers, host};

/// Each has a thread of its own.
const MAX_CPU_DEVICES: i64 = 2048;

pub struct Client {
    pub plugin: &'static Plugin,
    pub(super) raw: Raw,
    /// What it was made with.
    options: Vec<(String, Value)>,
    pub platform: String,
    pub platform_version: String,
    pub process_index: i32,
    /// Its place in a job. The plugin's key-value callbacks point at the agent.
    pub node: Node,
    /// Whether buffers are in the host's memory.
    pub is_cpu: bool,
    /// Whether an execution returns before it is done.
    pub(super) asynchronous: bool,
    pub(super) descriptions: Vec<Description>,
    /// The plugin's own `DebugOptions`.
    pub(super) debug_defaults: OnceCell<OpenMessage>,
    /// Held while a program is launched on several CPU devices.
    pub(super) several_devices_turn: Mutex<()>,
}

// SAFETY: PJRT's objects may be used from any thread.
unsafe impl Send for Client {}
// SAFETY: as above.
unsafe impl Sync for Client {}

impl Client {
    /// A client with as many CPU devices as `XLA_FLAGS` asks for, or else one.
    pub fn cpu(asynchronous: bool) -> Result<Arc<Self>> {
        let flags = current_flags().to_string_lossy().into_owned();
        let flag = "--xla_force_host_platform_device_count=";
        let count = flags.split_whitespace().filter_map(|word| word.strip_prefix(flag)).next_back();
        let count = count.map_or(Ok(1), |count| {
            let number = count.trim_matches(['"', '\'']).parse();
            number
                .map_err(|_| error!(InvalidArgument, "{flag}{count} in XLA_FLAGS is not a number"))
        })?;
        let options = [("cpu_device_count".into(), Value::Integer(count))];
        let mut client = Self::create(Plugin::load(&CPU_PLUGIN.find()?)?, &options, &Node::ALONE)?;
        client.asynchronous = asynchronous;
        Ok(Arc::new(client))
    }

    pub fn new(plugin: &'static Plugin, options: &[(String, Value)]) -> Result<Arc<Self>> {
        Self::for_node(plugin, options, &Node::ALONE)
    }

    /// In a job of several nodes, the plugin gets the job's key-value store.
    pub fn for_node(
        plugin: &'static Plugin,
        options: &[(String, Value)],
        node: &Node,
    ) -> Result<Arc<Self>> {
        Self::create(plugin, options, node).map(Arc::new)
    }

    /// Whether it needs nothing more to use the devices of all of `node`'s job.
    pub fn spans(&self, node: &Node) -> bool {
        node.count == 1 || self.node.count == node.count
    }

    /// A plugin learns of other nodes only while it makes a client. So this makes a new one, with
    /// the same options.
    pub fn remake_for(self: Arc<Self>, node: &Node) -> Result<Arc<Self>> {
        if self.is_cpu {
            bail!(
                Unimplemented,
                "a CPU client cannot span {} nodes: the CPU plugin has no collectives between processes",
                node.count
            );
        }
        let (plugin, mut options) = (self.plugin, self.options.clone());
        // libtpu reads these from the machine, and refuses them as options.
        if self.platform != "tpu" {
            for (name, value) in [("node_id", node.id), ("num_nodes", node.count)] {
                options.retain(|(other, _)| other != name);
                options.push((name.into(), Value::Integer(value.into())));
            }
        }
        // It may hold the devices for itself alone.
        drop(self);
        Self::for_node(plugin, &options, node)
    }

    fn create(plugin: &'static Plugin, options: &[(String, Value)], node: &Node) -> Result<Self> {
        let mut cpu_devices = 1;
        for (_, value) in options.iter().filter(|(name, _)| name == "cpu_device_count") {
            // The CPU plugin aborts on others.
            let Value::Integer(count @ 1..=MAX_CPU_DEVICES) = *value else {
                bail!(
                    InvalidArgument,
                    "the CPU device count must be an integer from 1 to {MAX_CPU_DEVICES}, and is {value}"
                );
            };
            cpu_devices = count as usize;
        }
        host::callback::refuse("make a client")?;
        plugin.prepare()?;
        handlers::register_builtins()?;
        if let Some(Err(reason)) = plugin.jaxlib.map(host::memory_pool::attach) {
            tracing::info!("{plugin} runs without the memory pool: {reason}");
        }

        let values: Vec<_> = options.iter().map(|(name, value)| value.to_pjrt(name)).collect();
        let args = PJRT_Client_Create {
            create_options: values.as_ptr(),
            num_options: values.len(),
            ..Default::default()
        };
        let args = node.agent.as_ref().map_or(args, |agent| distributed::offer_store(agent, args));
        let doing = || format!("cannot make a client of {plugin}");
        // SAFETY: the options outlive the call.
        let create = || unsafe { plugin.api.call(args) };
        let create =
            || plugin.reading_flags(|| several_devices::no_time_limit(plugin, cpu_devices), create);
        threads::require_for_client(plugin, cpu_devices).context(doing)?;
        let raw = host::blocking(|| host::os::signals::preserved(create)).context(doing)?.client;
        let mut client = Self {
            plugin,
            raw,
            options: options.into(),
            platform: String::new(),
            platform_version: String::new(),
            process_index: 0,
            node: node.clone(),
            is_cpu: false,
            asynchronous: true,
            descriptions: Vec::new(),
            debug_defaults: OnceCell::new(),
            several_devices_turn: Mutex::default(),
        };
        client.describe().context(doing)?;
        handlers::attach(plugin.api, &client.platform);
        Ok(client)
    }

    fn describe(&mut self) -> Result<()> {
        let (api, client) = (self.api(), self.raw);
        if client.is_null() {
            bail!(Internal, "PJRT_Client_Create gave neither a client nor an error");
        }
        // SAFETY: the client is live, and owns the strings and the list that it returns.
        unsafe {
            let name = api.call(PJRT_Client_PlatformName { client, ..Default::default() })?;
            self.platform = text(name.platform_name, name.platform_name_size).into();
            self.is_cpu = self.platform == "cpu";
            if let Ok(version) =
                api.call(PJRT_Client_PlatformVersion { client, ..Default::default() })
            {
                self.platform_version =
                    text(version.platform_version, version.platform_version_size).into();
            }
            self.process_index =
                api.call(PJRT_Client_ProcessIndex { client, ..Default::default() })?.process_index;
            let list = api.call(PJRT_Client_Devices { client, ..Default::default() })?;
            for &device in slice(list.devices, list.num_devices) {
                self.descriptions.push(Description::new(api, device)?);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn api(&self) -> Api {
        self.plugin.api
    }

    /// The `XLA_FLAGS` that its plugin goes by.
    pub(super) fn xla_flags(&self) -> Cow<'static, str> {
        self.plugin.flags().to_string_lossy()
    }

    /// Whether the platform lays arrays out densely and row-major by default. TPUs tile them.
    pub fn is_row_major(&self) -> bool {
        matches!(&*self.platform, "cpu" | "cuda" | "rocm")
    }

    /// All devices, those of other processes included.
    pub fn devices(self: &Arc<Self>) -> impl Iterator<Item = Device> {
        (0..self.descriptions.len()).map(|index| Device::new(self.clone(), index))
    }

    pub fn addressable_devices(self: &Arc<Self>) -> impl Iterator<Item = Device> {
        self.devices().filter(|device| device.is_addressable)
    }

    pub fn device(self: &Arc<Self>, id: i32) -> Result<Device> {
        self.devices().find(|device| device.id == id).ok_or_else(|| {
            let count = self.descriptions.len();
            error!(
                InvalidArgument,
                "none of the {} client's {count} devices has the id {id}", self.platform
            )
        })
    }

    pub fn addressable_device(self: &Arc<Self>, local_id: i32) -> Result<Device> {
        self.addressable_devices().find(|device| device.local_id == local_id).ok_or_else(|| {
            let count = self.addressable_devices().count();
            error!(
                InvalidArgument,
                "none of the {} client's {count} addressable devices has the local id {local_id}",
                self.platform
            )
        })
    }

    /// Lets go of finished executions, which keep their client alive.
    pub fn release_finished_work() {
        in_flight::prune();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            let args = PJRT_Client_Destroy { client: self.raw, ..Default::default() };
            // SAFETY: every object of this client held a reference to it, so none is left.
            let _ = host::blocking(|| unsafe { self.api().call(args) });
        }
    }
}
