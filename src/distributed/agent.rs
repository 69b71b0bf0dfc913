//! A node's connection to the service.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use prost::Message;
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};
use tonic::client::Grpc;
use tonic::codec::CompressionEncoding::Gzip;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

use super::network::Task;
use super::proto::*;
use super::{Service, name_nodes, network, new_incarnation, proto};
use crate::error::{Context, Error, Result};

/// The pause before a request that the network lost is sent again.
const RETRY: Duration = Duration::from_millis(100);

/// Lets the service's own timeout come first, since its error says more.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct AgentOptions {
    pub node: i32,
    pub rpc_timeout: Duration,
    pub join_timeout: Duration,
    pub shutdown_timeout: Duration,
    pub heartbeat_timeout: Duration,
    pub compress: bool,
    pub shutdown_on_drop: bool,
    /// Whether it hears of a failure at once, or at its next heartbeat.
    pub poll_for_errors: bool,
}

pub struct Agent {
    link: Arc<Link>,
    /// Sends the heartbeats. A service in this process must outlive its own node.
    session: OnceLock<(Task, Option<Arc<Service>>)>,
}

/// The part that work on the network thread shares.
struct Link {
    address: String,
    options: AgentOptions,
    grpc: Grpc<Channel>,
    incarnation: u64,
    service: OnceLock<u64>,
    /// How this node's part in the job ended.
    end: SetOnce<Result<()>>,
}

impl Agent {
    /// Nothing is sent before [`Self::connect`].
    pub fn new(address: &str, options: AgentOptions) -> Result<Arc<Self>> {
        let uri = format!("http://{}", network::parse_address(address)?);
        let endpoint = Endpoint::from_shared(uri).expect("the address was parsed");
        let _within = network::runtime()?.enter();
        let mut grpc = Grpc::new(endpoint.connect_lazy()).max_decoding_message_size(MAX_MESSAGE);
        if options.compress {
            grpc = grpc.send_compressed(Gzip);
        }
        let link = Link {
            address: address.into(),
            options,
            grpc: grpc.accept_compressed(Gzip),
            incarnation: new_incarnation(),
            service: OnceLock::new(),
            end: SetOnce::new(),
        };
        Ok(Arc::new(Self { link: Arc::new(link), session: OnceLock::new() }))
    }

    pub fn node(&self) -> i32 {
        self.link.options.node
    }

    /// Waits for the service to come up, and for all nodes to join it.
    pub fn connect(&self) -> Result<()> {
        if self.link.service.get().is_some() {
            bail!(FailedPrecondition, "node {} has connected already", self.node());
        }
        let link = self.link.clone();
        let service = network::run(async move { link.join().await })
            .context(|| format!("node {} cannot connect", self.node()))?;
        self.link.service.get_or_init(|| service);
        let link = self.link.clone();
        let watcher = Task::spawn(async move { link.watch().await })?;
        let _ = self.session.set((watcher, Service::local(service)));
        Ok(())
    }

    /// Waits for all nodes to do the same, and leaves. A node that is not connected has nothing to do.
    pub fn shutdown(&self) -> Result<()> {
        if self.session.get().is_none() {
            return Ok(());
        }
        let link = self.link.clone();
        network::run(async move { link.leave().await })
            .context(|| format!("node {} cannot shut down cleanly", self.node()))
    }

    /// Fails once the job has.
    #[inline]
    pub fn check_peers(&self) -> Result<()> {
        self.link.end.get().cloned().unwrap_or(Ok(())).context(|| "the distributed job has failed")
    }

    /// Fails unless this node is connected.
    pub fn check(&self) -> Result<()> {
        self.check_peers()?;
        if self.session.get().is_none() || self.link.end.initialized() {
            bail!(
                FailedPrecondition,
                "the distributed client of node {} is not connected",
                self.node()
            );
        }
        Ok(())
    }

    /// Waits for some node to set the key.
    pub fn get(&self, key: &str, limit: Duration) -> Result<Vec<u8>> {
        let request = Key { from: self.link.from(), key: key.into() };
        let found: Result<Found> = self.ask("GetKeyValue", request, limit);
        Ok(found.context(|| format!("cannot get the key {key:?}"))?.entry.value)
    }

    pub fn try_get(&self, key: &str) -> Result<Vec<u8>> {
        let request = Key { from: self.link.from(), key: key.into() };
        Ok(self
            .ask::<_, Found>("TryGetKeyValue", request, self.link.options.rpc_timeout)?
            .entry
            .value)
    }

    /// A key keeps its first value.
    pub fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let entry = Entry { key: key.into(), value: value.into() };
        let request = Insert { from: self.link.from(), entry, overwrite: false };
        if request.encoded_len() > MAX_MESSAGE {
            bail!(
                ResourceExhausted,
                "the value of the key {key:?} is over the limit of {MAX_MESSAGE} bytes"
            );
        }
        self.ask("InsertKeyValue", request, self.link.options.rpc_timeout)
    }

    fn ask<Q, A>(&self, method: &'static str, request: Q, limit: Duration) -> Result<A>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        self.check()?;
        let link = self.link.clone();
        network::run(async move {
            tokio::select! {
                biased;
                answer = link.call(method, request) => answer.map_err(|status| link.explain(status)),
                end = link.end.wait() => end.clone().and(Err(error!(Cancelled, "this node has shut down"))),
                () = sleep(limit) => bail!(DeadlineExceeded, "{} gave nothing within {limit:?}", link.name()),
            }
        })
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if self.link.options.shutdown_on_drop
            && let Err(error) = self.shutdown()
        {
            tracing::warn!("{error}");
        }
    }
}

