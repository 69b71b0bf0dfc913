//! XLA's coordination protocol, through which the processes of one job find and watch each other.

mod agent;
mod barrier;
mod callbacks;
mod cluster;
pub mod network;
mod proto;
pub mod service;
mod store;

use std::sync::Arc;

pub use agent::{Agent, AgentOptions};
pub use callbacks::offer_store;
pub use cluster::ServiceOptions;
pub use service::Service;

use crate::error::Result;

/// This process's place in a job.
#[derive(Clone)]
pub struct Node {
    pub id: i32,
    pub count: i32,
    /// Its connection to the others, if there are any.
    pub agent: Option<Arc<Agent>>,
}

impl Node {
    pub const ALONE: Self = Self { id: 0, count: 1, agent: None };

    pub fn new(id: i32, count: i32, agent: Option<Arc<Agent>>) -> Result<Self> {
        if !(0..count).contains(&id) {
            bail!(
                InvalidArgument,
                "node_id must be from 0 to num_nodes - 1, and is {id} of {count}"
            );
        }
        match agent {
            _ if count == 1 => Ok(Self::ALONE),
            None => {
                bail!(InvalidArgument, "{count} nodes need a distributed client, and it is NULL")
            }
            Some(agent) if agent.node() != id => bail!(
                InvalidArgument,
                "node_id is {id}, and the distributed client is that of node {}",
                agent.node()
            ),
            Some(agent) => agent.check().map(|()| Self { id, count, agent: Some(agent) }),
        }
    }
}

/// "node 3" or "nodes 1, 2", kept short enough for a gRPC header.
fn name_nodes(nodes: impl IntoIterator<Item = i32>) -> String {
    const SHOWN: usize = 16;
    let nodes: Vec<_> = nodes.into_iter().map(|node| node.to_string()).collect();
    match nodes.len() {
        1 => format!("node {}", nodes[0]),
        ..=SHOWN => format!("nodes {}", nodes.join(", ")),
        count => format!("nodes {} and {} more", nodes[..SHOWN].join(", "), count - SHOWN),
    }
}

/// A number that tells this start of a node or service from any other. It is never 0.
fn new_incarnation() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id()).max(1)
}
