//! Shardy's attributes as plain data.

use super::*;
use crate::error::Result;

pub struct Mesh {
    /// Each axis's name and size, the slowest first.
    pub axes: Vec<(String, i64)>,
    /// Empty if the devices are 0, 1, 2 and so on.
    pub devices: Vec<i64>,
}

/// An axis of a mesh, or the part of one that follows a part of size `pre_size`.
#[derive(Debug, PartialEq)]
pub struct AxisPart {
    pub axis: usize,
    pub pre_size: i64,
    pub size: i64,
}

impl Mesh {
    pub fn read(mesh: MlirAttribute) -> Result<Self> {
        if !mesh.checked()?.is_mesh() {
            bail!(InvalidArgument, "{} is not a Shardy mesh", mesh.text());
        }
        let axis = |axis: MlirAttribute| {
            (axis.mesh_axis_name().text().into_owned(), axis.mesh_axis_size())
        };
        Ok(Self {
            axes: indices(mesh.mesh_axis_count())
                .map(|index| axis(mesh.mesh_axis(index)))
                .collect(),
            devices: (0..mesh.mesh_device_count()).map(|index| mesh.mesh_device(index)).collect(),
        })
    }

    /// The axes that split each dimension of a tensor.
    pub fn read_sharding(&self, sharding: MlirAttribute) -> Result<Vec<Vec<AxisPart>>> {
        if !sharding.checked()?.is_sharding() {
            bail!(InvalidArgument, "{} is not a Shardy sharding", sharding.text());
        }
        let part = |reference: MlirAttribute| {
            let name = reference.split_axis_name().text();
            let Some(axis) = self.axes.iter().position(|(other, _)| *other == name) else {
                bail!(InvalidArgument, "the mesh has no axis {name:?}");
            };
            let whole = self.axes[axis].1;
            let sub_axis = reference.sub_axis().non_null();
            let (pre_size, size) = sub_axis
                .map_or((1, whole), |part| (part.sub_axis_pre_size(), part.sub_axis_size()));
            if pre_size < 1 || size < 1 || whole % pre_size.saturating_mul(size) != 0 {
                bail!(InvalidArgument, "{} does not divide its axis", reference.text());
            }
            Ok(AxisPart { axis, pre_size, size })
        };
        indices(sharding.dimension_count())
            .map(|index| sharding.dimension(index))
            .map(|dimension| {
                indices(dimension.split_count()).map(|index| part(dimension.split(index))).collect()
            })
            .collect()
    }

    /// A sharding on this mesh, which is called by the string `name`. A priority below 1 is none.
    pub fn make_sharding(
        &self,
        context: MlirContext,
        name: MlirAttribute,
        dimensions: &[Vec<AxisPart>],
        is_closed: &[bool],
        priorities: &[i64],
    ) -> Result<MlirAttribute> {
        if !name.checked()?.is_string() {
            bail!(InvalidArgument, "mesh_name is {}, which is not a string", name.text());
        }
        let part = |&AxisPart { axis, pre_size, size }: &AxisPart| {
            let (name, whole) = (context.string(&self.axes[axis].0).text(), self.axes[axis].1);
            if size == whole { name } else { format!("{name}:({pre_size}){size}") }
        };
        let dimension = |((parts, &is_closed), &priority): ((&Vec<_>, &bool), _)| {
            let items: Vec<_> =
                parts.iter().map(part).chain((!is_closed).then(|| "?".into())).collect();
            let priority = if priority > 0 { format!("p{priority}") } else { String::new() };
            format!("{{{}}}{priority}", items.join(", "))
        };
        let dimensions: Vec<_> =
            dimensions.iter().zip(is_closed).zip(priorities).map(dimension).collect();
        let text = format!(
            "#sdy.sharding<{}, [{}]>",
            context.symbol_reference(&name.string().text()).text(),
            dimensions.join(", ")
        );
        attributes::parse(context, &text)
    }
}

fn indices(count: isize) -> std::ops::Range<usize> {
    0..count.unsigned_abs()
}
