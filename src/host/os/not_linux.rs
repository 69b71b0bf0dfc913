//! What takes the place of the modules that need Linux. Their callers carry on without them.

use std::io;

fn unsupported() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "this needs Linux")
}

/// The plugin goes by the user's own environment.
pub mod imports {
    use std::ffi::CStr;

    pub fn with_variable<R>(_: usize, _: &CStr, _: &CStr, body: impl FnOnce() -> R) -> R {
        body()
    }

    pub fn quieten(_address: usize, _least_severity: usize) -> crate::error::Result<()> {
        Err(super::unsupported().into())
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

    pub fn file_size() -> u64 {
        u64::MAX
    }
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
        Err(super::unsupported().into())
    }

    pub fn stats() -> Option<Stats> {
        None
    }
}

/// No child starts, so plugins load without a trial and programs compile in the host.
pub mod worker {
    use std::ffi::OsStr;
    use std::io;
    use std::time::Instant;

    pub enum Channel {}

    pub enum Printed {}

    impl Printed {
        pub fn take(&self) -> Vec<u8> {
            match *self {}
        }
    }

    pub fn connect(_: &mut std::process::Command) -> io::Result<(Channel, Printed)> {
        Err(super::unsupported())
    }

    impl Channel {
        pub fn is_open(&self) -> bool {
            match *self {}
        }

        pub fn send(&self, _: &[u8]) -> io::Result<()> {
            match *self {}
        }

        pub fn receive(&self) -> io::Result<Vec<u8>> {
            match *self {}
        }
    }

    pub enum Heard {
        Message(Vec<u8>),
        Ended,
        Deadlocked,
        Nothing,
    }

    pub struct Child {
        pub channel: Box<Channel>,
        pub last_lines: String,
    }

    impl Child {
        pub fn fork(_: impl FnOnce(&Channel)) -> io::Result<Self> {
            Err(super::unsupported())
        }

        pub fn spawn(_: &[(&str, &OsStr)]) -> io::Result<Self> {
            Err(super::unsupported())
        }

        pub fn listen(&self, _: Option<Instant>) -> crate::error::Result<Heard> {
            match *self.channel {}
        }

        pub fn pass_on_output(&self) {}

        pub fn end(self) -> Self {
            self
        }

        pub fn hit_breakpoint(&self) -> bool {
            match *self.channel {}
        }

        pub fn cause(&self) -> String {
            match *self.channel {}
        }
    }

    pub fn serve_if_asked(_: fn(&Channel)) {}

    pub fn flush_output() {}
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
            Err(super::unsupported().into())
        }

        pub fn raised<R>(&self, work: impl FnOnce() -> R) -> R {
            work()
        }
    }
}
