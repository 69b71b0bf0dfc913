//! Keeps a long loop off the caller's thread.
//!
//! The CPU plugin runs a program inside the call that launches it if it counts few operations, and
//! it counts a loop's body once. That call could be neither interrupted nor timed out. But the plugin
//! always queues a program behind an unfinished one. So we launch one that ends only when we say.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::launch;
use crate::error::Result;
use crate::handlers;
use crate::handlers::{Call, Handler};
use crate::pjrt::ElementType;
use crate::runtime::{Buffer, Client, Device, Executable, Options, Shape, Source};

/// The addition takes it past the plugin's count of 1,000 operations.
const PROGRAM: &str = r#"
func.func @main(%ticket: tensor<ui32>) -> tensor<ui32> {
  %0 = stablehlo.broadcast_in_dim %ticket, dims = [] : (tensor<ui32>) -> tensor<2048xui32>
  %1 = stablehlo.iota dim = 0 : tensor<2048xui32>
  %2 = stablehlo.add %0, %1 : tensor<2048xui32>
  %3 = stablehlo.custom_call @reactant_extra_blocker(%2) {api_version = 4 : i32, backend_config = {}}
    : (tensor<2048xui32>) -> tensor<ui32>
  return %3 : tensor<ui32>
}"#;

/// Loops that are known to end within this many rounds in all cannot keep a caller for long.
pub const FEW_ROUNDS: u64 = 100_000;

/// Ends a blocker whose launcher is stuck behind the plugin's limit on queued programs.
const LONGEST_HOLD: Duration = Duration::from_secs(1);

static BLOCKING: Mutex<Vec<u32>> = Mutex::new(Vec::new());
static RELEASED: Condvar = Condvar::new();

/// The program that others queue behind.
pub struct QueueBlocker(Arc<Executable>);

/// Until this is dropped, programs on the device are queued.
pub struct Blocked(u32);

impl QueueBlocker {
    pub fn new(client: &Arc<Client>) -> Result<Self> {
        // A client's executables share one.
        static COMPILED: Mutex<Vec<Weak<Executable>>> = Mutex::new(Vec::new());
        let live = Vec::from_iter(COMPILED.lock().iter().filter_map(Weak::upgrade));
        if let Some(program) = live.into_iter().find(|it| Arc::ptr_eq(it.client(), client)) {
            return Ok(Self(program));
        }
        handlers::register("reactant_extra_blocker", "cpu", Handler::Native(hold))?;
        let program =
            Executable::compile(client, Source::new(PROGRAM.as_bytes())?, Options::portable())?;
        let mut compiled = COMPILED.lock();
        compiled.retain(|other| other.strong_count() > 0);
        compiled.push(Arc::downgrade(&program));
        Ok(Self(program))
    }

    pub fn block(&self, device: &Device) -> Result<Blocked> {
        static TICKETS: AtomicU32 = AtomicU32::new(0);
        let blocked = Blocked(TICKETS.fetch_add(1, Relaxed));
        BLOCKING.lock().push(blocked.0);
        let shape = Shape::new(ElementType::U32, &[])?.into();
        let ticket = Buffer::from_host_without_collecting(device, shape, &blocked.0.to_ne_bytes())?;
        launch::now(&self.0, std::slice::from_ref(device), &[ticket], &[], None)?;
        Ok(blocked)
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        BLOCKING.lock().retain(|&ticket| ticket != self.0);
        RELEASED.notify_all();
    }
}

fn hold(call: Call) -> Result<()> {
    let Some(input) = call
        .inputs()
        .find(|input| input.dims == [2048] && input.element_type == ElementType::U32 as i32)
    else {
        bail!(InvalidArgument, "reactant_extra_blocker is for the library's own use");
    };
    // SAFETY: the operand is not empty, and is in host memory.
    let ticket = unsafe { *input.data.cast::<u32>() };
    RELEASED.wait_while_for(
        &mut BLOCKING.lock(),
        |blocked| blocked.contains(&ticket),
        LONGEST_HOLD,
    );
    Ok(())
}
