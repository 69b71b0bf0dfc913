//! The one release of jaxlib that this crate can drive.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

pub const VERSION: &str = "0.12.2";

/// Where it is installed.
pub const FOLDER: &str = "jaxlib-0.12.2";

/// The wheel's Python, and its platform less the architecture.
pub const PYTHON: &str = "3.12";
pub const PLATFORM: &str = "manylinux_2_27";

/// The library's path in the wheel.
pub const LIBRARY: &str = "jaxlib/libjax_common.so";

/// The release, built for one architecture. Hashes are SHA-256.
pub struct Build {
    pub wheel_sha256: &'static str,
    pub library_sha256: &'static str,
    pub(crate) library_size: u64,
    /// Of the prepared library's two ends, which hold its headers and its exports' addresses.
    pub(crate) ends_sha256: &'static str,
}

pub const X86_64: Build = Build {
    wheel_sha256: "02954632e47ea21f273ce14dede115f6fdf98917612369aaa0c029c23c601468",
    library_sha256: "234e86c9413dfa26788ea34104a4ef81d25030be10724d1f13e6d58372b2bdec",
    library_size: 292_083_152,
    ends_sha256: "d51ff640abe6b814aab85d9c7e3cb5df2d44c904e6077d933a55b96f6b80493f",
};

pub const AARCH64: Build = Build {
    wheel_sha256: "59dd1bd6cc5a776a7ac3f80f93db3d960f2bc3c54b263511621732da27d41507",
    library_sha256: "5a11d2a1a7160b0b932dedde378f9358c54b03bc1910a5f1dab32c38c1c4339e",
    library_size: 292_216_760,
    ends_sha256: "1a9db84af282939ba65477688f129c52fc5e2065f8c70b615bda1ce01b16bae5",
};

/// The build for this machine.
pub const BUILD: Build = if cfg!(target_arch = "x86_64") { X86_64 } else { AARCH64 };

/// The minor version of the pjrt_c_api.h of its time, which tells callers what types it has.
pub(crate) const PJRT_MINOR: i32 = 120;

/// What the build needs and this processor lacks. On aarch64 it needs only the base instructions.
pub(crate) fn missing_features() -> Vec<&'static str> {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! features {
            ($($name:tt)*) => { [$(($name, is_x86_feature_detected!($name))),*] };
        }
        let level_3 = features!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe");
        level_3.into_iter().filter(|(_, has)| !has).map(|(name, _)| name).collect()
    }
    #[cfg(not(target_arch = "x86_64"))]
    Vec::new()
}
