//! The checked call path.

use std::borrow::Cow;
use std::ffi::{c_char, c_void};

use super::Call;
use super::sys::*;
use crate::error::{Code, Context, Error, Result};
use crate::host::exceptions;

type Function = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// A plugin's table of functions, which lives as long as the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Api(*const PJRT_Api);

// SAFETY: the table never changes, and PJRT's functions may be called from any thread.
unsafe impl Send for Api {}
// SAFETY: as above.
unsafe impl Sync for Api {}

impl Api {
    /// Checks a table's size and version, and the slots without which nothing works.
    ///
    /// # Safety
    /// `table` is NULL, or stays readable for the size that it states.
    pub unsafe fn new(table: *const PJRT_Api) -> Result<Self> {
        if table.is_null() {
            bail!(InvalidArgument, "its PJRT table is NULL");
        }
        // SAFETY: every table starts with its size.
        let size = unsafe { *table.cast::<usize>() };
        if size < size_of::<PJRT_Api>() {
            bail!(InvalidArgument, "its PJRT table is too short: {size} bytes hold no version");
        }
        let api = Self(table);
        let (major, minor) = api.version();
        if major != 0 {
            bail!(
                Unimplemented,
                "it has PJRT version {major}.{minor}, and this library speaks major version 0"
            );
        }
        api.function::<PJRT_Error_Destroy>()?;
        api.function::<PJRT_Error_Message>()?;
        api.function::<PJRT_Client_Create>()?;
        Ok(api)
    }

    pub fn table(self) -> *const PJRT_Api {
        self.0
    }

    /// An address in the library that has XLA's code. A plugin that wraps another has its own table.
    pub fn code_address(self) -> usize {
        self.function::<PJRT_Error_Message>().expect("`new` found it") as usize
    }

    fn header(&self) -> &PJRT_Api {
        // SAFETY: `new` saw that the table is at least this long.
        unsafe { &*self.0 }
    }

    pub fn version(self) -> (i32, i32) {
        let version = &self.header().pjrt_api_version;
        (version.major_version, version.minor_version)
    }

    pub fn has<A: Call>(self) -> bool {
        self.function::<A>().is_ok()
    }

    #[inline]
    fn function<A: Call>(self) -> Result<Function> {
        // SAFETY: the table states its size, and functions follow its header.
        unsafe { slot(self.0.cast(), size_of::<PJRT_Api>(), A::SLOT, A::NAME) }
    }

    /// Calls a function of the table, and returns its arguments with the outputs filled in.
    ///
    /// # Safety
    /// The pointers in `args` are what pjrt_c_api.h asks for.
    #[inline]
    pub unsafe fn call<A: Call>(self, args: A) -> Result<A> {
        // SAFETY: passed on to the caller.
        unsafe { self.check(invoke(self.function::<A>()?, args)?) }
    }

    /// Calls a function of the extension of type `kind`. `A::SLOT` counts from after its base.
    ///
    /// # Safety
    /// As for [`Self::call`].
    pub unsafe fn call_extension<A: Call>(self, kind: i32, args: A) -> Result<A> {
        let Some(extension) = self.extension(kind) else {
            bail!(Unimplemented, "the plugin lacks the extension that has {}", A::NAME);
        };
        // SAFETY: an extension states its size, and the rest is passed on to the caller.
        unsafe {
            let function =
                slot(extension.cast(), size_of::<PJRT_Extension_Base>(), A::SLOT, A::NAME)?;
            self.check(invoke(function, args)?)
        }
    }

