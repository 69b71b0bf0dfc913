//! The one handle that a client, and each of its devices, has for life. Hosts compare them.

use std::cell::Cell;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::handle::{Handle, handle};
use crate::error::Result;
use crate::runtime::{Client, Device};

/// A connection to one platform's devices.
pub struct PjRtClient;
handle!(PjRtClient => Client, "a client");

/// A device. It belongs to its client, has one handle for life, and is never freed by the host.
pub struct PjRtDevice;
handle!(PjRtDevice => DeviceOf, "a device");

/// Names a device without keeping its client alive.
pub struct DeviceOf(Weak<Client>, usize);

struct Handles {
    /// It keeps a later client from getting the same address.
    owner: Weak<Client>,
    client: usize,
    devices: Vec<usize>,
}

static ALL: Mutex<Vec<Arc<Handles>>> = Mutex::new(Vec::new());

/// Every launch looks a handle up, so a thread remembers its last client and takes no lock.
#[inline]
fn look_up<T>(client: &Arc<Client>, pick: impl FnOnce(&Handles) -> usize) -> *mut T {
    thread_local!(static LAST: Cell<Option<Arc<Handles>>> = const { Cell::new(None) });
    let is_its = |handles: &Arc<Handles>| handles.owner.as_ptr() == Arc::as_ptr(client);
    let last = LAST.try_with(Cell::take).ok().flatten().filter(is_its);
    let handles = last.or_else(|| ALL.lock().iter().find(|handles| is_its(handles)).cloned());
    let handle = pick(handles.as_ref().expect("hosts know only clients that were opened"));
    let _ = LAST.try_with(|last| last.set(handles));
    handle as *mut T
}

impl PjRtClient {
    /// Gives a new client to the host, and frees the device handles of those that are gone.
    pub fn open(client: Arc<Client>) -> *mut Self {
        let owner = Arc::downgrade(&client);
        let device = |index| PjRtDevice::new(Arc::new(DeviceOf(owner.clone(), index))) as usize;
        let devices = (0..client.devices().count()).map(device).collect();
        let (handle, mut all) = (Self::new(client), ALL.lock());
        for gone in all.extract_if(.., |handles| handles.owner.strong_count() == 0) {
            gone.devices.iter().for_each(|&device| PjRtDevice::free(device as *const _));
        }
        all.push(Arc::new(Handles { owner, client: handle as usize, devices }));
        handle
    }

    pub fn of(client: &Arc<Client>) -> *mut Self {
        look_up(client, |handles| handles.client)
    }
}

impl PjRtDevice {
    pub fn of(device: &Device) -> *mut Self {
        look_up(&device.client, |handles| handles.devices[device.index()])
    }

    #[inline]
    pub fn device(handle: *const Self) -> Result<Device> {
        let DeviceOf(client, index) = &*Self::get(handle)?;
        let client = client
            .upgrade()
            .ok_or_else(|| error!(InvalidArgument, "the device's client has been freed"))?;
        Ok(Device::new(client, *index))
    }

    /// The device, which must be one of `client`'s.
    #[inline]
    pub fn device_of(client: *const PjRtClient, handle: *const Self) -> Result<Device> {
        let (client, device) = (PjRtClient::get(client)?, Self::device(handle)?);
        if !Arc::ptr_eq(&client, &device.client) {
            bail!(InvalidArgument, "the device {device} belongs to another client");
        }
        Ok(device)
    }
}
