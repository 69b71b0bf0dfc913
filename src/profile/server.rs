//! XLA's `ProfilerService`, through which xprof captures a profile of a running process.
//!
//! Anybody who reaches the port may ask. So it is on the loopback interface only, and the files go
//! back in the answer, for the asker to write.

use std::convert::Infallible;
use std::sync::mpsc;
use std::time::Duration;

use prost::Message;
use tokio::sync::oneshot;
use tonic::Status;
use tonic::body::Body;
use tower::service_fn;

use super::{Session, TRACE_FILE, XSPACE_FILE, chrome};
use crate::distributed::network::{self, Task};
use crate::distributed::service::{listen, unary};
use crate::error::{Context, Result};
use crate::proto::profiler::{ProfileOptions, ProfileRequest, ProfileResponse, ToolData};

/// It stops listening when this is dropped.
pub struct Server {
    task: Option<Task>,
    /// Its sender goes with the listening socket.
    closed: Option<oneshot::Receiver<()>>,
}

impl Server {
    pub fn start(port: i32) -> Result<Self> {
        if !(1..=i32::from(u16::MAX)).contains(&port) {
            bail!(InvalidArgument, "the port must be from 1 to 65535, and is {port}");
        }
        let (address, _within) = (format!("127.0.0.1:{port}"), network::runtime()?.enter());
        let incoming = listen(&address)
            .context(|| format!("the profiler server cannot listen on {address}"))?;
        let serving =
            tonic::transport::Server::builder().serve_with_incoming(service_fn(answer), incoming);
        let (open, closed) = oneshot::channel();
        let task = Task::spawn(async { drop((serving.await, open)) })?;
        Ok(Self { task: Some(task), closed: Some(closed) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.task.take());
        if let Some(closed) = self.closed.take() {
            let _ = network::run(async { Ok(closed.await) });
        }
    }
}

async fn answer(call: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    Ok(match call.uri().path() {
        "/tensorflow.ProfilerService/Profile" => unary(call, profile).await,
        _ => Status::unimplemented("this server only takes profiles of a set length").into_http(),
    })
}

/// The network thread must not wait for a plugin's tracer.
async fn profile(request: ProfileRequest) -> Result<ProfileResponse, Status> {
    let ((_asking, given_up), (sender, response)) = (mpsc::channel(), oneshot::channel());
    let thread = std::thread::Builder::new().name("reactant-capture".into());
    thread.spawn(move || sender.send(capture(request.opts, &given_up)))?;
    Ok(response.await.map_err(|_| Status::internal("the capture failed"))??)
}

fn capture(options: ProfileOptions, given_up: &mpsc::Receiver<()>) -> Result<ProfileResponse> {
    let mut state = Session::start_with(&options)?.0.into_inner();
    let _ = given_up.recv_timeout(Duration::from_millis(options.duration_ms));
    state.stop();
    let mut trace = Vec::new();
    chrome::write_compressed(&state.space, &mut trace)?;
    let files = [(XSPACE_FILE, state.space.encode_to_vec()), (TRACE_FILE, trace)];
    let tool_data = files.map(|(name, data)| ToolData { name: name.into(), data });
    Ok(ProfileResponse { tool_data: tool_data.into() })
}
