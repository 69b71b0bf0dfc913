//! A checked sharding, in the normal form that XLA's `HloSharding` has.

use super::{ShardingKind as Kind, ShardingProto, Tiles};
use crate::error::{Context, Result};
use crate::proto::xla_data::OpMetadata;

/// The kinds of subgroup, in the order in which XLA keeps them.
const SUBGROUPS: [Kind; 3] = [Kind::Manual, Kind::Unreduced, Kind::Replicated];

/// Equality ignores the metadata.
#[derive(Clone, Debug)]
pub struct Sharding {
    pub form: Form,
    /// A shard group's type and id.
    pub(super) group: Option<(i32, i64)>,
    pub(super) metadata: Vec<OpMetadata>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Replicated,
    /// All of it is on this one device.
    Maximal(i64),
    Tuple(Vec<Sharding>),
    /// The tiles have a dimension for each of the array's, and then one for each subgroup.
    Tiled {
        tiles: Tiles,
        subgroups: Vec<Kind>,
    },
    /// Each device has an array of its own.
    Manual,
    Unknown,
    /// The devices' arrays have yet to be combined.
    Unreduced,
}

impl From<Form> for Sharding {
    fn from(form: Form) -> Self {
        Self { form, group: None, metadata: Vec::new() }
    }
}

impl PartialEq for Sharding {
    fn eq(&self, other: &Self) -> bool {
        self.form == other.form && self.group == other.group
    }
}

impl Sharding {
    pub fn from_proto(proto: &ShardingProto) -> Result<Self> {
        Self::read(proto).context(|| "cannot use the sharding")
    }

    fn read(proto: &ShardingProto) -> Result<Self> {
        if proto.named_sharding.is_some() {
            bail!(Unimplemented, "it has XLA's named form; give it as tiles");
        }
        let form = match Kind::try_from(proto.kind) {
            Ok(Kind::Replicated) => Form::Replicated,
            Ok(Kind::Maximal) => match proto.tile_assignment_devices[..] {
                [device] if device >= 0 => Form::Maximal(device),
                _ => bail!(InvalidArgument, "it is maximal, and does not name one device"),
            },
            Ok(Kind::Tuple) => {
                Form::Tuple(proto.tuple_shardings.iter().map(Self::read).collect::<Result<_>>()?)
            }
            Ok(Kind::Tiled) => tiled(Tiles::from_proto(proto)?, &subgroups(proto)?),
            Ok(Kind::Manual) => Form::Manual,
            Ok(Kind::Unknown) => Form::Unknown,
            Ok(Kind::Unreduced) => Form::Unreduced,
            Err(_) => bail!(InvalidArgument, "{} is not a type of sharding", proto.kind),
        };
        let group = proto.is_shard_group.then_some((proto.shard_group_type, proto.shard_group_id));
        Ok(Self { form, group, metadata: proto.metadata.clone() })
    }

    pub fn to_proto(&self) -> ShardingProto {
        let mut proto = self.tiles().map(Tiles::to_proto).unwrap_or_default();
        match &self.form {
            Form::Maximal(device) => proto.tile_assignment_devices = vec![*device],
            Form::Tuple(elements) => {
                proto.tuple_shardings = elements.iter().map(Self::to_proto).collect()
            }
            _ if self.replicates_on_last_tile_dim() => proto.replicate_on_last_tile_dim = true,
            _ => proto.last_tile_dims = self.subgroups().iter().map(|&kind| kind as i32).collect(),
        }
        proto.set_kind(self.kind());
        proto.is_shard_group = self.group.is_some();
        (proto.shard_group_type, proto.shard_group_id) = self.group.unwrap_or_default();
        proto.metadata = self.metadata.clone();
        proto
    }

    pub fn kind(&self) -> Kind {
        match self.form {
            Form::Replicated => Kind::Replicated,
            Form::Maximal(_) => Kind::Maximal,
            Form::Tuple(_) => Kind::Tuple,
            Form::Tiled { .. } => Kind::Tiled,
            Form::Manual => Kind::Manual,
            Form::Unknown => Kind::Unknown,
            Form::Unreduced => Kind::Unreduced,
        }
    }

