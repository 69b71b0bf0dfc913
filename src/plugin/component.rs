//! The pinned wheels that `reactant-extra install` fetches.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::host::folders;

/// Wheels that are unpacked together into one folder.
pub struct Component {
    /// The folder's name. It holds the versions, so that releases can share a data folder.
    pub folder: &'static str,
    pub wheels: &'static [Wheel],
    /// The version of Python that the wheels are for.
    pub python: &'static str,
    /// Finishes the unpacked folder, before it is moved into place.
    pub prepare: fn(&Path) -> Result<()>,
}

pub struct Wheel {
    pub package: &'static str,
    pub version: &'static str,
    /// The wheel's platform tag, less the architecture.
    pub platform: &'static str,
    pub sha256_x86_64: &'static str,
    pub sha256_aarch64: &'static str,
    /// Only files whose path starts with this are unpacked, and the licences.
    pub keep: &'static str,
}

impl Component {
    /// The defaults.
    pub const PLAIN: Self = Self { folder: "", wheels: &[], python: "3.11", prepare: |_| Ok(()) };

    /// Where it is, or would be, installed. The folder exists only when it is complete.
    pub fn dir(&self) -> Result<PathBuf> {
        Ok(folders::data()?.join(std::env::consts::ARCH).join(self.folder))
    }
}

impl Wheel {
    pub fn sha256(&self) -> Result<&'static str> {
        match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") => Ok(self.sha256_x86_64),
            ("linux", "aarch64") => Ok(self.sha256_aarch64),
            (os, arch) => bail!(
                Unimplemented,
                "{} is published only for Linux on x86_64 and aarch64, and this is {os} on {arch}",
                self.package
            ),
        }
    }
}
