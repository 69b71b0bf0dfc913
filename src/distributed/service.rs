//! The gRPC server that node 0 runs.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::SetOnce;
use tokio::time::sleep;
use tonic::Status;
use tonic::body::Body;
use tonic::codec::CompressionEncoding::Gzip;
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::barrier::Barriers;
use super::cluster::{Cluster, ServiceOptions};
use super::network::Task;
use super::proto::*;
use super::store::Store;
use super::{network, new_incarnation, proto};
use crate::error::{Context, Result};

type Call = http::Request<Body>;
type Reply = http::Response<Body>;

const MAX_NODES: i32 = 1 << 16;

/// How long a shutdown waits for the last answers to reach the nodes.
const DRAIN: Duration = Duration::from_secs(5);

static LOCAL: Mutex<Vec<Weak<Service>>> = Mutex::new(Vec::new());

pub struct Service {
    state: Arc<State>,
    _server: Task,
}

struct State {
    incarnation: u64,
    cluster: Cluster,
    barriers: Barriers,
    store: Store,
    stopping: SetOnce<()>,
    stopped: SetOnce<()>,
}

impl Service {
    pub fn start(address: &str, options: ServiceOptions) -> Result<Arc<Self>> {
        if !(1..=MAX_NODES).contains(&options.num_nodes) {
            bail!(
                InvalidArgument,
                "num_nodes must be from 1 to {MAX_NODES}, and is {}",
                options.num_nodes
            );
        }
        network::parse_address(address)?;
        let _within = network::runtime()?.enter();
        let incoming = crate::host::blocking(|| listen(address))
            .context(|| format!("the distributed service cannot listen on {address}"))?;
        let state = Arc::new(State {
            incarnation: new_incarnation(),
            cluster: Cluster::new(options),
            barriers: Barriers::default(),
            store: Store::default(),
            stopping: SetOnce::new(),
            stopped: SetOnce::new(),
        });
        let service =
            Arc::new(Self { _server: Task::spawn(state.clone().serve(incoming))?, state });
        let mut local = LOCAL.lock();
        local.retain(|other| other.strong_count() > 0);
        local.push(Arc::downgrade(&service));
        Ok(service)
    }

    /// The service of this incarnation, if it runs in this process.
    pub(super) fn local(incarnation: u64) -> Option<Arc<Self>> {
        let local = LOCAL.lock().clone();
        local.iter().filter_map(Weak::upgrade).find(|local| local.state.incarnation == incarnation)
    }

    /// Ends the calls that are waiting, and closes the port.
    pub fn shutdown(&self) -> Result<()> {
        let state = self.state.clone();
        network::run(async move {
            state.cluster.stop();
            let _ = state.stopping.set(());
            state.stopped.wait().await;
            Ok(())
        })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.shutdown();
    }
}

pub fn listen(address: &str) -> std::io::Result<TcpIncoming> {
    let listener =
        TcpListener::bind(address).or_else(|error| match address.parse::<SocketAddr>() {
            // Reactant.jl says `[::]` for every interface, on machines without IPv6 too.
            Ok(any)
                if any.ip().is_unspecified()
                    && error.raw_os_error() == Some(crate::host::os::NO_SUCH_ADDRESS_FAMILY) =>
            {
                TcpListener::bind((Ipv4Addr::UNSPECIFIED, any.port()))
            }
            _ => Err(error),
        })?;
    listener.set_nonblocking(true)?;
    Ok(TcpIncoming::from(tokio::net::TcpListener::from_std(listener)?).with_nodelay(Some(true)))
}

impl State {
    async fn serve(self: Arc<Self>, incoming: TcpIncoming) {
        let state = self.clone();
        let methods = service_fn(move |call| state.clone().answer(call));
        let stopping = || async { *self.stopping.wait().await };
        tokio::select! {
            _ = Server::builder().serve_with_incoming_shutdown(methods, incoming, stopping()) => {}
            _ = async { stopping().await; sleep(DRAIN).await } => {}
            () = self.cluster.watch_heartbeats() => {}
        }
        let _ = self.stopped.set(());
    }

