//! Gives every handler to every plugin of its platform, present and future.
//!
//! A plugin sees only our entry points. They report an FFI version that all plugins accept, since a
//! plugin drops a newer handler without a word, and they stop exceptions and panics.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::jaxlib::Jaxlib;
use super::sys::*;
use super::{Call, ReactantHandler, SharedFailure, plain};
use crate::error::{Context, Error, Result, catch_panic};
use crate::host::{callback, exceptions};
use crate::pjrt::Api;
use crate::pjrt::sys::{
    EXTENSION_FFI, EXTENSION_GPU_CUSTOM_CALL, PJRT_FFI_Register_Handler,
    PJRT_Gpu_Register_Custom_Call,
};

#[derive(Clone, Copy)]
pub enum Handler {
    /// One of ours.
    Native(fn(Call) -> Result<()>),
    /// One of ours that gives way to a host's handler of the same name, such as JAX's own.
    Jaxlib(Jaxlib),
    Ffi(XlaFfiHandler),
    Plain {
        function: ReactantHandler,
        user_data: usize,
    },
    /// The address of a GPU custom call of XLA's older kind, which the plugin calls directly.
    Untyped(usize),
}

struct Registration {
    name: String,
    platform: String,
    first: Handler,
    replacement: OnceLock<Handler>,
}

impl Registration {
    fn handler(&self) -> Handler {
        *self.replacement.get().unwrap_or(&self.first)
    }
}

/// XLA gives a handler no data of its own, so each registration needs its own entry point.
const CAPACITY: usize = 1024;
static REGISTRATIONS: [OnceLock<Registration>; CAPACITY] = [const { OnceLock::new() }; CAPACITY];

/// The plugins that have a client, with their platform. Its lock also orders registrations.
static PLUGINS: Mutex<Vec<(Api, String)>> = Mutex::new(Vec::new());

static CALLS: AtomicU64 = AtomicU64::new(0);

fn registrations() -> impl Iterator<Item = &'static Registration> {
    REGISTRATIONS.iter().map_while(OnceLock::get)
}

pub fn register(name: &str, platform: &str, handler: Handler) -> Result<()> {
    let platform = canonical(platform);
    if name.is_empty() || name.starts_with('$') {
        bail!(InvalidArgument, "a handler cannot be named {name:?}");
    }
    if matches!(handler, Handler::Untyped(_)) && platform == "cpu" {
        bail!(
            Unimplemented,
            "cannot register {name:?}: the CPU plugin takes no untyped custom calls. \
             Use api_version = 4, with ReactantRegisterHandler or ReactantRegisterFfiHandler"
        );
    }
    let plugins = PLUGINS.lock();
    if let Some(earlier) =
        registrations().find(|other| other.name == name && other.platform == platform)
    {
        if let (Handler::Jaxlib(_), Handler::Ffi(_) | Handler::Plain { .. }) =
            (earlier.first, handler)
        {
            earlier.replacement.get_or_init(|| handler);
        }
        if earlier.handler().identity() != handler.identity() {
            bail!(
                AlreadyExists,
                "another handler is registered as {name:?} for {platform}; choose a new name"
            );
        }
        return Ok(());
    }
    let index = registrations().count();
    let Some(slot) = REGISTRATIONS.get(index) else {
        bail!(ResourceExhausted, "cannot register {name:?}: the limit is {CAPACITY} handlers");
    };
    let registration = slot.get_or_init(|| Registration {
        name: name.into(),
        platform,
        first: handler,
        replacement: OnceLock::new(),
    });
    let mut present = plugins.iter().filter(|(_, platform)| *platform == registration.platform);
    present.try_for_each(|&(api, _)| offer(api, index, registration))
}

/// Gives a plugin its platform's handlers. One that takes none can still run other programs.
pub fn attach(api: Api, platform: &str) {
    let (mut plugins, plugin) = (PLUGINS.lock(), (api, canonical(platform)));
    if plugins.contains(&plugin) {
        return;
    }
    for (index, registration) in registrations().enumerate() {
        if registration.platform == plugin.1
            && let Err(error) = offer(api, index, registration)
        {
            tracing::warn!("{error}");
        }
    }
    plugins.push(plugin);
}

fn offer(
    api: Api,
    index: usize,
    Registration { name, platform, first, .. }: &Registration,
) -> Result<()> {
    let entry_point = ENTRY_POINTS.as_flattened()[index] as *const c_void;
    let for_gpu = |api_version, handler_execute| {
        let args = PJRT_Gpu_Register_Custom_Call {
            function_name: name.as_ptr(),
            function_name_size: name.len(),
            api_version,
            handler_execute,
            ..Default::default()
        };
        // SAFETY: the name and the function live as long as the process.
        unsafe { api.call_extension(EXTENSION_GPU_CUSTOM_CALL, args) }.map(drop)
    };
    let args = PJRT_FFI_Register_Handler {
        target_name: name.as_ptr(),
        target_name_size: name.len(),
        handler: entry_point,
        platform_name: platform.as_ptr(),
        platform_name_size: platform.len(),
        ..Default::default()
    };
    let result = match *first {
        Handler::Untyped(address) => for_gpu(0, address as *const c_void),
        // GPU plugins had this extension before the FFI one could take handlers.
        _ if api.extension(EXTENSION_GPU_CUSTOM_CALL).is_some() => for_gpu(1, entry_point),
        // SAFETY: the strings and the entry point live as long as the process.
        _ => unsafe { api.call_extension(EXTENSION_FFI, args) }.map(drop),
    };
    result.context(|| format!("the {platform} plugin cannot take the handler {name:?}"))
}

