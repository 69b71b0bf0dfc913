//! How an array is split among devices: XLA's `OpSharding` and `HloSharding`.

mod domain;
mod hlo;
mod proto;
mod shardy;
mod text;
mod tiles;

pub use domain::Domain;
pub use hlo::{Form, Sharding};
pub use proto::{ShardingKind, ShardingProto};
pub use tiles::Tiles;
