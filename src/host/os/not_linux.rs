//! What takes the place of the modules that need Linux. Their callers carry on without them.

fn unsupported<T>() -> crate::error::Result<T> {
    bail!(Unimplemented, "this needs Linux")
}

/// The plugin goes by the user's own environment.
pub mod imports {
    use std::ffi::CStr;

    pub fn with_variable<R>(_: usize, _: &CStr, _: &CStr, body: impl FnOnce() -> R) -> R {
        body()
    }

    pub fn quieten(_address: usize, _least_severity: usize) -> crate::error::Result<()> {
        super::unsupported()
    }
}

/// The system enforces its limits as it sees fit.
pub mod limits {
    pub fn require_threads(_count: usize) -> crate::error::Result<()> {
        Ok(())
    }

    pub fn cores() -> usize {
        std::thread::available_parallelism().map_or(1, Into::into)
    }

    pub fn writing<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    pub fn survive_large_files() {}
}

pub fn has_constant(_address: usize, _text: &std::ffi::CStr) -> bool {
    false
}

/// The plugin keeps its own allocator.
pub mod memory_pool {
    #[derive(Clone, Copy)]
    pub struct Stats {
        pub resident: usize,
        pub peak_resident: usize,
    }

    pub fn attach(_address: usize) -> crate::error::Result<()> {
        super::unsupported()
    }

    pub fn stats() -> Option<Stats> {
        None
    }
}

/// What a plugin does to signal handlers stays.
pub mod signals {
    pub fn preserved<R>(plugin_code: impl FnOnce() -> R) -> R {
        plugin_code()
    }
}

/// The names in a profile.
pub mod system {
    use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

    pub fn host_name() -> String {
        "localhost".into()
    }

    pub fn thread_id() -> i64 {
        static NEXT: AtomicI64 = AtomicI64::new(1);
        thread_local!(static ID: i64 = NEXT.fetch_add(1, Relaxed));
        ID.with(|id| *id)
    }

    pub fn thread_name() -> String {
        std::thread::current().name().unwrap_or_default().into()
    }

    /// Seconds since 1970, which sort as a date does.
    pub fn local_time(_format: &std::ffi::CStr) -> String {
        std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string()
    }
}

/// The plugin alone chooses the thread that a program runs on.
pub mod thread_variable {
    #[derive(Clone, Copy)]
    pub struct ThreadVariable(());

    impl ThreadVariable {
        /// # Safety
        /// It does nothing.
        pub unsafe fn find(
            _: &std::fs::File,
            _: usize,
            _: &std::ffi::CStr,
        ) -> crate::error::Result<Self> {
            super::unsupported()
        }

        pub fn raised<R>(&self, work: impl FnOnce() -> R) -> R {
            work()
        }
    }
}
