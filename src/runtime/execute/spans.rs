//! The span of an execution, which lasts until the program ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::host::trace::{self, Event, Span, Track};
use crate::runtime::{Device, Executable, Launch};

pub struct Program {
    pub id: i64,
    pub name: String,
    pub executable: Arc<Executable>,
}

/// The programs that have run in this profile, by their address.
pub static PROGRAMS: Mutex<Option<BTreeMap<usize, Program>>> = Mutex::new(None);

/// When an execution began, if a profile is running.
pub struct ExecutionSpan(Option<Instant>);

impl ExecutionSpan {
    #[inline]
    pub fn begin() -> Self {
        Self(trace::records(1).then(Instant::now))
    }

    #[inline]
    pub fn launched(self, executable: &Arc<Executable>, devices: &[Device], launch: &Launch) {
        if let Some(start) = self.0 {
            record(start, executable, devices, launch);
        }
    }
}

/// A program that ran inside the call goes on the caller's track, and any other on its device's.
#[cold]
fn record(start: Instant, executable: &Arc<Executable>, devices: &[Device], launch: &Launch) {
    let now = Instant::now();
    let Some((id, name)) = identify(executable) else { return };
    let span = |what: &'static str, track, end, device: Option<&Device>| {
        let mut stats =
            vec![("program".into(), name.clone()), ("program_id".into(), id.to_string())];
        stats.extend(device.map(|device| ("device".into(), device.to_string())));
        Span::of(Event { name: what.into(), track, start, end, stats })
    };
    if let ([device], [future]) = (devices, &launch.futures[..])
        && future.outcome().is_some()
    {
        return drop(span("execute", Track::this_thread(), Some(now), Some(device)));
    }
    drop(span("launch", Track::this_thread(), Some(now), None));
    for (device, future) in devices.iter().zip(launch.ends()) {
        let running = span("execute", Track::Queue(device.to_string()), None, Some(device));
        if future.outcome().is_none() {
            let _ = future.on_end(move |_| drop(running));
        }
    }
}

fn identify(executable: &Arc<Executable>) -> Option<(i64, String)> {
    let mut programs = PROGRAMS.lock();
    let programs = programs.as_mut()?;
    let id = programs.len() as i64 + 1;
    let program = programs.entry(Arc::as_ptr(executable) as usize).or_insert_with(|| Program {
        id,
        name: executable.pjrt.name().unwrap_or_default(),
        executable: executable.clone(),
    });
    Some((program.id, program.name.clone()))
}
