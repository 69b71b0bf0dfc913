//! The counterparts of `unix.rs` and `library.rs`. Windows has no forks and no signals.

use std::ffi::{CStr, c_void};
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

/// `WSAEAFNOSUPPORT`.
pub const NO_SUCH_ADDRESS_FAMILY: i32 = 10047;

/// Paths are UTF-8.
pub fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// It takes its parent's access rights, and those of a user's own folders are private.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)
}

/// Access rights are not read.
pub fn is_private(_: &Metadata) -> bool {
    true
}

/// A program keeps its libraries beside it, so it stands for them.
pub(crate) fn file_containing(_: *const c_void) -> Option<PathBuf> {
    std::env::current_exe().ok()
}

/// There is no global scope, so Julia counts as any other host.
pub(crate) fn global_symbol(_: &CStr) -> *mut c_void {
    std::ptr::null_mut()
}

/// # Safety
/// It does nothing.
pub(crate) unsafe fn in_forked_children(_: unsafe extern "C" fn()) {}

pub(crate) fn mask_forced_throw(_: bool) {}

pub fn survive_closed_sockets() {}

pub fn end_quietly_on_closed_pipe() {}

pub mod library {
    use std::error::Error;
    use std::ffi::{CStr, c_void};
    use std::path::Path;
    use std::ptr::NonNull;

    use crate::error::Result;

    #[derive(Clone, Copy)]
    pub struct Library(&'static libloading::Library);

    impl Library {
        pub fn open(path: &Path) -> Result<Result<Self, String>> {
            // SAFETY: running the library's constructors is what the host asked for.
            Ok(match unsafe { libloading::Library::new(path) } {
                Ok(library) => Ok(Self(Box::leak(Box::new(library)))),
                Err(error) => Err(error.source().unwrap_or(&error).to_string()),
            })
        }

        pub fn handle(self) -> *mut c_void {
            std::ptr::null_mut()
        }

        pub fn symbol(self, name: &CStr) -> Option<NonNull<c_void>> {
            // SAFETY: any symbol has an address.
            NonNull::new(*unsafe { self.0.get::<*mut c_void>(name) }.ok()?)
        }
    }
}
