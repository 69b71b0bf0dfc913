//! `XLA_FLAGS`, which holds flags or names a file of them.

use std::ffi::OsString;

use crate::host::{os, settings};

/// The flags themselves, so that a later edit of their file changes nothing. The name of a file
/// that cannot be read stays, for XLA to report.
pub fn current_flags() -> OsString {
    let flags = users_flags();
    // Valgrind cannot run AVX-512, which the compile worker and the cache would otherwise give it.
    let is_valgrind = settings::preloaded_libraries().contains("vgpreload");
    match cfg!(target_arch = "x86_64") && is_valgrind && are_flags(flags.as_encoded_bytes()) {
        true => OsString::from_iter(["--xla_cpu_max_isa=AVX2 ".into(), flags]),
        false => flags,
    }
}

fn users_flags() -> OsString {
    let setting = settings::xla_flags();
    if are_flags(setting.as_encoded_bytes()) {
        return setting;
    }
    match std::fs::read(&setting) {
        Ok(text) if are_flags(&text) && !text.contains(&0) => os::path_from(&text).into(),
        // XLA stops reading a file at the first word that is no flag.
        Ok(text) if !are_flags(&text) => OsString::new(),
        _ => setting,
    }
}

pub fn are_flags(text: &[u8]) -> bool {
    text.trim_ascii_start().first().is_none_or(|&first| first == b'-')
}
