//! What the service knows of its nodes: who has joined, who is alive and who has left.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::{name_nodes, proto};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct ServiceOptions {
    pub num_nodes: i32,
    /// Whether the others go on when a node fails, and let it join again.
    pub recoverable: bool,
    pub heartbeat_timeout: Duration,
    pub join_timeout: Duration,
    pub shutdown_timeout: Duration,
}

pub struct Cluster {
    pub options: ServiceOptions,
    /// Wakes its waiters only for a change that one could be waiting for.
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    members: Vec<Member>,
    version: i64,
    /// Whether all nodes have joined, at some time.
    started: bool,
    /// What has ended the job for all nodes.
    failure: Option<Error>,
    roll_calls: Vec<RollCall>,
}

#[derive(Clone)]
struct Member {
    phase: Phase,
    incarnation: u64,
    heard: Instant,
}

#[derive(Clone, PartialEq)]
enum Phase {
    Absent,
    Joining,
    Connected,
    Leaving,
    Failed(Error),
}

/// Nodes that wait to agree on which of `nodes` are alive.
struct RollCall {
    nodes: BTreeSet<i32>,
    present: BTreeSet<i32>,
    answer: Arc<OnceLock<proto::Alive>>,
}

impl Cluster {
    pub fn new(options: ServiceOptions) -> Self {
        let member = Member { phase: Phase::Absent, incarnation: 0, heard: Instant::now() };
        let members = vec![member; options.num_nodes as usize];
        Self { options, state: watch::Sender::new(State { members, ..State::default() }) }
    }

    /// The nodes that a request lists. No list means all.
    pub fn group(&self, nodes: &[i32], caller: i32) -> Result<BTreeSet<i32>> {
        nodes.iter().chain([&caller]).try_for_each(|&node| self.index(node).map(drop))?;
        if nodes.is_empty() {
            return Ok((0..self.options.num_nodes).collect());
        }
        if !nodes.contains(&caller) {
            bail!(InvalidArgument, "node {caller} is not among the nodes that it waits for");
        }
        Ok(nodes.iter().copied().collect())
    }

    fn index(&self, node: i32) -> Result<usize> {
        let count = self.options.num_nodes;
        if !(0..count).contains(&node) {
            bail!(InvalidArgument, "there is no node {node}: the service has {count} nodes");
        }
        Ok(node as usize)
    }

    /// Returns when all nodes have joined.
    pub async fn join(&self, node: i32, incarnation: u64) -> Result<()> {
        let index = self.index(node)?;
        self.state.send_if_modified(|state| {
            let Member { phase, incarnation: before, .. } = &state.members[index];
            let is_replaced = *before != incarnation && *phase != Phase::Absent;
            if is_replaced && *phase != Phase::Joining && !self.options.recoverable {
                let error = error!(
                    Aborted,
                    "node {node} joined twice: it has restarted, or two processes have its id"
                );
                state.fail(&[node], error, false);
                return true;
            }
            state.members[index] =
                Member { phase: Phase::Joining, incarnation, heard: Instant::now() };
            state.started |= state.all_in(Phase::Joining);
            if state.started {
                state.advance(Phase::Joining, Phase::Connected);
            }
            state.started || is_replaced
        });
        let joined = self.until(|state| match &state.members[index] {
            _ if state.failure.is_some() => None,
            member if member.incarnation != incarnation => {
                Some(Err(error!(AlreadyExists, "another process has joined as node {node}")))
            }
            member => (member.phase != Phase::Joining).then_some(Ok(())),
        });
        let limit = self.options.join_timeout;
        timeout(limit, joined)
            .await
            .unwrap_or_else(|_| self.give_up(Phase::Joining, "connect", limit))?
    }