impl Link {
    fn name(&self) -> String {
        format!("the service of node 0 at {}", self.address)
    }

    fn from(&self) -> Incarnations {
        let service = self.service.get().copied().unwrap_or_default();
        Incarnations { node: self.options.node, own: self.incarnation, service }
    }

    fn explain(&self, status: Status) -> Error {
        match (proto::is_network_fault(&status), status.code(), Error::from(status)) {
            (true, _, cause) => error!(Unavailable, "cannot reach {}: {cause}", self.name()),
            (_, tonic::Code::Unimplemented, _) => error!(
                Unimplemented,
                "the server at {} does not speak this version of XLA's coordination protocol",
                self.address
            ),
            (.., error) => error,
        }
    }

    async fn call<Q, A>(&self, method: &str, request: Q) -> Result<A, Status>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let mut grpc = self.grpc.clone();
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let path = format!("{PATH}{method}").try_into().expect("our own path is valid");
        Ok(grpc.unary(Request::new(request), path, ProstCodec::default()).await?.into_inner())
    }

    /// Repeats a call until the service answers, or `limit` has passed. Nothing is returned if the
    /// service has the request and is silent.
    async fn insist<Q, A>(&self, method: &str, request: Q, limit: Duration) -> Option<Result<A>>
    where
        Q: Message + Clone + 'static,
        A: Message + Default + 'static,
    {
        let mut fault = None;
        let attempts = async {
            loop {
                let mut call = std::pin::pin!(self.call(method, request.clone()));
                // A refused connection fails quickly, so a call that lasts has got through.
                let answer = match timeout(RETRY, &mut call).await {
                    Ok(answer) => answer,
                    Err(_) => {
                        fault = None;
                        call.await
                    }
                };
                match answer {
                    Err(status) if proto::is_network_fault(&status) => fault = Some(status),
                    answer => return answer,
                }
                sleep(RETRY).await;
            }
        };
        let answer = timeout(limit, attempts).await.ok().or(fault.map(Err));
        answer.map(|answer| answer.map_err(|status| self.explain(status)))
    }

    /// Returns the service's incarnation.
    async fn join(&self) -> Result<u64> {
        let request = Register { node: self.options.node, incarnation: self.incarnation };
        let limit = self.options.join_timeout;
        if let Some(answer) = self.insist("RegisterTask", request, limit).await {
            return answer.map(|ServiceIncarnation { service }| service);
        }
        match timeout(Duration::from_secs(1), self.missing_nodes()).await {
            Ok(Some(nodes)) => {
                bail!(DeadlineExceeded, "{} did not connect within {limit:?}", name_nodes(nodes))
            }
            _ => bail!(DeadlineExceeded, "{} did not answer within {limit:?}", self.name()),
        }
    }

    /// The service tells its incarnation, which this question needs, when it refuses a wrong one.
    async fn missing_nodes(&self) -> Option<Vec<i32>> {
        let ask = |service| {
            let from = Incarnations { service, ..self.from() };
            self.call::<_, Tasks>("WatchTasks", Watch { from, version: -1 })
        };
        let ServiceIncarnation { service } = proto::payload(&ask(0).await.err()?, OTHER_SERVICE)?;
        let tasks = ask(service).await.ok()?.tasks;
        let mut missing: Vec<_> =
            tasks.iter().filter(|task| task.incarnation == 0).map(|task| task.node).collect();
        missing.sort_unstable();
        Some(missing).filter(|missing| !missing.is_empty())
    }

    async fn leave(&self) -> Result<()> {
        if let Some(end) = self.end.get() {
            return end.clone();
        }
        let request = FromNode { from: self.from(), node: self.options.node };
        let limit = self.options.shutdown_timeout;
        let outcome = tokio::select! {
            biased;
            answer = self.call("ShutdownTask", request) => answer.map_err(|status| self.explain(status)),
            end = self.end.wait() => end.clone(),
            () = sleep(limit + GRACE) => Err(error!(DeadlineExceeded, "not all nodes shut down within {limit:?}")),
        };
        let _ = self.end.set(outcome.clone());
        outcome
    }

    /// Runs until this node leaves or the job fails. XLA would abort the process then.
    async fn watch(&self) {
        let error = tokio::select! {
            _ = self.end.wait() => return,
            error = self.send_heartbeats() => error,
            Some(error) = self.poll_for_error(), if self.options.poll_for_errors => error,
        };
        tracing::error!("the distributed job has failed: {error}");
        let _ = self.end.set(Err(error));
    }

    async fn send_heartbeats(&self) -> Error {
        let request =
            Heartbeat { from: self.from(), incarnation: self.incarnation, node: self.options.node };
        let limit = self.options.heartbeat_timeout;
        let pause = limit / 4;
        loop {
            sleep(pause).await;
            match self.insist::<_, ()>("Heartbeat", request.clone(), limit - pause).await {
                Some(Ok(())) => {}
                Some(Err(error)) => return error,
                None => {
                    return error!(Unavailable, "{} has not answered for {limit:?}", self.name());
                }
            }
        }
    }

    /// Whether the service has gone or is only out of reach, the heartbeats will tell.
    async fn poll_for_error(&self) -> Option<Error> {
        let request = FromNode { from: self.from(), node: self.options.node };
        let error = self.insist::<_, ()>("PollForError", request, Duration::MAX).await?.err()?;
        (error.code != crate::error::Code::Cancelled).then_some(error)
    }
}
