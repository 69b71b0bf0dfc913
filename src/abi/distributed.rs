//! Jobs of many processes.

use std::ffi::{c_char, c_int};
use std::time::Duration;

use super::boundary::{guard, guard_free};
use super::convert::{slice, text};
use super::handle::{Handle, handle};
use crate::distributed::{Agent, AgentOptions, Node, Service, ServiceOptions};
use crate::error::Result;

/// One process's connection to the service.
pub struct HeldDistributedRuntimeClient;
handle!(HeldDistributedRuntimeClient => Agent, "a distributed client");

/// The coordination service of a job, which node 0 runs.
pub struct DistributedRuntimeService;
handle!(DistributedRuntimeService => Service, "a distributed service");

/// A timeout that is not positive has its default, which is XLA's.
#[repr(C)]
pub struct DistributedRuntimeClientOptions {
    pub node_id: i32,
    /// For setting or looking up a key. The default is 120.
    pub rpc_timeout_in_seconds: i32,
    /// For connecting. The default is 3600.
    pub init_timeout_in_seconds: i32,
    /// The default is 5.
    pub shutdown_timeout_in_minutes: i32,
    /// How long the service may be silent. Give the service the same. The default is 100.
    pub heartbeat_timeout_in_seconds: i32,
    pub use_compression: bool,
    /// Whether a client that is still connected when it is destroyed shuts down first.
    pub shutdown_on_destruction: bool,
    /// Whether it hears of a failure at once, or at its next heartbeat.
    pub poll_for_error_from_service_at_startup: bool,
    /// Not used: the service decides.
    pub recoverable: bool,
}

/// A timeout that is not positive has its default, which is XLA's.
#[repr(C)]
pub struct DistributedRuntimeServiceOptions {
    pub num_nodes: i32,
    /// Whether the others go on when a node fails, and let it join again.
    pub recoverable: bool,
    /// How long a node may be silent. The default is 100.
    pub heartbeat_timeout_in_seconds: i32,
    /// The default is 60.
    pub cluster_register_timeout_in_minutes: i32,
    /// The default is 5.
    pub shutdown_timeout_in_minutes: i32,
}

fn seconds(given: i32, default: u64) -> Duration {
    Duration::from_secs(if given > 0 { given as u64 } else { default })
}

fn minutes(given: i32, default: u64) -> Duration {
    seconds(given, default) * 60
}

/// The place in a job that a host asks a client for. One node needs no distributed client.
pub(super) fn node(
    node_id: c_int,
    num_nodes: c_int,
    client: *const HeldDistributedRuntimeClient,
) -> Result<Node> {
    let agent =
        (num_nodes > 1 && !client.is_null()).then(|| HeldDistributedRuntimeClient::get(client));
    Node::new(node_id, num_nodes, agent.transpose()?)
}

/// Makes a client of the service at `host:port`, and does not connect yet. Free it with
/// `free_distributed_runtime_client`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn GetDistributedRuntimeClientWithOptions(
    c_address: *const c_char,
    options: *const DistributedRuntimeClientOptions,
) -> *mut HeldDistributedRuntimeClient {
    guard(|| {
        let given = &unsafe { slice(options, 1, "options") }?[0];
        let options = AgentOptions {
            node: given.node_id,
            rpc_timeout: seconds(given.rpc_timeout_in_seconds, 120),
            join_timeout: seconds(given.init_timeout_in_seconds, 3600),
            shutdown_timeout: minutes(given.shutdown_timeout_in_minutes, 5),
            heartbeat_timeout: seconds(given.heartbeat_timeout_in_seconds, 100),
            compress: given.use_compression,
            shutdown_on_drop: given.shutdown_on_destruction,
            poll_for_errors: given.poll_for_error_from_service_at_startup,
        };
        Agent::new(&unsafe { text(c_address, "c_address") }?, options).map(Handle::new)
    })
}