    /// Whether it, or else each array of a tuple, is of this kind.
    pub fn is(&self, kind: Kind) -> bool {
        match &self.form {
            Form::Tuple(elements) => elements.iter().all(|element| element.is(kind)),
            _ => self.kind() == kind,
        }
    }

    /// As in XLA, a replicated one counts too.
    pub fn is_maximal(&self) -> bool {
        self.is(Kind::Replicated) || self.is(Kind::Maximal)
    }

    /// As in XLA, a tuple of mixed kinds counts too.
    pub fn is_tiled(&self) -> bool {
        let others = [Kind::Manual, Kind::Unknown, Kind::Unreduced];
        !self.is_maximal() && !others.into_iter().any(|kind| self.is(kind))
    }

    pub fn tiles(&self) -> Option<&Tiles> {
        if let Form::Tiled { tiles, .. } = &self.form { Some(tiles) } else { None }
    }

    pub fn subgroups(&self) -> &[Kind] {
        if let Form::Tiled { subgroups, .. } = &self.form { subgroups } else { &[] }
    }

    pub fn replicates_on_last_tile_dim(&self) -> bool {
        self.subgroups() == [Kind::Replicated]
    }

    /// The dimensions and the devices of XLA's array, which is empty for most forms.
    pub fn tile_assignment(&self) -> (Vec<i64>, Vec<i64>) {
        match &self.form {
            Form::Tiled { tiles, .. } => (tiles.dims.clone(), tiles.devices()),
            Form::Maximal(device) => (vec![1], vec![*device]),
            _ => (vec![0], Vec::new()),
        }
    }

    /// How unreduced values combine: the one piece of metadata that XLA's equality heeds.
    pub fn reductions(&self) -> Vec<&str> {
        if let Form::Tuple(elements) = &self.form {
            return elements.iter().flat_map(Self::reductions).collect();
        }
        let named = self.metadata.iter().rfind(|entry| entry.op_type == "sdy::reduction_op");
        vec![named.map_or("SUM", |entry| &entry.op_name)]
    }
}

fn subgroups(proto: &ShardingProto) -> Result<Vec<Kind>> {
    let known = |&code: &i32| {
        let kind = SUBGROUPS.into_iter().find(|&kind| kind as i32 == code);
        kind.ok_or_else(|| error!(InvalidArgument, "{code} is not a type of subgroup"))
    };
    let kinds = match (&proto.last_tile_dims[..], proto.replicate_on_last_tile_dim) {
        (codes, false) => codes.iter().map(known).collect::<Result<_>>()?,
        ([], true) => vec![Kind::Replicated],
        _ => bail!(InvalidArgument, "it has both last_tile_dims and replicate_on_last_tile_dim"),
    };
    if kinds.len() > proto.tile_assignment_dimensions.len() {
        bail!(InvalidArgument, "it has more subgroups than dimensions");
    }
    Ok(kinds)
}

/// Leaves at most one subgroup of each kind, none of size 1, and replicas in ascending order.
fn tiled(mut tiles: Tiles, kinds: &[Kind]) -> Form {
    let rank = tiles.dims.len() - kinds.len();
    let mut dims = tiles.dims[..rank].to_vec();
    let is_whole = dims.iter().all(|&size| size == 1);
    let (mut permutation, mut subgroups) = (Vec::from_iter(0..rank), Vec::new());
    for kind in SUBGROUPS {
        let members = (rank..tiles.dims.len())
            .filter(|&dim| kinds[dim - rank] == kind && tiles.dims[dim] > 1);
        if let Some(size) = members.clone().map(|dim| tiles.dims[dim]).reduce(|a, b| a * b) {
            permutation.extend(members);
            dims.push(size);
            subgroups.push(kind);
        }
    }
    match subgroups[..] {
        [] | [Kind::Replicated] if is_whole => return Form::Replicated,
        [Kind::Manual] if is_whole => return Form::Manual,
        [Kind::Unreduced] if is_whole => return Form::Unreduced,
        _ => tiles.rearrange(&permutation, dims),
    }
    if subgroups.last() == Some(&Kind::Replicated) {
        tiles.sort_groups();
    }
    Form::Tiled { tiles, subgroups }
}
