//! Between Shardy's shardings, which name a mesh's axes, and XLA's, which list tiles.

use super::tiles::{Axis, as_iota, row_major, walk};
use super::{Form, Sharding, ShardingKind, ShardingProto};
use crate::compiler::mlir::shardy::{AxisPart, Mesh};
use crate::error::Result;

/// The walk through the mesh's devices that each of its axes makes, and their number.
fn mesh_axes(mesh: &Mesh) -> Result<(Vec<Axis>, i64)> {
    let sizes = Vec::from_iter(mesh.axes.iter().map(|&(_, size)| size));
    let count = super::tiles::product(&sizes)?;
    if !mesh.devices.is_empty() && mesh.devices.len() as i64 != count {
        bail!(InvalidArgument, "the mesh has {count} places and {} devices", mesh.devices.len());
    }
    Ok((row_major(&sizes), count))
}

impl Sharding {
    pub fn from_shardy(mesh: &Mesh, dimensions: &[Vec<AxisPart>]) -> Result<Self> {
        let (axes, count) = mesh_axes(mesh)?;
        if axes.is_empty() {
            return Ok(mesh
                .devices
                .first()
                .map_or(Form::Replicated, |&only| Form::Maximal(only))
                .into());
        }
        let locate = |&AxisPart { axis, pre_size, size }: &AxisPart| Axis {
            size,
            stride: axes[axis].stride * axes[axis].size / (pre_size * size),
        };
        let mut order: Vec<_> =
            dimensions.iter().flatten().map(locate).filter(|axis| axis.size > 1).collect();
        let mut layout = order.clone();
        layout.sort_by_key(|axis| -axis.stride);
        // What the dimensions leave of the mesh holds replicas.
        let (mut outer, mut replicas) = (count, 1);
        for used in layout.into_iter().chain([Axis { size: 1, stride: 1 }]) {
            let stride = used.size * used.stride;
            if outer % stride != 0 {
                bail!(InvalidArgument, "the sharding uses a part of the mesh twice");
            }
            order.push(Axis { size: outer / stride, stride });
            (outer, replicas) = (used.stride, replicas * (outer / stride));
        }
        order.retain(|axis| axis.size > 1);

        let tiles = dimensions.iter().map(|parts| parts.iter().map(|part| part.size).product());
        let mut proto = ShardingProto {
            tile_assignment_dimensions: tiles.chain([replicas]).collect(),
            replicate_on_last_tile_dim: true,
            ..Default::default()
        };
        proto.set_kind(ShardingKind::Tiled);
        if mesh.devices.is_empty() && count > 1 {
            super::tiles::write_iota(&order, &mut proto);
        } else {
            let device = |place| mesh.devices.get(place as usize).copied().unwrap_or(place);
            proto.tile_assignment_devices = walk(order).map(device).collect();
        }
        Self::from_proto(&proto)
    }

    /// The axes that split each dimension of an array of this rank.
    pub fn to_shardy(&self, mesh: &Mesh, rank: usize) -> Result<Vec<Vec<AxisPart>>> {
        let (axes, count) = mesh_axes(mesh)?;
        let dimensions = match self.tiles() {
            None => Some((0..rank).map(|_| Vec::new()).collect()),
            Some(tiles)
                if tiles.count() == count && tiles.dims.len() == rank + self.subgroups().len() =>
            {
                split(mesh, &axes, &tiles.dims[..rank], &tiles.devices())
            }
            Some(_) => None,
        };
        let means_this = |dimensions: &Vec<_>| {
            Self::from_shardy(mesh, dimensions).is_ok_and(|back| back.form == self.form)
        };
        dimensions.filter(means_this).ok_or_else(|| {
            error!(InvalidArgument, "no Shardy sharding of rank {rank} on this mesh means {self}")
        })
    }
}

fn split(mesh: &Mesh, axes: &[Axis], tiles: &[i64], devices: &[i64]) -> Option<Vec<Vec<AxisPart>>> {
    let places: std::collections::HashMap<_, _> = mesh.devices.iter().zip(0..).collect();
    let place = |device| places.get(device).copied().unwrap_or(*device);
    let replicas = devices.len() / tiles.iter().product::<i64>() as usize;
    let firsts: Vec<_> = devices
        .chunks(replicas)
        .map(|group| group.iter().map(place).min())
        .collect::<Option<_>>()?;
    let dimension = |along: Axis| {
        let steps = as_iota(&Vec::from_iter(walk(vec![along]).map(|tile| firsts[tile as usize])))?;
        Some(steps.into_iter().flat_map(|step| parts(axes, step)).collect())
    };
    row_major(tiles).into_iter().map(dimension).collect()
}

/// Where a walk through the mesh overlaps each of its axes.
fn parts(axes: &[Axis], step: Axis) -> impl Iterator<Item = AxisPart> {
    axes.iter().enumerate().filter_map(move |(axis, whole)| {
        let span = whole.size * whole.stride;
        let (high, low) = (span.min(step.size * step.stride), whole.stride.max(step.stride));
        (high > low).then(|| AxisPart { axis, pre_size: span / high, size: high / low })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mesh(sizes: &[i64], devices: Vec<i64>) -> Mesh {
        Mesh { axes: sizes.iter().map(|&size| (String::new(), size)).collect(), devices }
    }

    #[test]
    fn sub_axes_become_tiles() {
        let part = |axis, pre_size, size| vec![AxisPart { axis, pre_size, size }];
        let (mesh, dimensions) = (mesh(&[2, 4], Vec::new()), [part(1, 2, 2), part(0, 1, 2)]);
        let sharding = Sharding::from_shardy(&mesh, &dimensions).unwrap();
        assert_eq!(sharding.tile_assignment(), (vec![2, 2, 2], vec![0, 2, 4, 6, 1, 3, 5, 7]));
        assert_eq!(sharding.to_shardy(&mesh, 2).unwrap(), dimensions);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whole_axes_come_back(
            order in Just(vec![0usize, 1, 2]).prop_shuffle(),
            homes in prop::collection::vec(0usize..3, 3),
            devices in prop_oneof![Just(Vec::new()), Just(Vec::from_iter(0..24)).prop_shuffle()],
        ) {
            let mesh = mesh(&[2, 3, 4], devices);
            let parts = |dimension| order.iter().filter(|&&axis| homes[axis] == dimension)
                .map(|&axis| AxisPart { axis, pre_size: 1, size: mesh.axes[axis].1 }).collect::<Vec<_>>();
            let dimensions = [parts(0), parts(1)];
            let sharding = Sharding::from_shardy(&mesh, &dimensions).unwrap();
            prop_assert_eq!(sharding.to_shardy(&mesh, 2).unwrap(), dimensions);
        }
    }
}
