//! Records spans of time while a profile runs. Otherwise a span costs one relaxed load.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use super::os::system;

/// About half a gigabyte. Later events are counted and dropped.
pub const MAX_EVENTS: usize = 2_000_000;

/// Records the time until its result is dropped: `span!("upload", bytes = data.len())`. The
/// arguments are evaluated only while a profile runs.
#[macro_export]
macro_rules! span {
    ($name:expr $(, $key:ident = $value:expr)* $(,)?) => {
        if $crate::host::trace::records(1) {
            let stats = vec![$((stringify!($key).into(), $value.to_string())),*];
            $crate::host::trace::Span::begin($name.into(), stats)
        } else {
            $crate::host::trace::Span::NONE
        }
    };
}

pub type Text = Cow<'static, str>;

pub struct Event {
    pub name: Text,
    pub track: Track,
    pub start: Instant,
    pub end: Option<Instant>,
    pub stats: Vec<(Text, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    /// By the system's ID.
    Thread(i64),
    /// A device, which runs one program at a time.
    Queue(String),
}

#[derive(Default)]
pub struct Recording {
    pub events: Vec<Event>,
    pub thread_names: std::collections::BTreeMap<i64, String>,
    pub dropped: usize,
}

struct Recorder {
    /// Counts the recordings, so that a span cannot end an event of a later one.
    serial: u32,
    recording: Option<Recording>,
}

static LEVEL: AtomicU32 = AtomicU32::new(0);
static RECORDER: Mutex<Recorder> = Mutex::new(Recorder { serial: 0, recording: None });

/// Whether spans of this level are recorded. Ours have level 1, and higher ones are finer.
#[inline]
pub fn records(level: u32) -> bool {
    LEVEL.load(Relaxed) >= level
}

/// Starts the one recording, unless it is running.
pub fn start(level: u32) -> bool {
    let mut recorder = RECORDER.lock();
    if recorder.recording.is_some() {
        return false;
    }
    recorder.serial = recorder.serial % i32::MAX as u32 + 1;
    recorder.recording = Some(Recording::default());
    LEVEL.store(level, Relaxed);
    true
}

pub fn stop() -> Recording {
    let mut recorder = RECORDER.lock();
    LEVEL.store(0, Relaxed);
    recorder.recording.take().unwrap_or_default()
}

impl Track {
    pub fn this_thread() -> Self {
        Self::Thread(system::thread_id())
    }
}

/// An event that ends when this is dropped, on whichever thread.
#[must_use]
pub struct Span(u64);

impl Span {
    pub const NONE: Self = Self(0);

    #[cold]
    pub fn begin(name: Text, stats: Vec<(Text, String)>) -> Self {
        Self::of(Event {
            name,
            track: Track::this_thread(),
            start: Instant::now(),
            end: None,
            stats,
        })
    }

    pub fn of(event: Event) -> Self {
        let mut recorder = RECORDER.lock();
        let Recorder { serial, recording: Some(recording) } = &mut *recorder else {
            return Self::NONE;
        };
        let index = recording.events.len();
        if index == MAX_EVENTS {
            recording.dropped += 1;
            return Self::NONE;
        }
        if let Track::Thread(id) = event.track {
            recording.thread_names.entry(id).or_insert_with(system::thread_name);
        }
        recording.events.push(event);
        Self(u64::from(*serial) << 32 | index as u64)
    }

    /// Leaves the event open until [`Self::from_id`] takes it up. The ID of no event is 0.
    pub fn into_id(self) -> u64 {
        std::mem::ManuallyDrop::new(self).0
    }

    /// Any ID is harmless.
    pub fn from_id(id: u64) -> Self {
        Self(id)
    }

    #[cold]
    fn end(&self) {
        let now = Instant::now();
        let mut recorder = RECORDER.lock();
        if let Recorder { serial, recording: Some(recording) } = &mut *recorder
            && u64::from(*serial) == self.0 >> 32
            && let Some(event) = recording.events.get_mut(self.0 as u32 as usize)
        {
            event.end.get_or_insert(now);
        }
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if self.0 != 0 {
            self.end();
        }
    }
}
