//! Moving arrays between the host and devices, and from one placement to another.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Array, Placement};
use crate::error::Result;
use crate::host::collector;
use crate::runtime::buffer::transfer::staging;
use crate::runtime::{Buffer, Device, Shape};
use crate::sharding::Domain;

impl Array {
    /// Cuts up `data`, which is the whole array.
    pub fn from_host(shape: Arc<Shape>, placement: Arc<Placement>, data: &[u8]) -> Result<Self> {
        collector::with_room(|| {
            Self::from_host_without_collecting(shape.clone(), placement.clone(), data)
        })
    }

    /// For hosts that have let go of arrays which they still mean to use.
    pub(super) fn from_host_without_collecting(
        shape: Arc<Shape>,
        placement: Arc<Placement>,
        data: &[u8],
    ) -> Result<Self> {
        let parts = placement.local_parts(shape.dims())?;
        let shard = |(device, domain): &(&Device, Domain)| {
            upload_part(device, &shape, data, domain)?.into_memory(&placement.memory_kind)
        };
        Ok(Self { shards: parts.iter().map(shard).collect::<Result<_>>()?, shape, placement })
    }

    /// Each of `pieces` is a shard's shape and data, and the places among the placement's devices
    /// in this process that get it.
    pub fn from_host_shards(
        dims: &[i64],
        placement: Arc<Placement>,
        pieces: &[(Arc<Shape>, &[u8], &[i64])],
    ) -> Result<Self> {
        let parts = placement.local_parts(dims)?;
        let mut arrays = vec![None; parts.len()];
        for (shape, data, places) in pieces {
            for &place in *places {
                let Some(array @ None) = arrays.get_mut(place as usize) else {
                    let count = parts.len();
                    bail!(
                        InvalidArgument,
                        "shard {place} is given twice, or is none of the {count}"
                    );
                };
                let device = parts[place as usize].0.clone();
                let single = Placement::single(device, Some(placement.memory_kind.clone()))?;
                *array = Some(Self::from_host(shape.clone(), single.into(), data)?.into());
            }
        }
        Self::assemble(dims, placement, &Vec::from_iter(arrays.into_iter().flatten()), true)
    }

    /// Waits for it, and gathers all of it into `to`.
    pub fn read(&self, to: &mut [u8]) -> Result<()> {
        // A failure on any device is the whole array's.
        self.shards.iter().try_for_each(|shard| shard.ready_storage().map(drop))?;
        let (mut missing, mut seen) = (to.len(), HashSet::new());
        for (shard, domain) in self.valid_shards()? {
            if seen.insert(domain.clone()) {
                download_part(shard, &domain, &self.shape, to)?;
                missing -= shard.shape.bytes();
            }
        }
        if missing > 0 {
            bail!(
                FailedPrecondition,
                "parts of the {} array belong to other processes. Replicate it, or read its shards",
                self.shape
            );
        }
        Ok(())
    }

    pub fn reshard_all(
        arrays: &[Arc<Self>],
        to: &Arc<Placement>,
        donate: bool,
    ) -> Result<Vec<Self>> {
        let copies = arrays.iter().map(|array| array.reshard(to.clone())).collect::<Result<_>>()?;
        if donate {
            arrays.iter().for_each(|array| array.mark_donated());
        }
        Ok(copies)
    }

    /// The same array on other devices, in other memory or cut in another way. A shard that it
    /// already has goes from device to device, and any other by way of the host.
    fn reshard(&self, placement: Arc<Placement>) -> Result<Self> {
        let parts = placement.local_parts(self.shape.dims())?;
        let sources = self.sources(&placement, &parts)?;
        let whole = if sources.iter().any(Option::is_none) { self.to_vec()? } else { Vec::new() };
        let shard = |((device, domain), source): (&(&Device, Domain), Option<&Buffer>)| {
            let shard = match source {
                Some(shard) if shard.device == **device => shard.share(),
                Some(shard) => shard.copy_to(device),
                None => collector::with_room(|| upload_part(device, &self.shape, &whole, domain)),
            };
            shard?.into_memory(&placement.memory_kind)
        };
        let shards = parts.iter().zip(sources).map(shard).collect::<Result<_>>()?;
        Ok(Self { shape: self.shape.clone(), placement, shards })
    }