    pub fn extension(self, kind: i32) -> Option<*const PJRT_Extension_Base> {
        // SAFETY: extensions form a list that lives as long as the table.
        let follow = |link: *const PJRT_Extension_Base| unsafe { link.as_ref() };
        // The bound ends a list that a faulty plugin has closed into a ring.
        std::iter::successors(follow(self.header().extension_start), |base| follow(base.next))
            .take(256)
            .find(|base| base.r#type == kind)
            .map(std::ptr::from_ref)
    }

    #[inline]
    unsafe fn check<A>(self, (args, error): (A, *mut c_void)) -> Result<A> {
        // SAFETY: a function returned this error, so it is ours to free.
        if error.is_null() { Ok(args) } else { Err(unsafe { self.take_error(error) }) }
    }

    /// Reads and frees a `PJRT_Error`.
    ///
    /// # Safety
    /// The caller owns `error`, which came from this plugin.
    #[cold]
    pub unsafe fn take_error(self, error: *mut c_void) -> Error {
        // SAFETY: passed on to the caller. The message is copied before the error is freed.
        let read = || unsafe {
            let get_code = PJRT_Error_GetCode { error, ..Default::default() };
            let code = self
                .function::<PJRT_Error_GetCode>()
                .and_then(|function| invoke(function, get_code));
            let code = code.ok().and_then(|(args, _)| Code::try_from(args.code).ok());
            let get_message = PJRT_Error_Message { error, ..Default::default() };
            let (args, _) = invoke(self.function::<PJRT_Error_Message>()?, get_message)?;
            let result = Error::new(
                code.unwrap_or(Code::Unknown),
                text(args.message, args.message_size).trim_end(),
            );
            invoke(
                self.function::<PJRT_Error_Destroy>()?,
                PJRT_Error_Destroy { error, ..Default::default() },
            )?;
            Ok(result)
        };
        read().unwrap_or_else(|failure: Error| failure)
    }
}

/// `table` starts with its size, and has functions from `header` bytes on.
#[inline]
unsafe fn slot(table: *const usize, header: usize, index: usize, name: &str) -> Result<Function> {
    let offset = header + index * size_of::<Function>();
    // SAFETY: passed on to the caller; the slot is read only if the stated size covers it.
    unsafe {
        if *table < offset + size_of::<Function>() {
            bail!(Unimplemented, "the plugin's PJRT table is too short to have {name}");
        }
        let function = *table.byte_add(offset).cast::<Option<Function>>();
        function.ok_or_else(|| error!(Unimplemented, "the plugin's slot for {name} is NULL"))
    }
}

/// A struct with zeros after it. A newer plugin may insist on its own, larger size; zero is the
/// default of every field that PJRT adds, and new outputs land here.
#[repr(C)]
pub struct Roomy<A> {
    pub args: A,
    room: [usize; 12],
}

impl<A: Copy> Roomy<A> {
    /// # Safety
    /// `A` starts with its size.
    #[inline]
    pub unsafe fn new(args: A) -> Self {
        let mut roomy = Self { args, room: [0; _] };
        // SAFETY: passed on to the caller.
        unsafe { (&raw mut roomy).cast::<usize>().write(size_of::<Self>()) };
        roomy
    }
}

#[inline]
unsafe fn invoke<A: Call>(function: Function, args: A) -> Result<(A, *mut c_void)> {
    // SAFETY: `Call` promises the layout, and the caller the contents.
    let mut roomy = unsafe { Roomy::new(args) };
    // SAFETY: as above.
    let error = exceptions::catch(|| unsafe { function((&raw mut roomy).cast()) })
        .context(|| format!("the plugin's {} failed", A::NAME))?;
    Ok((roomy.args, error))
}

/// A C array, which may be NULL when it is empty.
///
/// # Safety
/// `data` points at `count` elements that outlive `'a`.
#[inline]
pub unsafe fn slice<'a, T>(data: *const T, count: usize) -> &'a [T] {
    // SAFETY: passed on to the caller.
    if data.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(data, count) } }
}

/// # Safety
/// As for [`slice`].
pub unsafe fn text<'a>(data: *const c_char, size: usize) -> Cow<'a, str> {
    // SAFETY: passed on to the caller.
    String::from_utf8_lossy(unsafe { slice(data.cast(), size) })
}
