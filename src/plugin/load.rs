//! Loads a plugin, once. It then stays for the life of the process, as PJRT requires.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::flags::{are_flags, current_flags};
use super::jaxlib::{self, Jaxlib};
use super::trial::Timeout;
use super::{CPU_PLUGIN, open, trial};
use crate::error::{Context, Result};
use crate::host;
use crate::host::os::{imports, signals};
use crate::host::{log, wait};
use crate::pjrt::sys::*;
use crate::pjrt::{Api, Value};

pub struct Plugin {
    pub api: Api,
    /// The library behind the table, if that is our own.
    pub jaxlib: Option<&'static Jaxlib>,
    /// Unknown for a table that the host gave us.
    pub path: Option<PathBuf>,
    /// Tells this build from any other, if it came from a file.
    pub build: Option<String>,
    /// `XLA_FLAGS` as it was when a trial made a client.
    tried_flags: OnceLock<OsString>,
    /// `XLA_FLAGS` as it was at the first client, which is when XLA reads it.
    flags: OnceLock<OsString>,
    /// What it found in that variable then.
    shown_flags: OnceLock<CString>,
    initialized: OnceCell<()>,
}

static LOADED: Mutex<Vec<&'static Plugin>> = Mutex::new(Vec::new());
/// Plugins by the device type that the host loaded them for, in lower case.
static NAMED: Mutex<Vec<(String, &'static Plugin)>> = Mutex::new(Vec::new());
static LOADING: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// The sole right to load a file. Two trials at once could compete for its device.
struct Claim(PathBuf);

impl Claim {
    fn new(path: &Path, timeout: Timeout) -> Result<Self> {
        let claim = || {
            let mut loading = LOADING.lock();
            let is_free = !loading.iter().any(|other| other == path);
            loading.extend(is_free.then(|| path.into()));
            is_free
        };
        let sleep = |longest: Duration| std::thread::sleep(longest.min(Duration::from_millis(1)));
        match wait::until(claim, Some(timeout.deadline()), sleep)? {
            true => Ok(Self(path.into())),
            false => Err(timeout.error("an earlier load")),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        LOADING.lock().retain(|other| *other != self.0);
    }
}

impl Plugin {
    /// Loads it, if it survives a trial in another process.
    pub fn load(path: &Path) -> Result<&'static Self> {
        log::initialize();
        // A bare name is left to the system's search for libraries.
        let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
        Self::loaded_from(&path)
            .map_or_else(|| Self::try_and_load(&path), Ok)
            .context(|| format!("cannot load the plugin {}", path.display()))
    }

    fn loaded_from(path: &Path) -> Option<&'static Self> {
        LOADED.lock().iter().copied().find(|plugin| plugin.path.as_deref() == Some(path))
    }

    fn try_and_load(path: &Path) -> Result<&'static Self> {
        if path.as_os_str().is_empty() || (path.components().count() > 1 && !path.try_exists()?) {
            bail!(NotFound, "there is no such file");
        }
        let timeout = Timeout::start()?;
        let claim = Claim::new(path, timeout)?;
        if let Some(plugin) = Self::loaded_from(path) {
            return Ok(plugin);
        }
        // Any other client would take hold of its device.
        let (make_client, flags) =
            (jaxlib::recognize(path)?.is_some() || is_for_cpu(path), current_flags());
        let is_proven = trial::run(path, make_client, timeout)?;
        // This closure takes the whole claim, and so keeps it while an abandoned load goes on.
        let load = move || Self::load_untried(&{ claim }.0, log::plugin_severity());
        let plugin = match is_proven {
            // On this thread, as in the trial: the plugin may need Python's lock, or its state.
            true => host::ctrl_c::shielded(|| host::blocking(load))?,
            false => wait::offload_until(Some(timeout.deadline()), load)?
                .ok_or_else(|| timeout.error("this process, though not in a fresh one,"))?,
        };
        if make_client {
            let _ = plugin.tried_flags.set(flags);
        }
        Ok(plugin)
    }

    /// For a process that may be lost.
    pub fn load_untried(path: &Path, log_severity: usize) -> Result<&'static Self> {
        let api = signals::preserved(|| open::api(path, log_severity))?;
        tracing::info!("loaded {}, with PJRT {:?}", path.display(), api.version());
        Ok(Self::intern(api, Some(path.into())))
    }

    /// # Safety
    /// As for [`Api::new`].
    pub unsafe fn from_table(table: *const PJRT_Api) -> Result<&'static Self> {
        log::initialize();
        // SAFETY: passed on to the caller.
        let api = unsafe { Api::new(table) }.context(|| "cannot use the plugin")?;
        Ok(Self::intern(api, None))
    }

    fn intern(api: Api, path: Option<PathBuf>) -> &'static Self {
        let build = path.as_deref().and_then(identify);
        let mut loaded = LOADED.lock();
        loaded.iter().copied().find(|plugin| plugin.api == api).unwrap_or_else(|| {
            let (tried_flags, flags, shown_flags, initialized) = Default::default();
            let jaxlib = jaxlib::loaded().filter(|jaxlib| jaxlib.table() == api.table());
            let plugin =
                Self { api, jaxlib, path, build, tried_flags, flags, shown_flags, initialized };
            let plugin = &*Box::leak(Box::new(plugin));
            loaded.push(plugin);
            plugin
        })
    }

    /// Every plugin that has been loaded, or given by the host.
    pub fn all() -> Vec<&'static Self> {
        LOADED.lock().clone()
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
        let initialize = || signals::preserved(|| open::initialize(self.api));
        host::blocking(|| self.initialized.get_or_try_init(initialize).copied())
            .context(|| format!("cannot initialize {self}"))
    }

    /// Readies it for a new client.
    pub fn prepare(&self) -> Result<()> {
        if self.flags.get().is_none()
            && let (Some(path), Some(tried)) = (&self.path, self.tried_flags.get())
            && *tried != current_flags()
        {
            trial::run(path, true, Timeout::start()?)
                .context(|| format!("cannot make a client of {self}"))?;
        }
        self.flags();
        self.initialize()
    }

    /// The `XLA_FLAGS` that it goes by, whatever the variable says later.
    pub fn flags(&self) -> &OsStr {
        self.flags.get_or_init(current_flags)
    }

    /// Runs `create`, which makes a client, so that XLA reads [`Self::flags`]. `ours` is asked for
    /// flags to go before those, and so to give way to them.
    pub fn reading_flags<R>(
        &'static self,
        ours: impl FnOnce() -> String,
        create: impl FnOnce() -> R,
    ) -> R {
        let shown: &CStr = self.shown_flags.get_or_init(|| {
            let own = self.flags().as_encoded_bytes();
            let ours = if are_flags(own) { ours() } else { String::new() };
            CString::new([ours.as_bytes(), own].concat()).expect("a variable has no NUL")
        });
        let Some(jaxlib) = self.jaxlib else {
            return imports::with_variable(self.api.code_address(), c"XLA_FLAGS", shown, create);
        };
        if let Err(reason) = jaxlib.set_flags(shown) {
            tracing::info!("{self} has read XLA_FLAGS by itself: {reason}");
        }
        create()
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

/// A plugin tells its platform only through a client, so this goes by its file.
fn is_for_cpu(path: &Path) -> bool {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    name.split(['_', '-', '.']).any(|word| word == "cpu")
        || CPU_PLUGIN.find().is_ok_and(|cpu| cpu.canonicalize().is_ok_and(|cpu| cpu == path))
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
