//! Where an array's parts are: what IFRT calls a sharding.

use std::fmt;
use std::sync::Arc;

use crate::error::Result;
use crate::runtime::{Client, Device};
use crate::sharding::{Domain, Form, Sharding};

#[derive(Clone)]
pub struct Placement {
    /// At least one, all of one client. The sharding's device numbers are places in this list.
    /// Reactant.jl repeats a device to compile for more of them than there are.
    pub devices: Vec<Device>,
    pub memory_kind: Arc<str>,
    pub sharding: Arc<Sharding>,
    /// Whether it was made for one device and not from a sharding. Hosts tell the two apart.
    pub is_single_device: bool,
}

impl Placement {
    /// No `memory_kind` stands for the devices' default.
    pub fn new(
        devices: Vec<Device>,
        memory_kind: Option<Arc<str>>,
        sharding: Arc<Sharding>,
    ) -> Result<Self> {
        let Some(local) = devices.iter().find(|device| device.is_addressable).or(devices.first())
        else {
            bail!(InvalidArgument, "a sharding needs at least one device");
        };
        sharding.check_devices(devices.len())?;
        let memory_kind = match memory_kind {
            Some(kind) if local.is_addressable => local.memory(&kind)?.kind,
            Some(kind) => kind,
            None => local.default_memory()?.kind,
        };
        Ok(Self { devices, memory_kind, sharding, is_single_device: false })
    }

    pub fn single(device: Device, memory_kind: Option<Arc<str>>) -> Result<Self> {
        let whole = Self::new(vec![device], memory_kind, Arc::new(Form::Replicated.into()))?;
        Ok(Self { is_single_device: true, ..whole })
    }

    pub fn client(&self) -> &Arc<Client> {
        &self.devices[0].client
    }

    /// Refuses any client but its own.
    pub fn require_client(&self, client: &Arc<Client>, thing: &str) -> Result<()> {
        if !Arc::ptr_eq(self.client(), client) {
            bail!(InvalidArgument, "{thing} belongs to another client");
        }
        Ok(())
    }

    pub fn is_fully_replicated(&self) -> bool {
        self.sharding.form == Form::Replicated
            || (self.devices.len() == 1 && !self.sharding.varies())
    }

    /// The part of an array that each of its devices has.
    pub fn index_domains(&self, dims: &[i64]) -> Result<Vec<Domain>> {
        if matches!(self.sharding.form, Form::Manual | Form::Unreduced) {
            bail!(InvalidArgument, "the sharding {} has no index domains", self.sharding);
        }
        self.sharding.domains(dims, self.devices.len())
    }

    /// The devices of this process, each with its part of an array.
    pub(super) fn local_parts(&self, dims: &[i64]) -> Result<Vec<(&Device, Domain)>> {
        let domains = self.sharding.domains(dims, self.devices.len())?;
        Ok(self.devices.iter().zip(domains).filter(|(device, _)| device.is_addressable).collect())
    }

    /// Whether what `device` has is a part of the array. A maximal sharding leaves the rest unset.
    pub(super) fn is_valid_on(&self, device: &Device) -> bool {
        match self.sharding.form {
            Form::Maximal(place) if self.devices.len() > 1 => {
                self.devices[place as usize] == *device
            }
            _ => true,
        }
    }

    /// Its sharding and its devices, for messages.
    pub(super) fn summary(&self) -> String {
        let devices = Vec::from_iter(self.devices.iter().map(Device::to_string)).join(", ");
        format!("{} on {devices}", self.sharding)
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { devices, memory_kind, sharding, .. } = self;
        if self.is_single_device {
            write!(f, "SingleDeviceSharding({}, memory_kind: {memory_kind})", devices[0])
        } else {
            write!(f, "HloSharding(memory_kind: {memory_kind}, hlo_sharding: {sharding})")
        }
    }
}
