//! PJRT's profiler extension, over a `tsl::ProfilerSession`. Its structs are profiler_c_api.h's.

use std::ffi::{c_char, c_int};
use std::ptr::{null, null_mut};

use super::{Constant, boundary};
use crate::binary::cpp::{self, Span};
use crate::binary::symbols;
use crate::binary::xla::{Message, Session};
use crate::error::{Error, Result};
use reactant_pjrt::sys::{PJRT_Extension_Base, Raw};

pub const EXTENSION_PROFILER: c_int = 1;

#[repr(C)]
pub struct Extension {
    pub base: PJRT_Extension_Base,
    pub table: &'static Table,
    trace_context: i64,
}

type Function<A> = unsafe extern "C" fn(&mut A) -> Raw;

#[repr(C)]
pub struct Table {
    struct_size: usize,
    private: usize,
    pub error_destroy: unsafe extern "C" fn(&mut ErrorArgs<()>),
    pub error_message: unsafe extern "C" fn(&mut ErrorArgs<Span<c_char>>),
    pub error_code: Function<ErrorArgs<c_int>>,
    pub create: Function<CreateArgs>,
    pub destroy: Function<Args<()>>,
    pub start: Function<Args<()>>,
    pub stop: Function<Args<()>>,
    pub collect: Function<Args<Span<u8>>>,
}

#[repr(C)]
pub struct ErrorArgs<T> {
    pub struct_size: usize,
    pub private: usize,
    pub error: *mut Error,
    pub answer: T,
}

#[repr(C)]
pub struct CreateArgs {
    pub struct_size: usize,
    pub options: Span<u8>,
    pub profiler: *mut Profiler,
}

#[repr(C)]
pub struct Args<T> {
    pub struct_size: usize,
    pub profiler: *mut Profiler,
    pub answer: T,
}

pub static EXTENSION: Constant<Extension> = Constant(Extension {
    base: PJRT_Extension_Base {
        struct_size: size_of::<Extension>(),
        r#type: EXTENSION_PROFILER,
        next: null(),
    },
    table: &Table {
        struct_size: size_of::<Table>(),
        private: 0,
        error_destroy,
        error_message,
        error_code,
        create,
        destroy,
        start,
        stop,
        collect,
    },
    trace_context: 0,
});

pub struct Profiler {
    options: Message,
    session: Option<Session>,
    /// The `XSpace` of the last session.
    recorded: cpp::String,
}

impl Profiler {
    fn new(options: &[u8]) -> Result<Self> {
        let options = Message::parse(symbols::new_profile_options, "ProfileOptions", options)?;
        Ok(Self { options, session: None, recorded: cpp::String::default() })
    }

    fn start(&mut self) -> Result<()> {
        // SAFETY: the options are that message, and the session is new.
        unsafe {
            let session = symbols::session_create(&self.options)?;
            symbols::session_status(session.0)?.check()?;
            self.session = Some(session);
        }
        Ok(())
    }

    /// Times stay on the system's clock, as in any plugin's profile.
    fn stop(&mut self) -> Result<()> {
        let Some(session) = self.session.take() else { return Ok(()) };
        let mut space = Message::new(symbols::new_xspace);
        // SAFETY: the session is live, and the message is an `XSpace`.
        unsafe { symbols::session_collect(session.0, &mut space) }?.check()?;
        self.recorded = space.serialize()?;
        Ok(())
    }
}

unsafe extern "C" fn error_destroy(args: &mut ErrorArgs<()>) {
    // SAFETY: the caller gives up an error of ours, or NULL.
    drop((!args.error.is_null()).then(|| unsafe { Box::from_raw(args.error) }));
}

unsafe extern "C" fn error_message(args: &mut ErrorArgs<Span<c_char>>) {
    // SAFETY: it is a live error of ours.
    let message = unsafe { &(*args.error).message };
    args.answer = Span::new(message.as_ptr().cast(), message.len());
}

unsafe extern "C" fn error_code(args: &mut ErrorArgs<c_int>) -> Raw {
    // SAFETY: as above.
    args.answer = unsafe { (*args.error).code };
    null_mut()
}

unsafe extern "C" fn create(args: &mut CreateArgs) -> Raw {
    boundary(|| {
        // SAFETY: the caller's options are valid.
        args.profiler = Box::into_raw(Box::new(Profiler::new(unsafe { args.options.get() })?));
        Ok(())
    })
}

unsafe extern "C" fn destroy(args: &mut Args<()>) -> Raw {
    // SAFETY: the caller gives up a profiler of ours, or NULL.
    drop((!args.profiler.is_null()).then(|| unsafe { Box::from_raw(args.profiler) }));
    null_mut()
}

unsafe extern "C" fn start(args: &mut Args<()>) -> Raw {
    // SAFETY: it is a live profiler, which one thread uses at a time.
    boundary(|| unsafe { &mut *args.profiler }.start())
}

unsafe extern "C" fn stop(args: &mut Args<()>) -> Raw {
    // SAFETY: as above.
    boundary(|| unsafe { &mut *args.profiler }.stop())
}

/// It lends the bytes until the profiler is stopped again or destroyed.
unsafe extern "C" fn collect(args: &mut Args<Span<u8>>) -> Raw {
    // SAFETY: as above.
    args.answer = Span::of(unsafe { &*args.profiler }.recorded.bytes());
    null_mut()
}