    /// Returns when all nodes are leaving, so that none loses a peer that it still needs.
    pub async fn leave(&self, node: i32) -> Result<()> {
        let index = self.index(node)?;
        self.state.send_if_modified(|state| {
            if state.members[index].phase == Phase::Connected || self.options.recoverable {
                state.members[index].phase = Phase::Leaving;
            }
            let may_go = self.options.recoverable || state.all_in(Phase::Leaving);
            if may_go {
                state.advance(Phase::Leaving, Phase::Absent);
            }
            may_go
        });
        let left = self.until(|state| (state.members[index].phase == Phase::Absent).then_some(()));
        let limit = self.options.shutdown_timeout;
        timeout(limit, left)
            .await
            .unwrap_or_else(|_| self.give_up(Phase::Leaving, "shut down", limit))
    }

    /// Ends the job, since some nodes have not reached `phase`.
    fn give_up<T>(&self, phase: Phase, action: &str, limit: Duration) -> Result<T> {
        let late: Vec<_> = self.state.borrow().nodes(|member| member.phase != phase).collect();
        let error = error!(
            DeadlineExceeded,
            "{} did not {action} within {limit:?}",
            name_nodes(late.clone())
        );
        self.state.send_modify(|state| state.fail(&late, error.clone(), false));
        Err(error)
    }

    pub fn heartbeat(&self, node: i32, incarnation: u64) -> Result<()> {
        let index = self.index(node)?;
        self.state.send_if_modified(|state| {
            if state.members[index].incarnation == incarnation {
                state.members[index].heard = Instant::now();
            }
            false
        });
        let state = self.state.borrow();
        match (&state.failure, &state.members[index]) {
            (Some(error), _) | (_, Member { phase: Phase::Failed(error), .. }) => {
                Err(error.clone())
            }
            (_, member) if member.incarnation != incarnation => {
                bail!(Aborted, "another process has joined as node {node}")
            }
            _ => Ok(()),
        }
    }

    /// Fails the nodes that fall silent. It never returns.
    pub async fn watch_heartbeats(&self) {
        let limit = self.options.heartbeat_timeout;
        loop {
            sleep(Duration::from_millis(100)).await;
            self.state.send_if_modified(|state| {
                let is_silent =
                    |member: &Member| member.is_alive() && member.heard.elapsed() > limit;
                let silent: Vec<_> = state.nodes(is_silent).collect();
                if !silent.is_empty() {
                    let nodes = name_nodes(silent.clone());
                    let error = error!(
                        Unavailable,
                        "{nodes} sent no heartbeat for {limit:?}, and may have crashed"
                    );
                    state.fail(&silent, error, self.options.recoverable);
                }
                !silent.is_empty()
            });
        }
    }

    /// Waits for the job to fail.
    pub async fn failure(&self) -> Error {
        let Err(error) = self.until(|_| None::<std::convert::Infallible>).await;
        error
    }

    /// Ends every wait. XLA's client takes this code to mean that nothing has gone wrong yet.
    pub fn stop(&self) {
        let error = error!(Cancelled, "the service on node 0 has shut down");
        self.state.send_modify(|state| state.fail(&[], error, false));
    }

    /// The state of every node, once its version is another than `seen`.
    pub async fn tasks(&self, seen: i64) -> Result<proto::Tasks> {
        let describe = |(node, member): (i32, &Member)| {
            let mut task =
                proto::Task { node, incarnation: member.incarnation, ..Default::default() };
            task.state = if member.is_alive() { proto::CONNECTED } else { proto::DISCONNECTED };
            if let Phase::Failed(Error { code, message }) = &member.phase {
                (task.state, task.error_code) = (proto::FAILED, *code as i32);
                task.error_message = message.clone();
            }
            task
        };
        let list = |state: &State| proto::Tasks {
            tasks: (0..).zip(&state.members).map(describe).collect(),
            version: state.version,
        };
        self.until(|state| (state.version != seen).then(|| list(state))).await
    }

