//! The calls that Linux and macOS share. `windows.rs` has their counterparts.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{DirBuilder, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

pub const NO_SUCH_ADDRESS_FAMILY: i32 = libc::EAFNOSUPPORT;

pub fn path_from(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Whether only this user can write to it.
pub fn is_private(metadata: &Metadata) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0
}

/// The loaded file that has `address`, under the name that the loader knows it by.
pub(crate) fn file_containing(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` only fills it in.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null())
            .then(|| path_from(CStr::from_ptr(info.dli_fname).to_bytes()))
    }
}

/// The host's symbol of that name, or NULL.
pub(crate) fn global_symbol(name: &CStr) -> *mut c_void {
    // SAFETY: `name` is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// # Safety
/// `handler` does only what a signal handler may.
pub(crate) unsafe fn in_forked_children(handler: unsafe extern "C" fn()) {
    // SAFETY: passed on to the caller, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// After several quick Ctrl-Cs Julia throws from its SIGUSR2 handler, deferred or not.
#[cold]
pub(crate) fn mask_forced_throw(masked: bool) {
    mask(libc::SIGUSR2, masked);
}

/// For a thread of our own that writes to sockets: SIGPIPE would otherwise end a C host.
pub fn survive_closed_sockets() {
    mask(libc::SIGPIPE, true);
}

/// For the command alone: Rust would otherwise panic when `head` stops reading its output.
pub fn end_quietly_on_closed_pipe() {
    // SAFETY: restoring a signal's default action has no preconditions.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

fn mask(signal: c_int, masked: bool) {
    let how = if masked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
    // SAFETY: the set is initialised before use, and only this thread's mask changes.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
    }
}
