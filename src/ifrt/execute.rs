//! Running a program on whole arrays.

use std::ops::Deref;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use super::global_shapes::GlobalShapes;
use super::transfer::resized;
use super::{Array, Placement};
use crate::error::{Context, Result};
use crate::pjrt::ElementType;
use crate::runtime::{Buffer, Device, Executable, Future, Shape};
use crate::sharding::{Form, Sharding, ShardingProto};

/// An executable that also runs on whole arrays.
pub struct ArrayExecutable {
    executable: Arc<Executable>,
    /// Made when it first does.
    plan: OnceCell<Plan>,
}

impl Deref for ArrayExecutable {
    type Target = Arc<Executable>;

    #[inline]
    fn deref(&self) -> &Arc<Executable> {
        &self.executable
    }
}

/// The whole arrays that a program takes and returns.
struct Plan {
    parameters: Vec<Slot>,
    results: Vec<Slot>,
}

struct Slot {
    shape: Arc<Shape>,
    placement: Arc<Placement>,
    /// What the program has on each device.
    padded: Arc<Shape>,
    /// The shard of each device in this process. At an uneven edge it is smaller than `padded`.
    shards: Vec<Arc<Shape>>,
}

impl ArrayExecutable {
    pub fn new(executable: Arc<Executable>) -> Self {
        Self { executable, plan: OnceCell::new() }
    }

    pub fn parameter_shardings(&self) -> Result<Vec<ShardingProto>> {
        let signature = self.signature()?;
        self.shardings(&signature.parameter_shardings, signature.parameters.len())
    }

    pub fn result_shardings(&self) -> Result<Vec<ShardingProto>> {
        self.shardings(&self.signature()?.result_shardings, self.num_results)
    }

    fn shardings(&self, recorded: &[ShardingProto], count: usize) -> Result<Vec<ShardingProto>> {
        let leaves = Vec::from_iter(recorded.iter().flat_map(ShardingProto::leaves).cloned());
        match &leaves[..] {
            _ if self.num_partitions == 1 || count == 0 => Ok(vec![Default::default(); count]),
            _ if leaves.len() == count => Ok(leaves),
            [shared] => Ok(vec![shared.clone(); count]),
            _ => bail!(
                FailedPrecondition,
                "the program has no shardings; compile it with use_spmd_partitioning"
            ),
        }
    }

    /// Runs it on all its devices. The future ends when they all have, or when one fails.
    pub fn execute_arrays(
        &self,
        arguments: &[Arc<Array>],
        donatable: &[u8],
    ) -> Result<(Vec<Array>, Arc<Future>)> {
        self.check_counts(1, arguments.len(), self.num_results)?;
        let plan = self.plan()?;
        for (index, (argument, slot)) in arguments.iter().zip(&plan.parameters).enumerate() {
            slot.check(argument, index)?;
        }
        let mut buffers = Vec::with_capacity(self.devices.len() * arguments.len());
        for (place, device) in self.devices.iter().enumerate() {
            for (index, (argument, slot)) in arguments.iter().zip(&plan.parameters).enumerate() {
                let shard = slot.argument(argument, place, device);
                buffers.push(shard.context(|| format!("argument {index}"))?);
            }
        }
        let launch = self.execute(None, &buffers, donatable)?;
        let results = plan.results.iter().enumerate().map(|(index, slot)| {
            slot.result(launch.results[index..].iter().step_by(self.num_results))
        });
        Ok((results.collect::<Result<_>>()?, Future::all(&launch.futures, None)?))
    }

    fn plan(&self) -> Result<&Plan> {
        self.plan.get_or_try_init(|| {
            let (signature, devices) = (self.signature()?, self.all_devices()?);
            let global = (self.num_partitions > 1).then(|| GlobalShapes::read(self.source.code()));
            let GlobalShapes { parameters, results } = global.flatten().unwrap_or_default();
            let slots = |shapes: &[_], shardings: Vec<_>, global: Vec<Vec<_>>, kinds: Vec<_>| {
                let slot = |(index, (padded, sharding))| {
                    let placement =
                        self.placement(&devices, sharding, kinds.get(index).cloned())?;
                    let global = global.get(index).filter(|_| global.len() == shapes.len());
                    let dims = self.whole_dims(padded, &placement.sharding, global)?;
                    Slot::new(&dims, placement, padded)
                };
                shapes.iter().zip(&shardings).enumerate().map(slot).collect::<Result<Vec<_>>>()
            };
            let kinds = self.pjrt.result_memory_kinds();
            Ok(Plan {
                parameters: slots(
                    &signature.parameters,
                    self.parameter_shardings()?,
                    parameters,
                    Vec::new(),
                )?,
                results: slots(&signature.results, self.result_shardings()?, results, kinds)?,
            })
        })
    }

    fn placement(
        &self,
        devices: &[Device],
        sharding: &ShardingProto,
        memory_kind: Option<Arc<str>>,
    ) -> Result<Placement> {
        let sharding = match devices {
            [only] => return Placement::single(only.clone(), memory_kind),
            _ if self.num_replicas > 1 => Form::Manual.into(),
            _ => Sharding::from_proto(sharding)?,
        };
        Placement::new(devices.into(), memory_kind, sharding.into())
    }