    async fn answer(self: Arc<Self>, call: Call) -> Result<Reply, Infallible> {
        let state = &*self;
        let Self { cluster, barriers, store, .. } = state;
        let own = &ServiceIncarnation { service: self.incarnation };
        let found = |key: &str, value| Found { entry: Entry { key: key.into(), value } };

        /// Each arm has the request and the answer of a method that only members may call.
        macro_rules! methods {
            ($($name:literal ($request:ident: $type:ty) => $answer:expr,)*) => {
                match call.uri().path().strip_prefix(PATH) {
                    Some("RegisterTask") => unary(call, |Register { node, incarnation }| async move {
                        Ok(cluster.join(node, incarnation).await.map(|()| own.clone())?)
                    }).await,
                    $(Some($name) => unary(call, |$request: $type| async move {
                        state.admit(&$request.from)?;
                        Ok($answer?)
                    }).await,)*
                    _ => Status::unimplemented("XLA's coordination service has no such method").into_http(),
                }
            };
        }
        Ok(methods! {
            "Heartbeat"(r: Heartbeat) => cluster.heartbeat(r.node, r.incarnation).map(|()| own.clone()),
            "PollForError"(r: FromNode) => Err::<(), _>(cluster.failure().await),
            "ShutdownTask"(r: FromNode) => cluster.leave(r.node).await,
            "WatchTasks"(r: Watch) => cluster.tasks(r.version).await,
            "GetAliveTasks"(r: AskAlive) => cluster.alive(r.node, &r.nodes).await,
            "Barrier"(r: Arrive) => barriers.arrive(cluster, r).await,
            "CancelBarrier"(r: Cancel) => barriers.cancel(r),
            "InsertKeyValue"(r: Insert) => store.insert(&r.entry.key, r.entry.value, r.overwrite),
            "GetKeyValue"(r: Key) => state.get(&r.key).await.map(|value| found(&r.key, value)),
            "TryGetKeyValue"(r: Key) => store.try_get(&r.key).map(|value| found(&r.key, value)),
            "IncrementKeyValue"(r: Increment) =>
                store.increment(&r.key, r.amount).map(|sum| found(&r.key, sum)),
            "GetKeyValueDir"(r: Key) =>
                Result::<_>::Ok(Directory { entries: store.list(&r.key), key: r.key }),
            "DeleteKeyValue"(r: Key) => { store.delete(&r.key); Result::<_>::Ok(()) },
        })
    }

    /// Refuses a node that joined an earlier service at this address.
    fn admit(&self, from: &Incarnations) -> Result<(), Status> {
        if from.service == self.incarnation {
            return Ok(());
        }
        let error = error!(Internal, "the service on node 0 has restarted since this node joined");
        let own = ServiceIncarnation { service: self.incarnation };
        Err(proto::refusal(error, Some((OTHER_SERVICE, own.encode_to_vec()))))
    }

    async fn get(&self, key: &str) -> Result<Vec<u8>> {
        tokio::select! {
            biased;
            Ok(value) = self.store.get(key) => Ok(value),
            error = self.cluster.failure() => Err(error),
        }
    }
}

pub async fn unary<Q, A, F>(call: Call, answer: impl Fn(Q) -> F + Send) -> Reply
where
    Q: Message + Default + 'static,
    A: Message + 'static,
    F: Future<Output = Result<A, Status>> + Send,
{
    let method = service_fn(move |request: tonic::Request<Q>| {
        let answer = answer(request.into_inner());
        async { answer.await.map(tonic::Response::new) }
    });
    let grpc = Grpc::new(ProstCodec::default()).accept_compressed(Gzip);
    grpc.max_decoding_message_size(MAX_MESSAGE).unary(method, call).await
}
