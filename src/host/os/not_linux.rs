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

    pub fn attach(_: &super::jaxlib::Jaxlib) -> crate::error::Result<()> {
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

/// No file is taken for jaxlib's library, so none of its methods is ever called.
pub mod jaxlib {
    use std::ffi::{CStr, c_int, c_void};
    use std::path::Path;
    use std::ptr::{NonNull, null};

    pub use reactant_jaxlib::pin;

    use crate::error::Result;
    use crate::pjrt::sys::{PJRT_Api, PJRT_Extension_Base};

    pub enum Checked {}
    pub enum Jaxlib {}
    pub enum Hlo {}

    #[derive(Clone, Copy)]
    pub enum HloStyle {
        Default,
        ShortParsable,
        Canonical,
        Fingerprint,
        ModuleFingerprint,
    }

    pub const UNLISTED_PASSES: [&str; 0] = [];

    pub fn prepare(_: &Path) -> Result<()> {
        super::unsupported()
    }

    pub fn check(_: &Path) -> Result<Checked> {
        super::unsupported()
    }

    pub fn on_calling_thread() -> *const PJRT_Extension_Base {
        null()
    }

    pub use on_calling_thread as on_own_thread;

    impl Hlo {
        pub fn parse(&self, _: &[u8]) -> Result<Vec<u8>> {
            match *self {}
        }

        pub fn convert(&self, _: &[u8]) -> Result<Vec<u8>> {
            match *self {}
        }

        pub fn print(&self, _: &[u8], _: HloStyle) -> Result<Vec<u8>> {
            match *self {}
        }

        pub fn cost(&self, _: &[u8]) -> Result<Vec<(String, f32)>> {
            match *self {}
        }
    }

    impl Jaxlib {
        /// # Safety
        /// It cannot be called.
        pub unsafe fn attach(file: Checked, _: *mut c_void) -> Result<&'static Self> {
            match file {}
        }

        pub fn table(&self) -> *const PJRT_Api {
            match *self {}
        }

        /// # Safety
        /// It cannot be called.
        pub unsafe fn register_dialects(&self, _: *mut c_void) -> Result<()> {
            match *self {}
        }

        /// # Safety
        /// It cannot be called.
        pub unsafe fn refine_shapes(&self, _: *mut c_void) -> Result<()> {
            match *self {}
        }

        /// # Safety
        /// It cannot be called.
        pub unsafe fn serialize(
            &self,
            _: *mut c_void,
            _: &str,
            _: Option<&str>,
        ) -> Result<Vec<u8>> {
            match *self {}
        }

        pub fn mlir_function(&self, _: &str) -> Option<NonNull<c_void>> {
            match *self {}
        }

        /// # Safety
        /// It cannot be called.
        pub unsafe fn add_unlisted_pass(&self, _: *mut c_void, _: &str) -> Result<()> {
            match *self {}
        }

        pub fn hlo(&self) -> &Hlo {
            match *self {}
        }

        pub fn set_flags(&self, _: &CStr) -> Result<()> {
            match *self {}
        }

        pub fn set_log_level(&self, _: c_int) {
            match *self {}
        }
    }
}
