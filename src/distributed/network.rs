//! The one thread that does all networking, and how other threads wait for it.

use std::sync::Arc;

use http::uri::Authority;
use once_cell::sync::OnceCell;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use crate::error::{Context, Result};
use crate::host::fork;
use crate::host::os;
use crate::host::wait::Signal;

pub fn runtime() -> Result<&'static Handle> {
    static RUNTIME: OnceCell<Handle> = OnceCell::new();
    let start = || {
        fork::watch();
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("reactant-network".into());
        let serve = move || {
            os::survive_closed_sockets();
            runtime.block_on(std::future::pending::<()>())
        };
        thread.spawn(serve).map(|_| handle)
    };
    RUNTIME.get_or_try_init(start).context(|| "cannot start the network thread")
}

/// Work on the network thread, which ends when this is dropped.
pub struct Task(AbortHandle);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Result<Self> {
        Ok(Self(runtime()?.spawn(work).abort_handle()))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs `work` on the network thread and waits for it. Ctrl-C in Julia cancels it.
pub fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    /// Wakes the caller even if the work panics.
    struct Done(Arc<Signal>);
    impl Drop for Done {
        fn drop(&mut self) {
            self.0.set();
        }
    }
    let (signal, (sender, mut result)) = (Arc::new(Signal::default()), oneshot::channel());
    let done = Done(signal.clone());
    let _task = Task::spawn(async move {
        let _ = sender.send(work.await);
        drop(done);
    })?;
    signal.wait(None)?;
    result.try_recv().expect("the network thread panicked")
}

pub fn parse_address(address: &str) -> Result<Authority> {
    let parsed = address.parse::<Authority>().ok();
    let is_whole = |parsed: &Authority| {
        parsed.port().is_some() && !parsed.host().is_empty() && !address.contains('@')
    };
    parsed.filter(is_whole).ok_or_else(|| {
        error!(InvalidArgument, "the address {address:?} is not host:port or [IPv6 address]:port")
    })
}
