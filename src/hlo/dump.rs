//! Has a plugin print a module, by pointing its dump options at a private folder.

use std::path::PathBuf;
use std::sync::Arc;

use prost::Message;
use tempfile::TempDir;

use super::Style;
use crate::error::{Context, Result};
use crate::host::os::limits;
use crate::proto::compile_options::debug::*;
use crate::proto::hlo::HloProto;
use crate::proto::open_message::{OpenMessage, Record};
use crate::runtime::{Client, Executable, Options, PjrtExecutable, Source, compile};

#[derive(Clone, Copy)]
pub enum Stage {
    Before,
    After,
}

pub struct Dump(TempDir);

/// Loading an executable again prints it, exactly and at little cost. That keeps the style that it
/// was compiled with, and not every plugin does it; then it is compiled again.
pub fn optimized(executable: &Executable, style: Style) -> Result<String> {
    let (client, dump) = (executable.client(), Dump::new()?);
    let options = executable.options.clone().with_dumps(dump.options(style, Stage::After));
    if style == Style::Full
        && let Ok(bytes) = executable.pjrt.serialize()
        && let Ok(resolved) = options.resolve(client)
        && PjrtExecutable::deserialize_with(client, &bytes, &resolved).is_ok()
        && let Ok(text) = dump.text(Stage::After)
    {
        return Ok(text);
    }
    compile::on_this_thread(client, executable.source.clone(), options)?;
    dump.text(Stage::After)
}

/// The dump comes before any pass, so a program that the CPU cannot run still has one.
pub fn unoptimized(client: &Arc<Client>, source: &Arc<Source>, style: Style) -> Result<Dump> {
    let dump = Dump::new()?;
    let mut debug = dump.options(style, Stage::Before);
    debug.set(BACKEND_OPTIMIZATION_LEVEL, 0);
    match compile::on_this_thread(client, source.clone(), Options::default().with_dumps(debug)) {
        Err(error) if dump.find(Stage::Before, ".txt").is_err() => Err(error),
        _ => Ok(dump),
    }
}

impl Dump {
    fn new() -> Result<Self> {
        tempfile::tempdir().map(Self).context(|| "cannot make a temporary folder")
    }

    /// These override any dump options of the user's.
    fn options(&self, style: Style, stage: Stage) -> OpenMessage {
        let (mut debug, short) = (OpenMessage::default(), style == Style::Short);
        debug.set(DUMP_TO, Record::delimited(self.0.path().as_os_str().as_encoded_bytes()));
        debug.set(DUMP_MODULE_PATTERN, Record::delimited(b""));
        debug.set(DUMP_PASS_PATTERN, Record::delimited(b""));
        debug.set(DUMP_MAX_MODULES, -1);
        let flags = [
            (ENABLE_DUMPING, true),
            (DUMP_AS_TEXT, true),
            (DUMP_AS_PROTO, matches!(stage, Stage::Before)),
            (DUMP_AS_LONG_TEXT, !short),
            (DUMP_WITHOUT_METADATA, short),
            (DUMP_LARGE_CONSTANTS, short),
        ];
        for (field, flag) in flags.into_iter().chain(OTHER_DUMPS.map(|field| (field, false))) {
            debug.set(field, flag);
        }
        debug
    }

    pub fn text(&self, stage: Stage) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(stage, ".txt")?).into_owned())
    }

    /// The `HloModuleProto`.
    pub fn proto(&self, stage: Stage) -> Result<Vec<u8>> {
        Ok(HloProto::decode(&*self.read(stage, ".hlo.pb")?)?.module)
    }

    fn read(&self, stage: Stage, extension: &str) -> Result<Vec<u8>> {
        let bytes = std::fs::read(self.find(stage, extension)?)?;
        // XLA leaves what it could write, and goes on.
        if bytes.len() as u64 >= limits::file_size() {
            bail!(ResourceExhausted, "XLA's dump is larger than `ulimit -f` lets a file be");
        }
        Ok(bytes)
    }

    /// Modules are numbered as they are made, and a program whose layout we correct is made twice.
    fn find(&self, stage: Stage, extension: &str) -> Result<PathBuf> {
        let stage = match stage {
            Stage::Before => "before_optimizations",
            Stage::After => "after_optimizations",
        };
        let ending = format!("{stage}{extension}");
        let files = std::fs::read_dir(self.0.path())?.flatten().map(|entry| entry.path());
        let found = files.filter(|file| file.to_string_lossy().ends_with(&ending)).max();
        found.ok_or_else(|| error!(Unimplemented, "the plugin dumps no {ending}"))
    }
}