    /// Which of `nodes` are alive. All those that are must ask, and they get the same answer.
    pub async fn alive(&self, node: i32, nodes: &[i32]) -> Result<proto::Alive> {
        let nodes = self.group(nodes, node)?;
        let mut answer = Arc::default();
        self.state.send_if_modified(|state| {
            let calls = &mut state.roll_calls;
            let index = calls.iter().position(|call| call.nodes == nodes).unwrap_or_else(|| {
                calls.push(RollCall { nodes, present: BTreeSet::new(), answer: Arc::default() });
                calls.len() - 1
            });
            calls[index].present.insert(node);
            answer = calls[index].answer.clone();
            state.answer_roll_calls();
            answer.get().is_some()
        });
        self.until(|_| answer.get().cloned()).await
    }

    /// Waits for `ready` to give something, unless the job fails.
    async fn until<T>(&self, mut ready: impl FnMut(&State) -> Option<T>) -> Result<T> {
        let (mut receiver, mut outcome) = (self.state.subscribe(), None);
        let has_ended = |state: &State| {
            outcome = ready(state).map(Ok).or_else(|| state.failure.clone().map(Err));
            outcome.is_some()
        };
        drop(receiver.wait_for(has_ended).await);
        outcome.expect("the sender outlives this borrow of it")
    }
}

impl Member {
    fn is_alive(&self) -> bool {
        matches!(self.phase, Phase::Connected | Phase::Leaving)
    }
}

impl State {
    fn nodes(&self, test: impl Fn(&Member) -> bool) -> impl Iterator<Item = i32> {
        (0..).zip(&self.members).filter(move |(_, member)| test(member)).map(|(node, _)| node)
    }

    fn all_in(&self, phase: Phase) -> bool {
        self.members.iter().all(|member| member.phase == phase)
    }

    fn advance(&mut self, from: Phase, to: Phase) {
        for member in self.members.iter_mut().filter(|member| member.phase == from) {
            (member.phase, member.heard) = (to.clone(), Instant::now());
        }
        self.version += 1;
        self.answer_roll_calls();
    }

    fn fail(&mut self, nodes: &[i32], error: Error, recoverable: bool) {
        for &node in nodes {
            self.members[node as usize].phase = Phase::Failed(error.clone());
        }
        if !recoverable {
            self.failure.get_or_insert(error);
        }
        self.version += 1;
        self.answer_roll_calls();
    }

    fn answer_roll_calls(&mut self) {
        let member = |node: i32| &self.members[node as usize];
        self.roll_calls.retain(|call| {
            let alive = call.nodes.iter().copied().filter(|&node| member(node).is_alive());
            let is_complete = alive.clone().all(|node| call.present.contains(&node));
            if is_complete {
                let (nodes, incarnations) =
                    alive.map(|node| (node, member(node).incarnation)).unzip();
                call.answer.get_or_init(|| proto::Alive { nodes, incarnations });
            }
            !is_complete
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::distributed::network::run;

    fn cluster(num_nodes: i32) -> Cluster {
        let limit = Duration::from_millis(20);
        Cluster::new(ServiceOptions {
            num_nodes,
            recoverable: false,
            heartbeat_timeout: limit,
            join_timeout: limit,
            shutdown_timeout: limit,
        })
    }

    #[test]
    fn every_node_that_joins_hears_who_did_not() {
        let outcomes = run(async {
            let cluster = cluster(20);
            let (first, second) = tokio::join!(cluster.join(0, 7), cluster.join(2, 8));
            Ok([first, second, cluster.join(1, 9).await])
        });
        for outcome in outcomes.unwrap() {
            let message = outcome.unwrap_err().message;
            assert!(message.starts_with("nodes 1, 3, 4,"), "{message}");
            assert!(message.ends_with("17 and 2 more did not connect within 20ms"), "{message}");
        }
    }

    #[test]
    fn a_node_that_does_not_shut_down_is_named() {
        let outcome = run(async {
            let cluster = cluster(2);
            tokio::try_join!(cluster.join(0, 7), cluster.join(1, 8))?;
            cluster.leave(0).await
        });
        assert_eq!(outcome.unwrap_err().message, "node 1 did not shut down within 20ms");
    }
}
