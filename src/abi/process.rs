//! Logging and the host's collector, which hold for the whole process.

use std::ffi::{c_char, c_int, c_void};

use tracing::level_filters::LevelFilter;

use super::boundary::{guard, guard_start_up};
use super::convert::text;
use crate::host::collector::{self, ReactantCollector};
use crate::host::log;

/// Starts logging as `REACTANT_LOG` says. Making a client does so too.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn InitializeLogs() {
    guard_start_up(|| {
        log::initialize();
        Ok(())
    })
}

/// Logs what has at least the absl severity `level`: 0 info, 1 warning, 2 error, 3 nothing.
/// A plugin takes the level that is set when it loads.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn SetLogLevel(level: c_int) {
    let level = match level {
        ..=0 => LevelFilter::INFO,
        1 => LevelFilter::WARN,
        2 => LevelFilter::ERROR,
        3.. => LevelFilter::OFF,
    };
    guard(|| {
        log::set_level(None, level);
        Ok(())
    })
}

/// Sets the verbosity of this library's modules whose path starts with `module_pattern`, such as
/// `ReactantExtra::runtime`: 0 info, 1 debug, 2 trace. For XLA's own, set `TF_CPP_VMODULE`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn SetModuleLogLevel(module_pattern: *const c_char, level: c_int) {
    let level = match level {
        ..=0 => LevelFilter::INFO,
        1 => LevelFilter::DEBUG,
        2.. => LevelFilter::TRACE,
    };
    guard(|| {
        log::set_level(
            Some(unsafe { text(module_pattern, "module_pattern") }?.trim_end_matches('*')),
            level,
        );
        Ok(())
    })
}

/// Has `collector` called as buffers pile up, and before an allocation fails, so that the host can
/// free those that it no longer uses. It runs on the allocating thread and may free handles. NULL
/// removes it. Julia needs none.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ReactantCollectorSet(
    collector: ReactantCollector,
    user_data: *mut c_void,
) {
    guard(|| {
        collector::register(collector, user_data);
        Ok(())
    })
}
