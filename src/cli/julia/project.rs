//! Points a Julia project's Reactant.jl at this library, and back.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use ReactantExtra::compiler::reactant_versions;
use ReactantExtra::error::{Context, Result};
use ReactantExtra::host::folders;
use toml_edit::{DocumentMut, InlineTable, Item, TableLike, Value};

const JLL: &str = "Reactant_jll";
const JLL_UUID: &str = "0192cb87-2b54-54ad-80e0-3be72ad8a3c0";
const LIBRARY_KEY: &str = "libReactantExtra_path";
/// Reactant.jl tries CUDA only if the first two say so, and looks for CUDA's tools near the third.
const GPU_KEYS: [&str; 3] = ["gpu", "gpu_version", "ptxas_path"];
/// Our table among the preferences, which says how to switch back. Julia ignores it.
const UNDO: &str = "reactant-extra";

const CHECKS: &str = include_str!("../../../julia/checks.jl");

/// The full path of the library that was asked for, or else of the one that came with the command.
pub fn library(asked_for: Option<PathBuf>) -> Result<PathBuf> {
    let name = libloading::library_filename("ReactantExtra");
    let beside_command = || {
        let command = folders::own_file()?;
        let places =
            [command.with_file_name(&name), command.parent()?.with_file_name("lib").join(&name)];
        places.into_iter().find(|place| place.exists())
    };
    match asked_for.or_else(beside_command) {
        Some(library) if library.is_file() => Ok(std::path::absolute(library)?),
        Some(library) => bail!(NotFound, "there is no library at {}", library.display()),
        None => bail!(
            NotFound,
            "{} is not beside this command: name it with --library. `cargo install` installs only \
             the command; `make package` in a checkout makes an archive that has the library",
            name.display()
        ),
    }
}

pub struct Project {
    project: TomlFile,
    preferences: TomlFile,
}

impl Project {
    /// Opens the project in a folder, or the one that a `Project.toml` describes.
    pub fn open(path: &Path) -> Result<Self> {
        let folder = if path.is_file() { path.parent().unwrap_or(path) } else { path };
        let project = file(folder, "Project.toml");
        if !project.exists() {
            bail!(
                NotFound,
                "{} has no Project.toml: name a Julia project with --project",
                folder.display()
            );
        }
        Ok(Self {
            project: TomlFile::read(project)?,
            preferences: TomlFile::read(file(folder, "LocalPreferences.toml"))?,
        })
    }

    /// Fails if the project has a Reactant.jl that does not fit. It may have a manifest for each
    /// version of Julia, and then one that fits will do: the library checks the one that is used.
    pub fn check_versions(&self) -> Result<()> {
        let mut refusal = Ok(());
        for path in self.manifests()? {
            let manifest = TomlFile::read(path)?;
            let version_of = |name: &str| {
                manifest.document.get("deps")?.get(name)?.get(0)?.get("version")?.as_str()
            };
            if version_of("Reactant").is_some() {
                refusal = reactant_versions::check(version_of).context(|| manifest.path.display());
                if refusal.is_ok() {
                    break;
                }
            }
        }
        refusal
    }

