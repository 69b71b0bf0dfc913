//! The search for a plugin that the host asks for by platform.

use std::path::{Path, PathBuf};

use super::{CPU, Component};
use crate::error::Result;
use crate::host::folders;
use crate::host::os::jaxlib::pin;
use crate::host::settings::{self, PathSetting};

pub struct KnownPlugin {
    /// Its name in `reactant-extra install`.
    pub name: &'static str,
    pub setting: PathSetting,
    pub component: &'static Component,
    /// The library, within the component's folder.
    pub library: &'static str,
    /// Its names beside this library.
    pub beside: &'static [&'static str],
}

pub static CPU_PLUGIN: KnownPlugin = KnownPlugin {
    name: "cpu",
    setting: settings::CPU_PLUGIN,
    component: &CPU,
    library: pin::LIBRARY,
    // Under jaxlib's own name, JAX could find it on the search path. The other is OpenXLA's plugin.
    beside: &["jaxlib_cpu.so", "xla_cpu_pjrt.so"],
};

impl KnownPlugin {
    /// Looks at the setting, then beside this library, then where the command installs it.
    pub fn find(&self) -> Result<PathBuf> {
        let Self { name, setting, .. } = self;
        if let Some(path) = setting.get() {
            if !path.exists() {
                bail!(
                    NotFound,
                    "{setting} names {}, which does not exist. Correct it, or unset it and run \
                     `reactant-extra install {name}`",
                    path.display()
                );
            }
            return Ok(std::path::absolute(path)?);
        }
        let places = self.places();
        if let Some(found) = places.iter().find(|place| place.exists()) {
            return Ok(found.clone());
        }
        let tried: String = places.iter().map(|place| format!(", {}", place.display())).collect();
        let advice = match self.component.wheels[0].sha256() {
            Ok(_) => format!("Run `reactant-extra install {name}`"),
            Err(unpublished) => format!("{unpublished}. Build a plugin and set {setting} to it"),
        };
        bail!(NotFound, "found no {name} plugin. Tried {setting} (not set){tried}. {advice}")
    }

    /// Where it may be, if the setting does not say.
    pub(super) fn places(&self) -> Vec<PathBuf> {
        let own = folders::own_file();
        let folder = own.as_deref().and_then(Path::parent);
        // The archive has the command in bin, and the library and its plugin in lib.
        let lib =
            folder.filter(|folder| folder.ends_with("bin")).map(|bin| bin.with_file_name("lib"));
        let folders = folder.into_iter().chain(lib.as_deref());
        let beside = folders.flat_map(|folder| self.beside.iter().map(|name| folder.join(name)));
        beside.chain(self.component.dir().ok().map(|dir| dir.join(self.library))).collect()
    }
}