    fn whole_dims(
        &self,
        padded: &Arc<Shape>,
        sharding: &Sharding,
        global: Option<&Vec<i64>>,
    ) -> Result<Vec<i64>> {
        if sharding.tiles().is_none() {
            return Ok(padded.dims().into());
        }
        let fits =
            |dims: &&Vec<i64>| sharding.tile_dims(dims).is_ok_and(|tile| tile == padded.dims());
        if let Some(dims) = global.filter(fits) {
            return Ok(dims.clone());
        }
        // Shardy cuts parameters and results only evenly. GSPMD, which reads this attribute, pads.
        const GSPMD: &[u8] = b"mhlo.sharding";
        if self.source.code().windows(GSPMD.len()).any(|word| word == GSPMD) {
            bail!(
                Unimplemented,
                "cannot tell whether the program's shards of {padded} are padded. Give it as text \
                 with the types of @main written out, or shard it with Shardy"
            );
        }
        let cuts = sharding.cuts(padded.dims().len())?;
        Ok(padded.dims().iter().zip(cuts).map(|(size, cuts)| size * cuts).collect())
    }

    /// Each replica's partitions in turn, those of other processes included.
    fn all_devices(&self) -> Result<Vec<Device>> {
        let count = self.num_replicas * self.num_partitions;
        if self.devices.len() == count {
            return Ok(self.devices.clone());
        }
        let partitions = self.options.device_assignment()?.partitions;
        if partitions.is_empty() || self.devices.is_empty() {
            bail!(
                InvalidArgument,
                "the program needs a device_assignment with a device of this process"
            );
        }
        let ids = (0..self.num_replicas).flat_map(|replica| {
            partitions.iter().filter_map(move |partition| partition.of_replicas.get(replica))
        });
        ids.map(|&id| self.client().device(id as i32)).collect()
    }
}

impl Slot {
    fn new(dims: &[i64], placement: Placement, padded: &Arc<Shape>) -> Result<Self> {
        let shape = |dims: &[i64]| Shape::new(padded.element_type(), dims).map(Arc::new);
        let parts = placement.local_parts(dims)?;
        let shards = parts.iter().map(|(_, domain)| shape(&domain.dims)).collect::<Result<_>>()?;
        Ok(Self {
            shape: shape(dims)?,
            placement: placement.into(),
            padded: padded.clone(),
            shards,
        })
    }

    /// Shards of the right size in the wrong places would give a wrong result.
    fn check(&self, array: &Array, index: usize) -> Result<()> {
        let (wanted, given) = (&*self.placement, &*array.placement);
        if wanted.devices.len() == 1 && given.devices.len() == 1 {
            return Ok(());
        }
        given.require_client(wanted.client(), "it").context(|| format!("argument {index}"))?;
        // Each device's array is its own, however the host thinks of them together.
        let is_free = wanted.sharding.form == Form::Manual;
        let is_token = self.shape.element_type() == ElementType::Token;
        if !is_free && !is_token && array.shape != self.shape {
            bail!(
                InvalidArgument,
                "argument {index} should be {}, and is {}",
                self.shape,
                array.shape
            );
        }
        if wanted.sharding == given.sharding && wanted.devices == given.devices {
            return Ok(());
        }
        let dims = array.shape.dims();
        let parts = given.local_parts(dims)?;
        let has = |device: &Device, domain| {
            let is_there =
                parts.iter().any(|part| part.0 == device && (is_free || part.1 == domain));
            is_there && (given.is_valid_on(device) || !wanted.is_valid_on(device))
        };
        let has_all =
            wanted.local_parts(dims)?.into_iter().all(|(device, domain)| has(device, domain));
        if !has_all || (given.sharding.varies() && !wanted.sharding.varies()) {
            bail!(
                InvalidArgument,
                "argument {index} should have the sharding {}, and has {}",
                wanted.summary(),
                given.summary()
            );
        }
        Ok(())
    }

    /// The buffer for `device`, which has this place among the program's.
    fn argument(&self, array: &Array, place: usize, device: &Device) -> Result<Arc<Buffer>> {
        let is_there = |shard: &&Arc<Buffer>| shard.device == *device;
        let shard = array.shards.get(place).filter(is_there);
        let shard = shard.or_else(|| array.shards.iter().find(is_there)).or(array.shards.first());
        match shard {
            None => bail!(InvalidArgument, "it has no shard in this process"),
            Some(shard) if self.shards[place] == self.padded => Ok(shard.clone()),
            Some(shard) => resized(shard, &self.padded),
        }
    }

    fn result<'a>(&self, buffers: impl Iterator<Item = &'a Arc<Buffer>>) -> Result<Array> {
        let buffers = SmallVec::<[_; 8]>::from_iter(buffers);
        // The program has set its size.
        if let Some(short) = buffers.iter().find(|buffer| buffer.shape != self.padded) {
            if *self.shape != *self.padded || buffers.iter().any(|other| other.shape != short.shape)
            {
                bail!(Unimplemented, "a result of dynamic size must be whole on each device");
            }
            let shards = buffers.iter().copied().cloned().collect();
            return Ok(Array {
                shape: short.shape.clone(),
                placement: self.placement.clone(),
                shards,
            });
        }
        let trim = |(buffer, shape): (&Arc<Buffer>, &Arc<Shape>)| {
            if *shape == self.padded { Ok(buffer.clone()) } else { resized(buffer, shape) }
        };
        let shards = buffers.into_iter().zip(&self.shards).map(trim).collect::<Result<_>>()?;
        Ok(Array { shape: self.shape.clone(), placement: self.placement.clone(), shards })
    }
}