    /// For each of the `parts` of `placement`, the nearest shard that is just that part.
    fn sources(
        &self,
        placement: &Placement,
        parts: &[(&Device, Domain)],
    ) -> Result<Vec<Option<&Buffer>>> {
        let is_same_cut =
            self.placement.sharding == placement.sharding && self.shards.len() == parts.len();
        if is_same_cut && placement.sharding.varies() {
            return Ok(self.shards.iter().map(|shard| Some(&**shard)).collect());
        }
        let mut holders = HashMap::<_, Vec<&Buffer>>::new();
        for (shard, domain) in self.valid_shards()? {
            holders.entry(domain).or_default().push(shard);
        }
        let nearest = |(device, domain): &(&Device, Domain)| {
            holders.get(domain)?.iter().copied().min_by_key(|shard| shard.device != **device)
        };
        Ok(parts.iter().map(nearest).collect())
    }

    fn to_vec(&self) -> Result<Vec<u8>> {
        let mut data = staging(&self.shape)?;
        self.read(&mut data).map(|()| data)
    }

    /// The shards that are parts of the whole, and which parts they are.
    fn valid_shards(&self) -> Result<impl Iterator<Item = (&Arc<Buffer>, Domain)>> {
        let placement = &self.placement;
        if placement.sharding.varies() && placement.devices.len() > 1 {
            bail!(
                InvalidArgument,
                "with the sharding {}, each device has values of its own. Disassemble the array",
                placement.sharding
            );
        }
        let domains = placement.local_parts(self.shape.dims())?.into_iter().map(|part| part.1);
        Ok(self
            .shards
            .iter()
            .zip(domains)
            .filter(|(shard, _)| placement.is_valid_on(&shard.device)))
    }
}

/// A copy that is padded with zeros, or cut short, in each dimension.
pub fn resized(buffer: &Buffer, shape: &Arc<Shape>) -> Result<Arc<Buffer>> {
    if shape.bytes() < buffer.shape.bytes() {
        let (data, part) = (buffer.to_vec()?, Domain::corner(shape.dims()));
        return collector::with_room(|| upload_part(&buffer.device, &buffer.shape, &data, &part));
    }
    let mut data = staging(shape)?;
    download_part(buffer, &Domain::corner(buffer.shape.dims()), shape, &mut data)?;
    Buffer::from_host(&buffer.device, shape.clone(), &data)
}

/// Uploads a box of `data`, which has the shape `whole`.
fn upload_part(device: &Device, whole: &Shape, data: &[u8], part: &Domain) -> Result<Arc<Buffer>> {
    let shape = Shape::new(whole.element_type(), &part.dims)?;
    let data = match part.runs(whole).next() {
        Some(run) if run.len() == shape.bytes() => Cow::from(&data[run]),
        None => Cow::default(),
        Some(first) => {
            let mut packed = staging(&shape)?;
            for (to, run) in packed.chunks_mut(first.len()).zip(part.runs(whole)) {
                to.copy_from_slice(&data[run]);
            }
            packed.into()
        }
    };
    Buffer::from_host_without_collecting(device, shape.into(), &data)
}

/// Downloads `shard` into a box of `to`, which has the shape `whole`.
fn download_part(shard: &Buffer, part: &Domain, whole: &Shape, to: &mut [u8]) -> Result<()> {
    match part.runs(whole).next() {
        Some(run) if run.len() == shard.shape.bytes() => shard.read(0, &mut to[run])?,
        None => shard.read(0, &mut [])?,
        Some(first) => {
            for (from, run) in shard.to_vec()?.chunks(first.len()).zip(part.runs(whole)) {
                to[run].copy_from_slice(from);
            }
        }
    }
    Ok(())
}