    /// The project's manifests, which are beside the outermost workspace that it is a member of.
    fn manifests(&self) -> Result<Vec<PathBuf>> {
        let project = std::path::absolute(&self.project.path)?;
        let start = fs::canonicalize(project.parent().unwrap_or(&project))?;
        let mut home = start.as_path();
        for folder in start.ancestors().skip(1) {
            // A file further up that we cannot read is no concern of this project's.
            let Ok(outer) = TomlFile::read(file(folder, "Project.toml")) else { continue };
            let members = outer.document.get("workspace").and_then(|table| table.get("projects"));
            let members = members.and_then(Item::as_array).into_iter().flatten();
            if members.filter_map(Value::as_str).any(|member| folder.join(member) == home) {
                home = folder;
            }
        }
        let mut manifests = Vec::new();
        for entry in fs::read_dir(home)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let name = name.trim_start_matches("Julia");
            if name == "Manifest.toml" || name.starts_with("Manifest-v") && name.ends_with(".toml")
            {
                manifests.push(file(home, name));
            }
        }
        Ok(manifests)
    }

    /// With `cuda`, Reactant.jl uses GPUs too. It names `ptxas` unless the user brings the plugin.
    pub fn enable(mut self, library: &Path, cuda: bool, ptxas: Option<&Path>) -> Result<()> {
        let text = |path: &Path| {
            path.to_str().map(Value::from).ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "Julia cannot load {}: the path is not UTF-8",
                    path.display()
                )
            })
        };
        let [gpu, version] = if cuda { ["cuda", "13.0"] } else { ["none"; 2] }.map(Value::from);
        let values = [Some(text(library)?), Some(gpu), Some(version), ptxas.map(text).transpose()?];
        let is_first_time = !self.preferences.document.contains_key(UNDO);
        let settings = self.preferences.table(JLL)?;
        let mut previous = InlineTable::new();
        for (key, value) in [LIBRARY_KEY].into_iter().chain(GPU_KEYS).zip(values) {
            let old = match value {
                Some(value) => replace(settings, key, value),
                None => settings.remove(key).and_then(|old| old.into_value().ok()),
            };
            previous.extend(old.map(|old| (key, old)));
        }
        // Julia reads the preferences of only those packages that the project names.
        let lists = |section| {
            self.project.document.get(section).is_some_and(|table| table.get(JLL).is_some())
        };
        let is_listed = ["deps", "weakdeps", "extras"].into_iter().any(lists);
        let undo = self.preferences.table(UNDO)?;
        if is_first_time {
            replace(undo, "previous", previous.into());
        }
        if !is_listed {
            replace(undo, "added_to_extras", true.into());
            replace(self.project.table("extras")?, JLL, JLL_UUID.into());
        }
        // The record goes first, so that an interrupted switch can be undone.
        self.preferences.save()?;
        self.project.save()
    }

    /// Puts back what `enable` changed. False if the project was not switched.
    pub fn disable(mut self) -> Result<bool> {
        let Some(undo) = self.preferences.document.remove(UNDO) else { return Ok(false) };
        let settings = self.preferences.table(JLL)?;
        for key in [LIBRARY_KEY].into_iter().chain(GPU_KEYS) {
            match undo.get("previous").and_then(|previous| previous.get(key)?.as_value()) {
                Some(old) => drop(replace(settings, key, old.clone())),
                None => drop(settings.remove(key)),
            }
        }
        if settings.is_empty() {
            self.preferences.document.remove(JLL);
        }
        if undo.get("added_to_extras").is_some() {
            let extras = self.project.table("extras")?;
            extras.remove(JLL);
            if extras.is_empty() {
                self.project.document.remove("extras");
            }
        }
        self.project.save()?;
        self.preferences.save_or_delete()?;
        Ok(true)
    }

    /// Runs the acceptance checks in this project, and says whether they passed.
    pub fn check(&self, julia: &Path) -> Result<bool> {
        let run = || {
            let mut script = tempfile::Builder::new().prefix("checks").suffix(".jl").tempfile()?;
            script.write_all(CHECKS.as_bytes())?;
            let mut project = std::ffi::OsString::from("--project=");
            project.push(&self.project.path);
            Command::new(julia).arg("--startup-file=no").arg(project).arg(script.path()).status()
        };
        let status = run().map_err(|error| {
            error!(
                FailedPrecondition,
                "cannot run {}: {error}. Name Julia with --julia",
                julia.display()
            )
        })?;
        Ok(status.success())
    }
}

/// Julia prefers a file whose name starts with its own.
fn file(folder: &Path, name: &str) -> PathBuf {
    let preferred = folder.join(format!("Julia{name}"));
    if preferred.exists() { preferred } else { folder.join(name) }
}

/// Sets a key, keeping the comments around it, and returns the value that it had.
fn replace(table: &mut dyn TableLike, key: &str, mut value: Value) -> Option<Value> {
    value.decor_mut().clear();
    let Some(slot) = table.get_mut(key).and_then(Item::as_value_mut) else {
        table.insert(key, value.into());
        return None;
    };
    std::mem::swap(slot.decor_mut(), value.decor_mut());
    Some(std::mem::replace(slot, value))
}

/// A TOML file that keeps its comments and its order. A missing one is empty.
struct TomlFile {
    path: PathBuf,
    original: String,
    document: DocumentMut,
}

impl TomlFile {
    fn read(path: PathBuf) -> Result<Self> {
        let original = match fs::read_to_string(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                bail!(InvalidArgument, "cannot read {}: {error}", path.display())
            }
            text => text.unwrap_or_default(),
        };
        match original.parse() {
            Ok(document) => Ok(Self { path, original, document }),
            Err(error) => bail!(InvalidArgument, "cannot read {}: {error}", path.display()),
        }
    }

    fn table(&mut self, name: &str) -> Result<&mut dyn TableLike> {
        match self.document.entry(name).or_insert_with(toml_edit::table).as_table_like_mut() {
            Some(table) => Ok(table),
            None => bail!(InvalidArgument, "{name} in {} is not a table", self.path.display()),
        }
    }

    fn save(&self) -> Result<()> {
        let mut text = self.document.to_string();
        if self.original.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        if text == self.original {
            return Ok(());
        }
        folders::write_atomically(&self.path, |file| file.write_all(text.as_bytes()))
            .context(|| format!("cannot write {}", self.path.display()))
    }

    fn save_or_delete(&self) -> Result<()> {
        if !self.document.to_string().trim().is_empty() {
            return self.save();
        }
        fs::remove_file(&self.path).context(|| format!("cannot remove {}", self.path.display()))
    }
}
