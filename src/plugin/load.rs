//! Loads a plugin, once. It then stays for the life of the process, as PJRT requires.

use std::path::{Path, PathBuf};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use crate::error::{Context, Result};
use crate::host::{self, barrier};
use crate::pjrt::sys::*;
use crate::pjrt::{Api, Value};

pub struct Plugin {
    pub api: Api,
    /// Unknown for a table that the host gave us.
    pub path: Option<PathBuf>,
    /// Tells this build from any other, if it came from a file.
    pub build: Option<String>,
    initialized: OnceCell<()>,
}

static LOADED: Mutex<Vec<&'static Plugin>> = Mutex::new(Vec::new());
/// Plugins by the device type that the host loaded them for, in lower case.
static NAMED: Mutex<Vec<(String, &'static Plugin)>> = Mutex::new(Vec::new());

impl Plugin {
    pub fn load(path: &Path) -> Result<&'static Self> {
        host::log::initialize();
        host::blocking(|| {
            let mut loaded = LOADED.lock();
            // A bare name is left to the system's search for libraries.
            let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
            if let Some(plugin) = loaded.iter().find(|plugin| plugin.path.as_ref() == Some(&path)) {
                return Ok(*plugin);
            }
            let api =
                open(&path).context(|| format!("cannot load the plugin {}", path.display()))?;
            tracing::info!("loaded {}, with PJRT {:?}", path.display(), api.version());
            Ok(Self::intern(&mut loaded, api, Some(path)))
        })
    }

    /// # Safety
    /// As for [`Api::new`].
    pub unsafe fn from_table(table: *const PJRT_Api) -> Result<&'static Self> {
        host::log::initialize();
        // SAFETY: passed on to the caller.
        let api = unsafe { Api::new(table) }.context(|| "cannot use the plugin")?;
        Ok(host::blocking(|| Self::intern(&mut LOADED.lock(), api, None)))
    }

    fn intern(loaded: &mut Vec<&'static Self>, api: Api, path: Option<PathBuf>) -> &'static Self {
        loaded.iter().copied().find(|plugin| plugin.api == api).unwrap_or_else(|| {
            let build = path.as_deref().and_then(identify);
            let plugin =
                Box::leak(Box::new(Self { api, path, build, initialized: OnceCell::new() }));
            loaded.push(plugin);
            plugin
        })
    }

    /// Every plugin that has been loaded, or given by the host.
    pub fn all() -> Vec<&'static Self> {
        host::blocking(|| LOADED.lock().clone())
    }

    pub fn set_name(&'static self, device_type: &str) {
        let (mut named, name) = (NAMED.lock(), device_type.to_lowercase());
        named.retain(|(other, _)| *other != name);
        named.push((name, self));
    }

    pub fn named(device_type: &str) -> Result<&'static Self> {
        let name = device_type.to_lowercase();
        let found =
            NAMED.lock().iter().find(|(other, _)| *other == name).map(|(_, plugin)| *plugin);
        found.ok_or_else(|| {
            error!(NotFound, "no plugin is loaded for {device_type:?}; call LoadPjrtPlugin first")
        })
    }

    pub fn initialize(&self) -> Result<()> {
        host::fork::watch();
        let initialize = || {
            if self.api.has::<PJRT_Plugin_Initialize>() {
                // SAFETY: it takes no pointers.
                unsafe { self.api.call(PJRT_Plugin_Initialize::default()) }?;
            }
            Result::<()>::Ok(())
        };
        host::blocking(|| self.initialized.get_or_try_init(initialize).copied())
            .context(|| format!("cannot initialize {self}"))
    }

    pub fn is_unchanged_on_disk(&self) -> bool {
        self.build.is_some() && self.build == self.path.as_deref().and_then(identify)
    }

    pub fn attributes(&self) -> Result<Vec<(String, Value)>> {
        // SAFETY: the plugin's attributes live as long as it does.
        unsafe {
            let found = self.api.call(PJRT_Plugin_Attributes::default())?;
            Ok(Value::from_pjrt(found.attributes, found.num_attributes))
        }
    }
}

impl std::fmt::Display for Plugin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.path {
            Some(path) => write!(f, "the plugin {}", path.display()),
            None => write!(f, "the host's plugin"),
        }
    }
}

fn open(path: &Path) -> Result<Api> {
    use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
    // XLA reads its log level in a constructor, and offers no other way to set it.
    let severity = host::log::plugin_severity().to_string();
    let library = host::with_variable("TF_CPP_MIN_LOG_LEVEL", &severity, || {
        // SAFETY: running the plugin's constructors is what the host asked for.
        unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }
    });
    let library = library.map_err(|cause| {
        let cause = std::error::Error::source(&cause)
            .map_or_else(|| cause.to_string(), ToString::to_string);
        error!(NotFound, "{cause}")
    })?;
    let library = std::mem::ManuallyDrop::new(library);
    // SAFETY: PJRT fixes this function's signature, and that of its result.
    unsafe {
        let get_api =
            library.get::<unsafe extern "C-unwind" fn() -> *const PJRT_Api>("GetPjrtApi").map_err(
                |_| error!(NotFound, "it has no symbol GetPjrtApi, so it is not a PJRT plugin"),
            )?;
        Api::new(barrier::catch(|| get_api()).context(|| "GetPjrtApi failed")?)
    }
}

/// Hashing hundreds of megabytes would cost more than a compile, and few plugins have a build ID.
fn identify(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    Some(format!(
        "{} {} {:?} {:?}",
        path.display(),
        metadata.len(),
        metadata.modified().ok()?,
        metadata.created().ok()
    ))
}
