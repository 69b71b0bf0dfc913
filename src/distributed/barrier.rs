//! Named barriers, which JAX's processes use. Nodes count the rounds of each name.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::SetOnce;
use tokio::time::sleep;
use tonic::Status;

use super::cluster::Cluster;
use super::proto::{Arrive, Cancel, Passed};
use super::{name_nodes, proto};
use crate::error::{Error, Result};

/// The latest round of each.
#[derive(Default)]
pub struct Barriers(Mutex<HashMap<String, Arc<Round>>>);

struct Round {
    number: i64,
    nodes: BTreeSet<i32>,
    late: Mutex<BTreeSet<i32>>,
    outcome: SetOnce<Result<()>>,
}

impl Barriers {
    pub async fn arrive(&self, cluster: &Cluster, request: Arrive) -> Result<Passed, Status> {
        let Arrive { ref name, node, .. } = request;
        let nodes = cluster.group(&request.nodes, node)?;
        // A node that has restarted counts from 0 again.
        let expected =
            Some(request.round).filter(|&round| round != 0 || !cluster.options.recoverable);
        let round = self.round(name, expected, &nodes);
        if expected.is_some_and(|expected| expected != round.number) {
            let (own, current) = (request.round, round.number);
            let error = error!(
                Internal,
                "node {node} is in round {own} of the barrier {name:?}, and the others in round {current}"
            );
            round.end(Err(error.clone()));
            return Err(round.refusal(name, error));
        }
        if nodes != round.nodes {
            round.end(Err(error!(
                InvalidArgument,
                "node {node} lists other nodes for the barrier {name:?} than its peers do"
            )));
        }
        round.late.lock().remove(&node);
        if round.late.lock().is_empty() {
            round.end(Ok(()));
        }

        let limit = Duration::from_millis(request.timeout_ms.max(0) as u64);
        tokio::select! {
            _ = round.outcome.wait() => {}
            error = cluster.failure() => round.end(Err(error)),
            () = sleep(limit) => {
                let late = name_nodes(round.late.lock().clone());
                round.end(Err(error!(DeadlineExceeded, "{late} did not reach the barrier {name:?} within {limit:?}")));
            }
        }
        let outcome = round.outcome.wait().await.clone();
        outcome.map(|()| Passed { round: round.number }).map_err(|error| round.refusal(name, error))
    }

    /// The round that is under way, or a new one if it is over and the caller expects the next.
    fn round(&self, name: &str, expected: Option<i64>, nodes: &BTreeSet<i32>) -> Arc<Round> {
        let start = |number| {
            let late = Mutex::new(nodes.clone());
            Arc::new(Round { number, nodes: nodes.clone(), late, outcome: SetOnce::new() })
        };
        let mut rounds = self.0.lock();
        let round = rounds.entry(name.into()).or_insert_with(|| start(0));
        let next = round.number + 1;
        if round.outcome.initialized() && expected.is_none_or(|expected| expected == next) {
            *round = start(next);
        }
        round.clone()
    }

    pub fn cancel(&self, Cancel { name, round: number, node, .. }: Cancel) -> Result<()> {
        match self.0.lock().get(&name) {
            Some(round) if round.number == number && !round.outcome.initialized() => {
                round.end(Err(error!(Cancelled, "node {node} cancelled the barrier {name:?}")));
                Ok(())
            }
            _ => {
                bail!(FailedPrecondition, "round {number} of the barrier {name:?} is not under way")
            }
        }
    }
}

impl Round {
    /// The first outcome stands.
    fn end(&self, outcome: Result<()>) {
        let _ = self.outcome.set(outcome);
    }

    /// XLA's client takes its count of rounds from the error.
    fn refusal(&self, name: &str, error: Error) -> Status {
        let payload = proto::BarrierError { name: name.into(), round: self.number }.encode_to_vec();
        proto::refusal(error, Some((proto::BARRIER_ERROR, payload)))
    }
}
