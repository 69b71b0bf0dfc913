//! Profiles: our spans, the host's activities and the plugins' events, on one time line.

mod assemble;
mod chrome;
mod plane_builder;
mod server;
pub mod tools;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;
use prost::Message;

use crate::error::{Context, Result};
use crate::host;
use crate::host::folders::write_atomically;
use crate::host::os::system;
use crate::host::trace::{self, Span};
use crate::pjrt::Profiler;
use crate::plugin::Plugin;
use crate::proto::profiler::{ConfigValue, ProfileOptions};
use crate::proto::xplane::XSpace;
use crate::runtime::execute::spans::PROGRAMS;
use assemble::{Origin, assemble};
pub use server::Server;

/// The ends of the files' names, which begin with the machine's.
const XSPACE_FILE: &str = "xplane.pb";
const TRACE_FILE: &str = "trace.json.gz";

/// A profile. It runs until it is first saved or is dropped, and only one runs at a time.
pub struct Session(Mutex<State>);

struct State {
    running: Option<(Origin, Vec<Profiler>)>,
    space: XSpace,
}

/// Where a profile was saved.
pub struct Files {
    pub xspace: PathBuf,
    pub trace: PathBuf,
}

impl Session {
    /// A level of 0 records nothing. `advanced` holds options for the plugins' tracers.
    pub fn start(
        host_level: u32,
        device_level: u32,
        advanced: Vec<(String, String)>,
    ) -> Result<Self> {
        let option =
            |(key, value)| (key, ConfigValue { string_value: Some(value), ..Default::default() });
        Self::start_with(&ProfileOptions {
            host_tracer_level: host_level,
            device_tracer_level: device_level,
            version: 1,
            enable_hlo_proto: true,
            duration_ms: 0,
            advanced_configuration: advanced.into_iter().map(option).collect(),
        })
    }

    fn start_with(options: &ProfileOptions) -> Result<Self> {
        let origin = Origin::now();
        if !trace::start(options.host_tracer_level) {
            bail!(FailedPrecondition, "another profile is running; collect or delete it first");
        }
        *PROGRAMS.lock() = Some(BTreeMap::new());
        let (mut profilers, mut space) = (Vec::new(), XSpace::default());
        for plugin in Plugin::all() {
            match host::blocking(|| Profiler::start(plugin.api, &options.encode_to_vec())) {
                Ok(profiler) => profilers.extend(profiler),
                Err(error) => space.errors.push(format!("cannot profile {plugin}: {error}")),
            }
        }
        Ok(Self(Mutex::new(State { running: Some((origin, profilers)), space })))
    }

    /// Stops it, and writes it in a new run under `folder`, where xprof and TensorBoard look.
    pub fn save(&self, folder: &Path) -> Result<Files> {
        host::blocking(|| {
            let mut state = self.0.lock();
            state.stop();
            write(&state.space, folder)
        })
        .context(|| format!("cannot save the profile in {}", folder.display()))
    }
}

impl State {
    fn stop(&mut self) {
        let Some((origin, profilers)) = self.running.take() else { return };
        let stop = Instant::now();
        let mut space = std::mem::take(&mut self.space);
        let collected: Vec<_> = profilers.into_iter().map(Profiler::collect).collect();
        let programs = Vec::from_iter(PROGRAMS.lock().take().unwrap_or_default().into_values());
        let recording = trace::stop();
        for bytes in collected {
            // XLA's plugins count one byte more than they write.
            let decode = |bytes: Vec<u8>| {
                let exact = XSpace::decode(bytes.strip_suffix(&[0]).unwrap_or(&bytes));
                Ok(exact.or_else(|_| XSpace::decode(&*bytes))?)
            };
            match bytes.and_then(decode) {
                Ok(XSpace { planes, errors, warnings, .. }) => {
                    space.planes.extend(planes);
                    space.errors.extend(errors);
                    space.warnings.extend(warnings);
                }
                Err(error) => space.errors.push(format!("cannot read a plugin's profile: {error}")),
            }
        }
        self.space = assemble(space, recording, &programs, origin, stop);
        for problem in self.space.errors.iter().chain(&self.space.warnings) {
            tracing::warn!("{problem}");
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(profilers) = self.running.take() {
            let programs = PROGRAMS.lock().take();
            host::blocking(|| drop((profilers, programs)));
            trace::stop();
        }
    }
}

fn write(space: &XSpace, folder: &Path) -> Result<Files> {
    let files = claim_run(&folder.join("plugins/profile"))?;
    write_atomically(&files.xspace, |file| file.write_all(&space.encode_to_vec()))
        .inspect_err(|_| drop(fs::remove_file(&files.xspace)))?;
    write_atomically(&files.trace, |file| chrome::write_compressed(space, file))?;
    Ok(files)
}

/// A run is named after the time. A second one in the same second sorts after the first.
fn claim_run(runs: &Path) -> Result<Files> {
    let time = system::local_time(c"%Y_%m_%d_%H_%M_%S");
    let host = system::host_name().replace([':', '/'], "_");
    let (mut run, mut count) = (runs.join(&time), 0);
    loop {
        fs::create_dir_all(&run)?;
        let xspace = run.join(format!("{host}.{XSPACE_FILE}"));
        match File::create_new(&xspace) {
            Ok(_) => return Ok(Files { xspace, trace: run.join(format!("{host}.{TRACE_FILE}")) }),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => count += 1,
            Err(error) => return Err(error.into()),
        }
        run = runs.join(format!("{time}_{count:04}"));
    }
}

/// Begins a host's activity. Its name may end in XLA's `#key=value,key=value#`.
pub fn activity(encoded: &str) -> Span {
    let parts = encoded.strip_suffix('#').and_then(|rest| rest.split_once('#'));
    let (name, metadata) = parts.filter(|(_, rest)| rest.contains('=')).unwrap_or((encoded, ""));
    let mut stats = Vec::<(_, String)>::new();
    for piece in metadata.split(',') {
        match (piece.split_once('='), stats.last_mut()) {
            (Some((key, value)), _) => stats.push((key.to_owned().into(), value.into())),
            // A comma of the value itself, as in `size=(2, 3)`.
            (None, Some((_, value))) => value.extend([",", piece]),
            (None, None) => {}
        }
    }
    Span::begin(name.to_owned().into(), stats)
}
