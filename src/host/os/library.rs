//! A shared library that stays loaded, and whose symbols stay out of the host's scope.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use crate::error::Result;
use crate::host::exceptions;

// Declared anew, so that a constructor's exception may pass through it.
unsafe extern "C-unwind" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
}

#[derive(Clone, Copy)]
pub struct Library(NonNull<c_void>);

impl Library {
    /// The outer error is a constructor's exception, and the inner one is the loader's refusal.
    pub fn open(path: &Path) -> Result<Result<Self, String>> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(std::io::Error::from)?;
        let flags = libc::RTLD_NOW | libc::RTLD_LOCAL;
        // SAFETY: running the library's constructors is what the host asked for.
        let handle = exceptions::catch(|| unsafe { dlopen(path.as_ptr(), flags) })?;
        // SAFETY: after a failure, `dlerror` has a message for this thread.
        let cause = || unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned();
        Ok(NonNull::new(handle).map(Self).ok_or_else(cause))
    }

    pub fn handle(self) -> *mut c_void {
        self.0.as_ptr()
    }

    pub fn symbol(self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is never closed.
        NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) })
    }
}
