//! Shardy's shardings and its propagation pipeline.

use std::sync::Arc;

use crate::abi::boundary::guard;
use crate::abi::convert::{count, slice};
use crate::abi::handle::Handle as _;
use crate::abi::sharding_hlo::HloSharding;
use crate::compiler::mlir::shardy::Mesh;
use crate::compiler::mlir::*;
use crate::compiler::pass_manager;
use crate::compiler::rewrite::propagation::Propagation;
use crate::sharding::Sharding;

/// XLA's form of a `#sdy.sharding` on a `#sdy.mesh`. Free it with `free_hlo_sharding`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn hloShardingFromTensorShardingAttr(
    sharding: MlirAttribute,
    mesh: MlirAttribute,
) -> *mut HloSharding {
    guard(|| {
        let mesh = Mesh::read(mesh)?;
        Ok(HloSharding::new(Arc::new(Sharding::from_shardy(
            &mesh,
            &mesh.read_sharding(sharding)?,
        )?)))
    })
}

/// A sharding as a `#sdy.sharding` on the mesh whose name is the string `mesh_name`. The two arrays
/// have an entry for each dimension, and a priority below 1 is none. A sharding that does not
/// follow the mesh's axes is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn hloShardingToTensorShardingAttr(
    context: MlirContext,
    sharding: *mut HloSharding,
    mesh_name: MlirAttribute,
    mesh: MlirAttribute,
    rank: i64,
    is_closed: *const bool,
    priority: *const i64,
) -> MlirAttribute {
    guard(|| unsafe {
        let (mesh, rank) = (Mesh::read(mesh)?, count(rank, "rank")?);
        let (is_closed, priority) =
            (slice(is_closed, rank, "is_closed")?, slice(priority, rank, "priority")?);
        let dimensions = HloSharding::get(sharding)?.to_shardy(&mesh, rank)?;
        mesh.make_sharding(context.checked()?, mesh_name, &dimensions, is_closed, priority)
    })
}

/// Adds Shardy's propagation to a pass manager. Shardy inlines no calls, whatever `skip_inline` is.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn addSdyPropagationPipeline(
    manager: MlirOpPassManager,
    keep_sharding_rules: u8,
    conservative_propagation: u8,
    debug_sharding_origins: u8,
    debug_propagation_edge_sharding: u8,
    skip_convert_to_reshard: u8,
    _skip_inline: u8,
    enable_insert_explicit_collectives: u8,
) {
    guard(|| {
        let propagation = Propagation {
            keep_sharding_rules: keep_sharding_rules != 0,
            conservative: conservative_propagation != 0,
            debug_origins: debug_sharding_origins != 0,
            debug_edges: debug_propagation_edge_sharding != 0,
            keep_constraints: skip_convert_to_reshard != 0,
            explicit_collectives: enable_insert_explicit_collectives != 0,
        };
        pass_manager::add(manager, propagation.passes(pass_manager::context(manager)?)?)
    })
}
