//! Every setting that is read from the environment. Each is read anew when it is asked for.

use std::env::{var, var_os};
use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::error::Result;

/// A variable that names a file or a folder. It displays as its own name.
pub struct PathSetting(&'static str);

pub const CACHE_DIR: PathSetting = PathSetting("REACTANT_CACHE_DIR");
pub const CPU_PLUGIN: PathSetting = PathSetting("REACTANT_CPU_PLUGIN");
pub const CUDA_PLUGIN: PathSetting = PathSetting("REACTANT_CUDA_PLUGIN");
pub const PYTHON: PathSetting = PathSetting("REACTANT_PYTHON");
pub const TPU_PLUGIN: PathSetting = PathSetting("TPU_LIBRARY_PATH");

impl PathSetting {
    /// Its path, unless it is unset or empty.
    pub fn get(&self) -> Option<PathBuf> {
        var_os(self.0).filter(|value| !value.is_empty()).map(PathBuf::from)
    }
}

impl std::fmt::Display for PathSetting {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

fn number<T: FromStr>(name: &str) -> Option<T> {
    var(name).ok()?.trim().parse().ok()
}

fn is_on(name: &str) -> bool {
    var_os(name).is_none_or(|value| value != "0")
}

/// The most bytes that each store of the cache holds. Zero turns caching off.
pub fn cache_limit() -> u64 {
    number("REACTANT_CACHE_MB").unwrap_or(2048u64).saturating_mul(1 << 20)
}

pub fn uses_compile_worker() -> bool {
    is_on("REACTANT_COMPILE_WORKER")
}

pub fn uses_memory_pool() -> bool {
    is_on("REACTANT_MEMORY_POOL")
}

pub fn log_filter() -> Option<String> {
    var("REACTANT_LOG").ok().filter(|text| !text.is_empty())
}

pub fn plugin_timeout() -> Result<Duration> {
    let text = var("REACTANT_PLUGIN_TIMEOUT").unwrap_or_default();
    match if text.is_empty() { Ok(120.0) } else { text.trim().parse::<f64>() } {
        Ok(seconds) if seconds > 0.0 => Ok(Duration::from_secs_f64(seconds.min(1e9))),
        _ => bail!(
            InvalidArgument,
            "REACTANT_PLUGIN_TIMEOUT is {text:?}, and must be a positive number of seconds"
        ),
    }
}

/// Flags, or the name of a file of them.
pub fn xla_flags() -> OsString {
    var_os("XLA_FLAGS").unwrap_or_default()
}

/// What takes the place of XLA's count of cores. The first that is a number wins.
pub fn xla_cores() -> [Option<OsString>; 2] {
    ["PJRT_NPROC", "NPROC"].map(var_os)
}

pub fn has_xla_log_level() -> bool {
    var_os("TF_CPP_MIN_LOG_LEVEL").is_some()
}

pub fn visible_gpus() -> Option<String> {
    var("CUDA_VISIBLE_DEVICES").ok()
}

pub fn mpi_rank() -> Option<usize> {
    number("OMPI_COMM_WORLD_RANK")
}

pub fn preloaded_libraries() -> String {
    var("LD_PRELOAD").unwrap_or_default()
}
