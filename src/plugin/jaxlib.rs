//! jaxlib's library, which is both the CPU plugin and MLIR's provider.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{CPU_PLUGIN, Component, Wheel, open};
use crate::error::{Context, Result};
use crate::host::os::jaxlib::{Checked, check, pin};
pub use crate::host::os::jaxlib::{
    HloStyle, Jaxlib, UNLISTED_PASSES, on_calling_thread, on_own_thread,
};
use crate::host::os::signals;
use crate::host::{log, settings};

pub static CPU: Component = Component {
    folder: pin::FOLDER,
    wheels: &[Wheel {
        package: "jaxlib",
        version: pin::VERSION,
        platform: pin::PLATFORM,
        sha256_x86_64: pin::X86_64.wheel_sha256,
        sha256_aarch64: pin::AARCH64.wheel_sha256,
        keep: pin::LIBRARY,
    }],
    python: pin::PYTHON,
    prepare: |folder| Ok(crate::host::os::jaxlib::prepare(&folder.join(pin::LIBRARY))?),
};

static LOADED: OnceLock<&'static Jaxlib> = OnceLock::new();

/// The library, which is loaded if need be. It makes no client, and is found even if the user has
/// named another CPU plugin.
pub fn get() -> Result<&'static Jaxlib> {
    if let Some(jaxlib) = loaded() {
        return Ok(jaxlib);
    }
    let path = find()?;
    let load = || load(&path, check(&path)?, log::plugin_severity());
    signals::preserved(load).context(|| format!("cannot load {}", path.display()))
}

/// The file that [`get`] loads.
pub fn find() -> Result<PathBuf> {
    let mut places = CPU_PLUGIN.setting.get().into_iter().chain(CPU_PLUGIN.places());
    let Some(path) = places.find(|path| path.exists() && !matches!(recognize(path), Ok(None)))
    else {
        CPU.wheels[0].sha256()?;
        bail!(NotFound, "jaxlib's library is not installed. Run `reactant-extra install cpu`");
    };
    Ok(std::path::absolute(path)?)
}

pub(super) fn loaded() -> Option<&'static Jaxlib> {
    LOADED.get().copied()
}

/// Gives nothing for any other plugin, and an error for a jaxlib that we cannot use.
pub(super) fn recognize(path: &Path) -> Result<Option<Checked>> {
    let names = [pin::LIBRARY, CPU_PLUGIN.beside[0]].map(|name| Path::new(name).file_name());
    match check(path) {
        Ok(file) => Ok(Some(file)),
        Err(refusal) if names.contains(&path.file_name()) => Err(refusal.into()),
        Err(_) => Ok(None),
    }
}

/// All copies are alike, so the first one serves for the others.
pub(super) fn load(path: &Path, file: Checked, log_severity: usize) -> Result<&'static Jaxlib> {
    let jaxlib = match loaded() {
        Some(jaxlib) => jaxlib,
        // SAFETY: a `Library` is never closed.
        None => unsafe { Jaxlib::attach(file, open::library(path)?.handle()) }?,
    };
    if !settings::has_xla_log_level() {
        jaxlib.set_log_level(log_severity as _);
    }
    Ok(LOADED.get_or_init(|| jaxlib))
}
