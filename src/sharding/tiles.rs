//! A tile assignment: an array of device numbers.

use std::collections::{HashSet, VecDeque};

use super::ShardingProto;
use crate::error::Result;

const MAX_DEVICES: i64 = 1 << 20;

/// One dimension of a walk through memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Axis {
    pub size: i64,
    pub stride: i64,
}

/// The axes of a row-major array.
pub(super) fn row_major(dims: &[i64]) -> Vec<Axis> {
    let mut stride = 1;
    let axis = |&size: &i64| {
        let axis = Axis { size, stride };
        stride *= size;
        axis
    };
    let mut axes: Vec<_> = dims.iter().rev().map(axis).collect();
    axes.reverse();
    axes
}

/// The same walk on the fewest axes.
pub(super) fn simplify(axes: impl IntoIterator<Item = Axis>) -> Vec<Axis> {
    let mut simple = Vec::<Axis>::new();
    for axis in axes.into_iter().filter(|axis| axis.size != 1) {
        match simple.last_mut() {
            Some(outer) if outer.stride == axis.size * axis.stride => {
                *outer = Axis { size: outer.size * axis.size, stride: axis.stride }
            }
            _ => simple.push(axis),
        }
    }
    simple
}

/// Each offset on a walk whose last axis varies fastest.
pub(super) fn walk(axes: Vec<Axis>) -> impl Iterator<Item = i64> {
    (0..axes.iter().map(|axis| axis.size).product()).map(move |step: i64| {
        let advance = |(rest, offset), axis: &Axis| {
            (rest / axis.size, offset + rest % axis.size * axis.stride)
        };
        axes.iter().rev().fold((step, 0), advance).1
    })
}

#[derive(Clone, Debug)]
pub struct Tiles {
    pub dims: Vec<i64>,
    order: Order,
}

#[derive(Clone, Debug, PartialEq)]
enum Order {
    /// 0, 1, 2, ..., reshaped and transposed: the offsets on a simplified walk.
    Iota(Vec<Axis>),
    Listed(Vec<i64>),
}

impl Tiles {
    pub(super) fn from_proto(proto: &ShardingProto) -> Result<Self> {
        let (dims, listed) = (&proto.tile_assignment_dimensions, &proto.tile_assignment_devices);
        let (order, devices) = if proto.iota_reshape_dims.is_empty() {
            let mut seen = HashSet::new();
            if let Some(device) = listed.iter().find(|&&device| device < 0 || !seen.insert(device))
            {
                bail!(InvalidArgument, "its device {device} is negative or has two tiles");
            }
            (Order::Listed(listed.clone()), listed.len() as i64)
        } else if listed.is_empty() {
            let devices = product(&proto.iota_reshape_dims)?;
            (Order::Iota(transpose(&proto.iota_reshape_dims, &proto.iota_transpose_perm)?), devices)
        } else {
            bail!(InvalidArgument, "it has both a list of devices and an iota");
        };
        let tiles = product(dims)?;
        if tiles != devices {
            bail!(InvalidArgument, "it has {tiles} tiles and {devices} devices");
        }
        Ok(Self { dims: dims.clone(), order })
    }

    pub(super) fn to_proto(&self) -> ShardingProto {
        let mut proto =
            ShardingProto { tile_assignment_dimensions: self.dims.clone(), ..Default::default() };
        match &self.order {
            Order::Listed(devices) => proto.tile_assignment_devices = devices.clone(),
            Order::Iota(axes) => write_iota(axes, &mut proto),
        }
        proto
    }

    pub fn count(&self) -> i64 {
        self.dims.iter().product()
    }

    /// The device of each tile, in row-major order.
    pub fn devices(&self) -> Vec<i64> {
        match &self.order {
            Order::Iota(axes) => walk(axes.clone()).collect(),
            Order::Listed(devices) => devices.clone(),
        }
    }

    /// Takes the dimensions in the order `permutation`, and then reshapes them to `dims`.
    pub(super) fn rearrange(&mut self, permutation: &[usize], dims: Vec<i64>) {
        if !permutation.is_sorted() {
            self.order = match self.axes_along(&self.dims) {
                Some(along) => {
                    Order::Iota(simplify(permutation.iter().flat_map(|&dim| along[dim].clone())))
                }
                None => {
                    let (axes, devices) = (row_major(&self.dims), self.devices());
                    let places = walk(simplify(permutation.iter().map(|&dim| axes[dim])));
                    Order::Listed(places.map(|place| devices[place as usize]).collect())
                }
            };
        }
        self.dims = dims;
    }