/// Adds to a failed compile the reason why a handler that it names did not reach the plugin.
pub fn explain(api: Api, platform: &str, mut error: Error) -> Error {
    let platform = canonical(platform);
    let mentions = |name: &str| error.message.split([' ', '"', '\'', '`']).any(|word| word == name);
    let named: Vec<_> =
        registrations().enumerate().filter(|(_, other)| mentions(&other.name)).collect();
    if let Some((index, own)) = named.iter().find(|(_, other)| other.platform == platform) {
        if let Err(refusal) = offer(api, *index, own) {
            error.message += &format!(" ({refusal})");
        } else if error.message.contains("untyped") {
            error.message += " (only a custom call with api_version = 4 reaches a handler)";
        }
    } else if let Some((_, Registration { name, platform: other, .. })) = named.first() {
        error.message +=
            &format!(" ({name:?} is registered for the platform {other:?}, not {platform:?})");
    }
    error
}

pub fn names(platform: &str) -> Vec<String> {
    let own = registrations().filter(|other| other.platform == platform);
    own.map(|other| other.name.clone()).collect()
}

/// Whether the host registered a handler under this name.
pub fn is_from_host(name: &str) -> bool {
    registrations().any(|other| other.name == name && other.handler().is_from_host())
}

/// How often programs have called handlers, in all.
#[inline]
pub fn calls() -> u64 {
    CALLS.load(Relaxed)
}

/// Whether [`calls`] counts those of this name.
pub fn is_counted(name: &str) -> bool {
    let mut named = registrations().filter(|other| other.name == name).peekable();
    named.peek().is_some() && named.all(|other| !matches!(other.first, Handler::Untyped(_)))
}

/// The name that a compile or a load failed on, if the plugin has no handler for it.
pub fn missing(error: &Error) -> Option<&str> {
    let (_, rest) = error.message.split_once("No FFI handler registered for ")?;
    Some(rest.split_once(" on a platform ")?.0)
}

fn canonical(platform: &str) -> String {
    match platform.to_lowercase() {
        name if name == "host" => "cpu".into(),
        name if name == "gpu" => "cuda".into(),
        name => name,
    }
}

impl Handler {
    fn is_from_host(self) -> bool {
        !matches!(self, Self::Native(_) | Self::Jaxlib(_))
    }

    fn identity(self) -> (usize, usize) {
        match self {
            Self::Native(function) => (function as usize, 0),
            Self::Jaxlib(routine) => routine.identity(),
            Self::Ffi(function) => (function as usize, 0),
            Self::Untyped(address) => (address, 0),
            Self::Plain { function, user_data } => (function.map_or(0, |f| f as usize), user_data),
        }
    }
}

macro_rules! entry_points {
    ($($row:literal)*) => { entry_points!([$($row)*] [$($row)*]) };
    ([$($row:literal)*] $columns:tt) => { [$(entry_points!($row $columns)),*] };
    ($row:literal [$($column:literal)*]) => { [$(entry_point::<{ $row * 32 + $column }>),*] };
}

static ENTRY_POINTS: [[XlaFfiHandler; 32]; CAPACITY / 32] = entry_points!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
);

unsafe extern "C-unwind" fn entry_point<const INDEX: usize>(
    frame: *mut XLA_FFI_CallFrame,
) -> *mut c_void {
    // SAFETY: XLA passes a valid frame.
    unsafe { dispatch(frame, INDEX) }
}

#[inline(never)]
unsafe fn dispatch(frame: *mut XLA_FFI_CallFrame, index: usize) -> *mut c_void {
    // SAFETY: XLA passes a valid frame, whose extension has the type that it states.
    let call = unsafe {
        let extension = (*frame).extension_start;
        if !extension.is_null() && (*extension).r#type == EXTENSION_METADATA {
            let metadata = (*extension.cast::<XLA_FFI_Metadata_Extension>()).metadata;
            (*metadata).api_version = XLA_FFI_Api_Version {
                struct_size: size_of::<XLA_FFI_Api_Version>(),
                extension_start: null_mut(),
                major_version: 0,
                minor_version: 1,
            };
            (*metadata).traits = 0;
            return null_mut();
        }
        Call(&*frame)
    };
    let Some(registration @ Registration { name, platform, .. }) = REGISTRATIONS[index].get()
    else {
        return call.fail(&error!(Internal, "the plugin called a handler that it was never given"));
    };
    CALLS.fetch_add(1, Relaxed);
    let run = || {
        let doing = || format!("the handler {name:?}");
        let _span = crate::span!("callback", handler = name);
        match registration.handler() {
            Handler::Ffi(function) => {
                // SAFETY: the host registered this function as an XLA FFI handler.
                callback::enter(|| exceptions::catch(|| unsafe { function(frame) })).context(doing)
            }
            _ if call.0.stage != STAGE_EXECUTE => Ok(null_mut()),
            Handler::Untyped(_) => unreachable!("it has no entry point"),
            Handler::Native(function) => function(call).map(|()| null_mut()),
            Handler::Jaxlib(routine) => {
                let run = |call: Call| routine.run(call);
                let outcome =
                    if platform == "cpu" { run(call) } else { super::cuda::on_host(call, run) };
                outcome.context(|| name).map(|()| null_mut())
            }
            Handler::Plain { function, user_data } => {
                let run = || plain::run(function, user_data, call, platform == "cpu");
                callback::enter(run).context(doing).map(|()| null_mut())
            }
        }
    };
    if call.0.stage == STAGE_EXECUTE
        && platform == "cpu"
        && let Some((shared, device)) = SharedFailure::of(call)
    {
        // SAFETY: a handler returns an error that is its caller's, or NULL.
        return shared.run(call, device, || unsafe { call.take_error(catch_panic(run)?) });
    }
    catch_panic(run).unwrap_or_else(|error| call.fail(&error))
}
