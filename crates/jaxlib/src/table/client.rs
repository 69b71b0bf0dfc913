//! The plugin's attributes, and clients.

use std::ffi::{CStr, c_int};
use std::ptr::null;
use std::sync::{Arc, LazyLock};

use super::{Constant, serve};
use crate::binary::cpp::{Span, Unique};
use crate::binary::{symbols, xla};
use crate::error::Result;
use crate::{allocator, imports};
use reactant_pjrt::sys::*;

/// Its executables share it, since XLA needs it to destroy them.
pub struct Client(Unique);

// SAFETY: XLA's client may be used from any thread.
unsafe impl Send for Client {}
// SAFETY: as above.
unsafe impl Sync for Client {}

impl Client {
    /// XLA's client behind a live `PJRT_Client`.
    #[inline]
    pub unsafe fn raw(handle: Raw) -> Raw {
        // SAFETY: passed on to the caller.
        unsafe { (*handle.cast::<Self>()).0.get() }
    }

    /// A new reference to a live `PJRT_Client`.
    pub unsafe fn share(handle: Raw) -> Arc<Self> {
        // SAFETY: passed on to the caller.
        unsafe {
            Arc::increment_strong_count(handle.cast::<Self>());
            Arc::from_raw(handle.cast())
        }
    }
}

/// That of XLA's own CPU plugin.
const DEFAULT_DEVICES: c_int = 4;

/// XLA packs a device's number into 11 bits, and aborts beyond that.
const MOST_DEVICES: i64 = 2048;
const MOST_THREADS: i64 = 1 << 16;

/// Two of the types of a `PJRT_NamedValue`.
const INTEGER: c_int = 1;
const INTEGERS: c_int = 2;

serve! {
    fn PJRT_Plugin_Initialize(_) {}

    fn PJRT_Plugin_Attributes(args) {
        static VERSIONS: LazyLock<[Vec<i64>; 2]> = LazyLock::new(stablehlo_versions);
        static ATTRIBUTES: LazyLock<Constant<[PJRT_NamedValue; 3]>> = LazyLock::new(|| {
            let list = |name, list: &[i64]| named(name, INTEGERS, list.as_ptr() as i64, list.len());
            Constant([
                named(c"xla_version", INTEGER, 2, 1),
                list(c"stablehlo_current_version", &VERSIONS[0]),
                list(c"stablehlo_minimum_version", &VERSIONS[1]),
            ])
        });
        (args.attributes, args.num_attributes) = (ATTRIBUTES.0.as_ptr(), ATTRIBUTES.0.len());
    }

    fn PJRT_Client_Create(args) {
        let given = Span::new(args.create_options, args.num_options).get();
        let devices = count(given, "cpu_device_count", MOST_DEVICES)?.unwrap_or(DEFAULT_DEVICES);
        let threads = count(given, "num_threads", MOST_THREADS)?;
        let mut options = xla::ClientOptions::new(devices, allocator::option());
        let client = imports::with_threads(threads, || symbols::client_create(&mut options));
        args.client = Arc::into_raw(Arc::new(Client(client?.take()?))).cast_mut().cast();
    }

    fn PJRT_Client_Destroy(args) {
        if !args.client.is_null() {
            Arc::decrement_strong_count(args.client.cast::<Client>());
        }
    }

    fn PJRT_Client_PlatformName(args) {
        let name = symbols::client_platform_name(Client::raw(args.client));
        (args.platform_name, args.platform_name_size) = (name.data.cast(), name.size);
    }

    fn PJRT_Client_PlatformVersion(args) {
        let version = symbols::client_platform_version(Client::raw(args.client));
        (args.platform_version, args.platform_version_size) = (version.data.cast(), version.size);
    }

    fn PJRT_Client_ProcessIndex(args) {
        args.process_index = symbols::client_process_index(Client::raw(args.client));
    }

    fn PJRT_Client_Devices(args) {
        let devices = symbols::client_devices(Client::raw(args.client));
        (args.devices, args.num_devices) = (devices.data, devices.size);
    }
}

/// The option `name`. As XLA's own CPU plugin does, we pass over options that we do not know.
unsafe fn count(options: &[PJRT_NamedValue], name: &str, most: i64) -> Result<Option<c_int>> {
    // SAFETY: the caller's options have valid names.
    let is_it = |option: &&PJRT_NamedValue| unsafe {
        Span::new(option.name.cast::<u8>(), option.name_size).get() == name.as_bytes()
    };
    let Some(option) = options.iter().rfind(is_it) else { return Ok(None) };
    if option.r#type != INTEGER || !(1..=most).contains(&option.int64_value) {
        bail!(InvalidArgument, "the option {name} must be an integer from 1 to {most}");
    }
    Ok(Some(option.int64_value as c_int))
}

fn named(
    name: &'static CStr,
    r#type: c_int,
    int64_value: i64,
    value_size: usize,
) -> PJRT_NamedValue {
    PJRT_NamedValue {
        struct_size: size_of::<PJRT_NamedValue>(),
        extension_start: null(),
        name: name.as_ptr(),
        name_size: name.count_bytes(),
        r#type,
        int64_value,
        value_size,
    }
}

/// The current and the oldest that it reads.
fn stablehlo_versions() -> [Vec<i64>; 2] {
    unsafe extern "C" fn append(part: Span<u8>, text: Raw) {
        // SAFETY: these are a part of the version, and the vector from below.
        unsafe { (*text.cast::<Vec<u8>>()).extend(part.get()) }
    }
    [symbols::stablehlo_current_version, symbols::stablehlo_minimum_version].map(|write| {
        let mut text = Vec::<u8>::new();
        // SAFETY: it calls back before it returns.
        unsafe { write(append, (&raw mut text).cast()) };
        let text = String::from_utf8_lossy(&text);
        text.split('.').map(|part| part.parse().expect("a version has numbers")).collect()
    })
}