    /// Sorts the devices along the last dimension.
    pub(super) fn sort_groups(&mut self) {
        let size = *self.dims.last().unwrap_or(&1);
        self.order = match self.axes_along(&[self.count() / size, size]) {
            Some(mut along) => {
                along[1].sort_by_key(|axis| -axis.stride);
                Order::Iota(simplify(along.concat()))
            }
            None => {
                let mut devices = self.devices();
                devices.chunks_mut(size as usize).for_each(<[_]>::sort_unstable);
                Order::Listed(devices)
            }
        };
    }

    /// Deals an iota's axes out among `dims`, if each of those is made of whole factors of them.
    fn axes_along(&self, dims: &[i64]) -> Option<Vec<Vec<Axis>>> {
        let Order::Iota(axes) = &self.order else { return None };
        let mut left = VecDeque::from(axes.clone());
        let deal = |&(mut size): &i64| {
            let mut dealt = Vec::new();
            while size > 1 {
                let mut axis = left.pop_front()?;
                if size % axis.size != 0 {
                    let rest = (axis.size % size == 0).then_some(axis.size / size)?;
                    left.push_front(Axis { size: rest, ..axis });
                    axis = Axis { size, stride: axis.stride * rest };
                }
                size /= axis.size;
                dealt.push(axis);
            }
            Some(dealt)
        };
        dims.iter().map(deal).collect()
    }
}

impl PartialEq for Tiles {
    fn eq(&self, other: &Self) -> bool {
        self.dims == other.dims && (self.order == other.order || self.devices() == other.devices())
    }
}

/// No axis may have size 1.
pub(super) fn write_iota(axes: &[Axis], proto: &mut ShardingProto) {
    let mut reshaped = axes.to_vec();
    reshaped.sort_by_key(|axis| -axis.stride);
    let place = |axis| reshaped.iter().take_while(|&other| other != axis).count();
    proto.iota_transpose_perm = axes.iter().map(|axis| place(axis) as i32).collect();
    proto.iota_reshape_dims = reshaped.iter().map(|axis| axis.size).collect();
}

pub(super) fn product(dims: &[i64]) -> Result<i64> {
    if let Some(size) = dims.iter().find(|&&size| size < 1) {
        bail!(InvalidArgument, "one of its dimensions is {size}");
    }
    let product = dims.iter().fold(1i64, |product, &size| product.saturating_mul(size));
    if product > MAX_DEVICES {
        bail!(InvalidArgument, "it has more than the limit of {MAX_DEVICES} devices");
    }
    Ok(product)
}

fn transpose(dims: &[i64], permutation: &[i32]) -> Result<Vec<Axis>> {
    let mut sorted = permutation.to_vec();
    sorted.sort_unstable();
    if !sorted.into_iter().eq(0..dims.len() as i32) {
        bail!(InvalidArgument, "{permutation:?} is no permutation of its iota's dimensions");
    }
    let axes = row_major(dims);
    Ok(simplify(permutation.iter().map(|&dim| axes[dim as usize])))
}

/// The simplified walk that visits `devices`, if there is one.
pub(super) fn as_iota(devices: &[i64]) -> Option<Vec<Axis>> {
    let (mut axes, mut step) = (Vec::new(), 1);
    while let Some(&stride) = devices.get(step) {
        let run = devices.iter().step_by(step).zip(0..);
        let size = run.take_while(|&(&device, index)| device == index * stride).count();
        if size < 2 {
            return None;
        }
        axes.insert(0, Axis { size: size as i64, stride });
        step *= size;
    }
    walk(axes.clone()).eq(devices.iter().copied()).then_some(axes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn iotas() -> impl Strategy<Value = (Vec<i64>, Vec<i32>)> {
        prop::collection::vec(1i64..5, 1..5).prop_flat_map(|dims| {
            let permutation = Just(Vec::from_iter(0..dims.len() as i32)).prop_shuffle();
            (Just(dims), permutation)
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_iota_is_found_again_in_its_devices((dims, permutation) in iotas()) {
            let axes = transpose(&dims, &permutation).unwrap();
            prop_assert_eq!(as_iota(&Vec::from_iter(walk(axes.clone()))), Some(axes));
        }

        #[test]
        fn an_iota_is_rearranged_as_its_list_is((dims, permutation) in iotas()) {
            let iota = Tiles { order: Order::Iota(transpose(&dims, &permutation).unwrap()), dims };
            let listed = Tiles { order: Order::Listed(iota.devices()), dims: iota.dims.clone() };
            let reversed = Vec::from_iter((0..iota.dims.len()).rev());
            let [iota, listed] = [iota, listed].map(|mut tiles| {
                tiles.rearrange(&reversed, tiles.dims.clone());
                tiles.sort_groups();
                tiles.devices()
            });
            prop_assert_eq!(iota, listed);
        }
    }
}
