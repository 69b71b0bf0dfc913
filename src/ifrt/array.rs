//! An array that spans devices, put together from single ones and taken apart again.
//!
//! No host can write to an array. So arrays share memory freely, and the donation of shared memory
//! falls back to a copy.

use std::sync::Arc;

use super::Placement;
use crate::error::{Context, Result};
use crate::runtime::{Buffer, Shape};

pub struct Array {
    /// That of the whole array.
    pub shape: Arc<Shape>,
    pub placement: Arc<Placement>,
    /// One for each of the placement's devices in this process, of just the size of its domain.
    pub(super) shards: Vec<Arc<Buffer>>,
}

impl Array {
    /// A copy of a buffer, to which hosts can still write.
    pub fn from_buffer(buffer: &Buffer) -> Result<Self> {
        let placement = Placement::single(buffer.device.clone(), None)?;
        Ok(Self::single(buffer.copy_to(&buffer.device)?, placement))
    }

    fn single(shard: Arc<Buffer>, placement: Placement) -> Self {
        Self { shape: shard.shape.clone(), placement: placement.into(), shards: vec![shard] }
    }

    /// Joins an array for each of the placement's devices in this process, in their order.
    pub fn assemble(
        dims: &[i64],
        placement: Arc<Placement>,
        arrays: &[Arc<Self>],
        donate: bool,
    ) -> Result<Self> {
        let parts = placement.local_parts(dims)?;
        let Some(first) = arrays.first().filter(|_| arrays.len() == parts.len()) else {
            bail!(
                InvalidArgument,
                "the sharding has {} devices in this process, and there are {} shards",
                parts.len(),
                arrays.len()
            );
        };
        let (element_type, mut shards) = (first.shape.element_type(), Vec::new());
        for (index, (array, (device, domain))) in arrays.iter().zip(parts).enumerate() {
            let [on] = &array.placement.devices[..] else {
                bail!(InvalidArgument, "shard {index} is itself on several devices");
            };
            device.require(on, || format!("shard {index}"))?;
            let expected = Shape::new(element_type, &domain.dims)?;
            if *array.shape != expected {
                bail!(
                    InvalidArgument,
                    "shard {index} should be {expected}, and is {}",
                    array.shape
                );
            }
            let shard = array.shards[0].share().context(|| format!("shard {index}"))?;
            shards.push(shard.into_memory(&placement.memory_kind)?);
        }
        let shape = Shape::new(element_type, dims)?.into();
        if donate {
            arrays.iter().for_each(|array| array.mark_donated());
        }
        Ok(Self { shape, placement, shards })
    }

    /// An array for each of its devices in this process. With `all`, there must be no others.
    pub fn disassemble(&self, all: bool, donate: bool) -> Result<Vec<Self>> {
        if all && self.shards.len() < self.placement.devices.len() {
            bail!(InvalidArgument, "some of the array's shards belong to other processes");
        }
        let single = |shard: &Arc<Buffer>| {
            let kind = Some(self.placement.memory_kind.clone());
            Ok(Self::single(shard.share()?, Placement::single(shard.device.clone(), kind)?))
        };
        let arrays = self.shards.iter().map(single).collect::<Result<_>>()?;
        if donate {
            self.mark_donated();
        }
        Ok(arrays)
    }

    /// An array that outlives the donation of this one.
    pub fn copy(&self) -> Result<Self> {
        let shards = self.shards.iter().map(|shard| shard.share()).collect::<Result<_>>()?;
        Ok(Self { shape: self.shape.clone(), placement: self.placement.clone(), shards })
    }

    /// Lets go of its memory, and from then on counts as donated.
    pub(super) fn mark_donated(&self) {
        for shard in &self.shards {
            let _storage = shard.storage.lock().take();
        }
    }
}
