//! The pinned wheels that `reactant-extra install` fetches.

use std::path::PathBuf;

use crate::error::Result;
use crate::host::folders;

/// Wheels that are unpacked together into one folder.
pub struct Component {
    /// The folder's name. It holds the versions, so that releases can share a data folder.
    pub folder: &'static str,
    pub wheels: &'static [Wheel],
}

pub struct Wheel {
    pub package: &'static str,
    pub version: &'static str,
    /// The wheel's platform tag, less the architecture.
    pub platform: &'static str,
    pub sha256_x86_64: &'static str,
    pub sha256_aarch64: &'static str,
    /// Only files whose path starts with this are unpacked.
    pub keep: &'static str,
}

pub static CPU: Component = Component {
    folder: "xla-cpu-pjrt-0.0.1",
    wheels: &[Wheel {
        package: "xla-cpu-pjrt",
        version: "0.0.1",
        platform: "manylinux_2_27",
        sha256_x86_64: "55837b6b7b47daa717f2d9a5a03563ea0ceaa338d06a81a1e2d3f060d960decc",
        sha256_aarch64: "8f613be6e891858f40d64f9799319502fff42689661944fc18a6ffd8210b30c9",
        keep: "",
    }],
};

impl Component {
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
