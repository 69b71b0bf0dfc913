//! Shardy's attributes as plain data, and its propagation pipeline.

use super::mlir::*;
use super::pipeline::Pass;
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

    /// A sharding on this mesh, which is called `name`. A priority below 1 is none.
    pub fn make_sharding(
        &self,
        context: MlirContext,
        name: &str,
        dimensions: &[Vec<AxisPart>],
        is_closed: &[bool],
        priorities: &[i64],
    ) -> Result<MlirAttribute> {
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
            context.symbol_reference(name).text(),
            dimensions.join(", ")
        );
        super::mlir::dialects::attribute(context, &text)
    }
}

fn indices(count: isize) -> std::ops::Range<usize> {
    0..count.unsigned_abs()
}

/// Enzyme's operations that move elements only along the dimensions that they are in.
const STENCILS: [&str; 6] =
    ["rotate", "multi_rotate", "multi_slice", "wrap", "extend", "update_without_corners"];

/// Lets shardings propagate through Enzyme's operations, for which the provider has no rules.
pub fn add_rules(module: MlirOperation) -> Result<()> {
    let is_stencil = |op: &MlirOperation| {
        op.name().strip_prefix("enzymexla.").is_some_and(|name| STENCILS.contains(&name))
    };
    for op in module.descendants().into_iter().filter(is_stencil) {
        let shape = (op.result_count() > 0)
            .then(|| op.result(0).ty().shape())
            .flatten()
            .unwrap_or_default();
        // Shardy names factors from `i` to `z`.
        if !(1..=18).contains(&shape.len()) {
            continue;
        }
        let factors: Vec<_> = ('i'..).take(shape.len()).map(String::from).collect();
        let sizes: Vec<_> =
            factors.iter().zip(shape).map(|(name, size)| format!("{name}={size}")).collect();
        let [operands, results] = [op.operand_count(), op.result_count()].map(|count| {
            vec![format!("[{}]", factors.join(", ")); count.unsigned_abs()].join(", ")
        });
        let rule =
            format!("#sdy.op_sharding_rule<({operands})->({results}) {{{}}}>", sizes.join(", "));
        op.set_attribute(
            "sdy.sharding_rule",
            super::mlir::dialects::attribute(op.context(), &rule)?,
        );
    }
    Ok(())
}

pub struct Propagation {
    pub keep_sharding_rules: bool,
    pub conservative: bool,
    pub debug_origins: bool,
}

impl Propagation {
    /// The parts of `sdy-propagation-pipeline`, which in the provider takes no options.
    pub fn passes(&self) -> Vec<Pass> {
        let Self { keep_sharding_rules, conservative, debug_origins } = self;
        let options = format!(
            "{{keep-sharding-rules={keep_sharding_rules} conservative-propagation={conservative} \
             debug-sharding-origins={debug_origins}}}"
        );
        vec![
            Pass::new("sdy-import-pipeline", String::new()),
            Pass::new("sdy-user-priority-propagate", options),
            Pass::new("sdy-export-pipeline", String::new()),
        ]
    }
}
