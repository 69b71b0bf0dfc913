//! Makes one XSpace of our recording and the plugins', with times that count from its start.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use prost::Message;

use super::plane_builder::Builder;
use crate::host::os::system;
use crate::host::trace::{Event, MAX_EVENTS, Recording, Track};
use crate::proto::hlo::HloProto;
use crate::proto::xplane::{Value, XEvent, XEventMetadata, XPlane, XSpace};
use crate::runtime::execute::spans::Program;

const HOST_PLANE: &str = "/host:CPU";
const PROGRAMS_PLANE: &str = "/host:metadata";
/// xprof links a device's work to the host's only if all these are in the one host plane.
const HOST_TRACERS: [&str; 4] = [HOST_PLANE, "/host:CUPTI", "/host:ROCTRACER", "/host:TPU-runtime"];
/// Above any thread's ID.
const FIRST_QUEUE_LINE: i64 = 1 << 30;
/// A larger program is mostly constants, and protobuf reads no file over 2 GiB.
const MAX_PROGRAM_BYTES: usize = 32 << 20;

/// The start of a profile, on our clock and on the plugins'.
#[derive(Clone, Copy)]
pub struct Origin {
    instant: Instant,
    unix_ns: i64,
}

impl Origin {
    pub fn now() -> Self {
        let unix_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
        Self { instant: Instant::now(), unix_ns }
    }

    fn nanoseconds_to(self, instant: Instant) -> i64 {
        instant.duration_since(self.instant).as_nanos() as i64
    }
}

/// `space` has what the plugins recorded.
pub fn assemble(
    mut space: XSpace,
    recording: Recording,
    programs: &[Program],
    origin: Origin,
    stop: Instant,
) -> XSpace {
    if recording.dropped > 0 {
        let dropped = recording.dropped;
        space.warnings.push(format!("{dropped} events past the limit of {MAX_EVENTS} are missing"));
    }
    let mut host = host_plane(recording, origin, stop);
    for line in space.planes.iter_mut().flat_map(|plane| &mut plane.lines) {
        if line.timestamp_ns >= origin.unix_ns {
            line.timestamp_ns -= origin.unix_ns;
        }
    }
    for plane in space.planes.extract_if(.., |plane| HOST_TRACERS.contains(&&*plane.name)) {
        host.merge(plane);
    }
    space.planes.insert(0, host.finish());
    // A plugin that lists its programs numbers them as its own events do.
    if space.planes.iter().all(|plane| plane.name != PROGRAMS_PLANE) {
        space.planes.push(programs_plane(programs));
    }

    let mut task = Builder::new("Task Environment");
    let stop_ns = origin.unix_ns + origin.nanoseconds_to(stop);
    for (name, time) in [("profile_start_time", origin.unix_ns), ("profile_stop_time", stop_ns)] {
        let stat = task.stat(name, Value::Unsigned(time as u64));
        task.plane.stats.push(stat);
    }
    space.planes.push(task.finish());
    space.hostnames = vec![system::host_name()];
    space
}

fn host_plane(recording: Recording, origin: Origin, stop: Instant) -> Builder {
    let mut tracks = BTreeMap::<_, Vec<_>>::new();
    for event in recording.events {
        tracks.entry(event.track.clone()).or_default().push(event);
    }
    let mut plane = Builder::new(HOST_PLANE);
    for ((track, mut events), queue_line) in tracks.into_iter().zip(FIRST_QUEUE_LINE..) {
        let (line, name) = match track {
            Track::Thread(id) => (id, format!("{}/{id}", recording.thread_names[&id])),
            Track::Queue(device) => {
                start_in_turn(&mut events, stop);
                (queue_line, format!("Device {device}"))
            }
        };
        for Event { name: event_name, start, end, stats, .. } in events {
            let [start, end] = [start, end.unwrap_or(stop)].map(|at| origin.nanoseconds_to(at));
            let stats = stats.into_iter().map(|(key, value)| plane.stat(&key, Value::guess(value)));
            let event = XEvent {
                stats: stats.collect(),
                metadata_id: plane.event_id(&event_name),
                offset_ps: Some(start * 1000),
                duration_ps: (end - start).max(0) * 1000,
                num_occurrences: None,
            };
            plane.line(line, &name).events.push(event);
        }
    }
    plane
}

/// A program that was queued behind another began when that one ended.
fn start_in_turn(events: &mut [Event], stop: Instant) {
    events.sort_by_key(|event| event.end.unwrap_or(stop));
    for index in 1..events.len() {
        events[index].start = events[index].start.max(events[index - 1].end.unwrap_or(stop));
    }
}

/// The programs' HLO, for xprof's graph viewer.
fn programs_plane(programs: &[Program]) -> XPlane {
    let mut plane = Builder::new(PROGRAMS_PLANE);
    for Program { id, name, executable } in programs {
        let bytes = executable.pjrt.optimized_program().ok();
        let bytes = bytes.filter(|bytes| bytes.len() <= MAX_PROGRAM_BYTES);
        let Some(Ok(proto)) = bytes.as_deref().map(HloProto::decode) else { continue };
        let stats = vec![plane.stat("Hlo Proto", Value::Bytes(proto.encode_to_vec()))];
        // xprof makes a file of this name.
        let name = format!("{}({id})", name.replace('/', "_"));
        let metadata = XEventMetadata { id: *id, name, stats, ..Default::default() };
        plane.plane.event_metadata.insert(*id, metadata);
    }
    plane.finish()
}
