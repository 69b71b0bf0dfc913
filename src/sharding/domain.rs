//! The part of an array that each device holds.

use std::ops::Range;

use super::tiles::{Axis, row_major, simplify, walk};
use super::{Form, Sharding, ShardingKind};
use crate::error::Result;
use crate::runtime::Shape;

/// A box of an array's elements: IFRT's index domain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Domain {
    pub origin: Vec<i64>,
    pub dims: Vec<i64>,
}

impl Domain {
    /// The box of this size at an array's start.
    pub fn corner(dims: &[i64]) -> Self {
        Self { origin: vec![0; dims.len()], dims: dims.into() }
    }

    /// The box's bytes in a row-major `array`, as few and as long runs as can be.
    pub fn runs(&self, array: &Shape) -> impl Iterator<Item = Range<usize>> + use<> {
        let element = array.element_type().bytes() as i64;
        let whole = row_major(&[array.dims(), &[element]].concat());
        let start: i64 = whole.iter().zip(&self.origin).map(|(axis, at)| axis.stride * at).sum();
        let sizes = self.dims.iter().chain([&element]);
        let mut axes =
            simplify(whole.iter().zip(sizes).map(|(&axis, &size)| Axis { size, ..axis }));
        let length = axes.pop_if(|axis| axis.stride == 1).map_or(1, |axis| axis.size);
        let runs = walk(axes).take_while(move |_| length > 0);
        runs.map(move |offset| (start + offset) as usize..(start + offset + length) as usize)
    }
}

impl Sharding {
    /// The boxes of an array of size `dims` on each of so many `devices`. Where a dimension does not
    /// divide evenly, the last boxes are smaller or empty.
    pub fn domains(&self, dims: &[i64], devices: usize) -> Result<Vec<Domain>> {
        self.check_devices(devices)?;
        let mut domains = vec![Domain::corner(dims); devices];
        let Some(tiles) = self.tiles() else { return Ok(domains) };
        let (tile, axes) = (self.tile_dims(dims)?, row_major(&tiles.dims));
        for (place, device) in (0..).zip(tiles.devices()) {
            let domain = &mut domains[device as usize];
            for (dim, &size) in dims.iter().enumerate() {
                let index = place / axes[dim].stride % axes[dim].size;
                domain.origin[dim] = size.min(tile[dim].saturating_mul(index));
                domain.dims[dim] = tile[dim].min(size - domain.origin[dim]);
            }
        }
        Ok(domains)
    }

    /// Into how many parts it cuts each dimension of an array of this rank.
    pub fn cuts(&self, rank: usize) -> Result<Vec<i64>> {
        let Some(tiles) = self.tiles() else { return Ok(vec![1; rank]) };
        let cuts = &tiles.dims[..tiles.dims.len() - self.subgroups().len()];
        if cuts.len() != rank {
            bail!(
                InvalidArgument,
                "the sharding {self} is for {} dimensions, and the array has {rank}",
                cuts.len()
            );
        }
        Ok(cuts.into())
    }

    /// The size of the largest box, to which a program pads them all.
    pub fn tile_dims(&self, dims: &[i64]) -> Result<Vec<i64>> {
        if let Some(size) = dims.iter().find(|&&size| size < 0) {
            bail!(InvalidArgument, "one of the array's dimensions is {size}");
        }
        let tile = |(&size, cuts): (&i64, i64)| (size as u64).div_ceil(cuts as u64) as i64;
        Ok(dims.iter().zip(self.cuts(dims.len())?).map(tile).collect())
    }

    /// Refuses one that is not for a single array on so many devices.
    pub fn check_devices(&self, devices: usize) -> Result<()> {
        let fits = match &self.form {
            Form::Tuple(_) | Form::Unknown => {
                bail!(InvalidArgument, "the sharding {self} does not place an array")
            }
            Form::Tiled { tiles, .. } => {
                let is_there = |device: i64| device < devices as i64;
                tiles.count() == devices as i64 && tiles.devices().into_iter().all(is_there)
            }
            // On one device, XLA takes the number for that device's id.
            Form::Maximal(device) => devices == 1 || *device < devices as i64,
            _ => true,
        };
        if !fits {
            bail!(InvalidArgument, "the sharding {self} is not for {devices} devices");
        }
        Ok(())
    }

    /// Whether devices with the same box may hold different values.
    pub fn varies(&self) -> bool {
        let varies =
            |kind: &ShardingKind| matches!(kind, ShardingKind::Manual | ShardingKind::Unreduced);
        varies(&self.kind()) || self.subgroups().iter().any(varies)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::pjrt::ElementType;
    use crate::sharding::ShardingProto;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_runs_of_all_tiles_cover_each_byte_once(
            sizes in prop::collection::vec((0i64..7, 1i64..4), 1..4),
            element in prop::sample::select(&[ElementType::U8, ElementType::F32]),
        ) {
            let (dims, cuts): (Vec<_>, Vec<_>) = sizes.into_iter().unzip();
            let devices = cuts.iter().product();
            let sharding = Sharding::from_proto(&ShardingProto {
                kind: ShardingKind::Tiled as i32,
                tile_assignment_dimensions: cuts,
                tile_assignment_devices: (0..devices).rev().collect(),
                ..Default::default()
            }).unwrap();
            let shape = Shape::new(element, &dims).unwrap();
            let domains = sharding.domains(&dims, devices as usize).unwrap();
            let mut bytes: Vec<_> = domains.iter().flat_map(|domain| domain.runs(&shape)).flatten().collect();
            bytes.sort_unstable();
            prop_assert_eq!(bytes, Vec::from_iter(0..shape.bytes()));
        }
    }
}
