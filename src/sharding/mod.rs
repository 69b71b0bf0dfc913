//! How an array is split among devices: XLA's `OpSharding` and `HloSharding`.

mod domain;
mod hlo;
mod shardy;
mod text;
mod tiles;

pub use domain::Domain;
pub use hlo::{Form, Sharding};
pub use tiles::Tiles;

pub use crate::proto::xla_data::{ShardingKind, ShardingProto};