/// As `GetDistributedRuntimeClientWithOptions`, for a client that polls for errors and shuts down
/// when it is destroyed. `init_timeout` is in seconds.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn GetDistributedRuntimeClient(
    c_address: *const c_char,
    node_id: i32,
    rpc_timeout_in_seconds: i32,
    init_timeout: i32,
    shutdown_timeout_in_minutes: i32,
    heartbeat_timeout_in_seconds: i32,
    use_compression: bool,
) -> *mut HeldDistributedRuntimeClient {
    let options = DistributedRuntimeClientOptions {
        node_id,
        rpc_timeout_in_seconds,
        init_timeout_in_seconds: init_timeout,
        shutdown_timeout_in_minutes,
        heartbeat_timeout_in_seconds,
        use_compression,
        shutdown_on_destruction: true,
        poll_for_error_from_service_at_startup: true,
        recoverable: false,
    };
    unsafe { GetDistributedRuntimeClientWithOptions(c_address, &options) }
}

/// Frees a client. It is destroyed once no `PjRtClient` uses it, which may wait for the other nodes.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn free_distributed_runtime_client(
    client: *mut HeldDistributedRuntimeClient,
) {
    guard_free(|| HeldDistributedRuntimeClient::free(client))
}

/// Waits for the service to come up and for all nodes to connect. The error names those that do not.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn distributed_runtime_client_connect(
    client: *mut HeldDistributedRuntimeClient,
) {
    guard(|| HeldDistributedRuntimeClient::get(client)?.connect())
}

/// Waits for all nodes to shut down, and disconnects. It fails if the job has.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn distributed_runtime_client_shutdown(
    client: *mut HeldDistributedRuntimeClient,
) {
    guard(|| HeldDistributedRuntimeClient::get(client)?.shutdown())
}

/// Starts the service, which listens on `host:port` and nowhere else. It trusts whoever can reach
/// that. Free it with `free_distributed_runtime_service`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn GetDistributedRuntimeServiceWithOptions(
    c_address: *const c_char,
    options: *const DistributedRuntimeServiceOptions,
) -> *mut DistributedRuntimeService {
    guard(|| {
        let given = &unsafe { slice(options, 1, "options") }?[0];
        let options = ServiceOptions {
            num_nodes: given.num_nodes,
            recoverable: given.recoverable,
            heartbeat_timeout: seconds(given.heartbeat_timeout_in_seconds, 100),
            join_timeout: minutes(given.cluster_register_timeout_in_minutes, 60),
            shutdown_timeout: minutes(given.shutdown_timeout_in_minutes, 5),
        };
        let address = unsafe { text(c_address, "c_address") }?.into_owned();
        Service::start(&address, options).map(Handle::new)
    })
}

/// As `GetDistributedRuntimeServiceWithOptions`, for a job that is not recoverable.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn GetDistributedRuntimeService(
    c_address: *const c_char,
    num_nodes: c_int,
    heartbeat_timeout_in_seconds: i32,
    cluster_register_timeout_in_minutes: i32,
    shutdown_timeout_in_minutes: i32,
) -> *mut DistributedRuntimeService {
    let options = DistributedRuntimeServiceOptions {
        num_nodes,
        recoverable: false,
        heartbeat_timeout_in_seconds,
        cluster_register_timeout_in_minutes,
        shutdown_timeout_in_minutes,
    };
    unsafe { GetDistributedRuntimeServiceWithOptions(c_address, &options) }
}

/// Frees a service. It shuts down once this process's own clients of it are destroyed.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn free_distributed_runtime_service(service: *mut DistributedRuntimeService) {
    guard_free(|| DistributedRuntimeService::free(service))
}

/// Stops the service and closes its port. The job fails for any node that is still connected.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn distributed_runtime_service_shutdown(
    service: *mut DistributedRuntimeService,
) {
    guard(|| DistributedRuntimeService::get(service)?.shutdown())
}
