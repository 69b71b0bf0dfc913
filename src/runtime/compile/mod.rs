//! From a program to an executable, by way of the cache.

pub mod bytecode;
pub mod cache;
pub mod loaded;
pub mod options;
pub mod saved;
pub mod signature;
pub mod source;
pub mod unsupported;
pub mod worker;

use std::sync::Arc;

use super::{Client, Executable, Options, Source};
use crate::compiler::export::{self, Exported};
use crate::compiler::mlir::MlirModule;
use crate::error::{Context, Result};
use crate::host::disk_cache::PROGRAMS;
use crate::{handlers, host};
use loaded::Loaded;

impl Executable {
    pub fn compile(client: &Arc<Client>, source: Source, options: Options) -> Result<Arc<Self>> {
        host::callback::refuse("compile")?;
        let _span = crate::span!("compile", bytes = source.code().len());
        let client = client.clone();
        host::offload(move || Self::compile_here(&client, source.into(), options))
            .context(|| "cannot compile the program")
            .map(Arc::new)
    }

    /// Compiles a module that the host built with MLIR's C API.
    pub fn compile_module(
        client: &Arc<Client>,
        module: MlirModule,
        options: Options,
    ) -> Result<Arc<Self>> {
        let Exported { text, uses_shardy } = export::for_plugin(module)?;
        let options = if uses_shardy { options.with_shardy() } else { options };
        Self::compile(client, Source::new(text.as_bytes())?, options)
    }

    pub(crate) fn compile_here(
        client: &Arc<Client>,
        source: Arc<Source>,
        options: Options,
    ) -> Result<Self> {
        let executable = Self::cached_or_fresh(client, source.clone(), options.clone())?;
        // The plugin would take a buffer of any layout for any parameter, and misread it.
        let other_layout = |executable: &Self| {
            let signature = executable.signature.as_ref()?;
            (client.is_row_major() && !signature.is_row_major).then(|| signature.parameters.clone())
        };
        let Some(parameters) = other_layout(&executable) else { return Ok(executable) };
        let executable = Self::cached_or_fresh(client, source, options.row_major(&parameters))?;
        if other_layout(&executable).is_some() {
            bail!(Unimplemented, "its results are not row-major; remove their mhlo.layout_mode");
        }
        Ok(executable)
    }

    fn cached_or_fresh(
        client: &Arc<Client>,
        source: Arc<Source>,
        options: Options,
    ) -> Result<Self> {
        let resolved = options.resolve(client, &source)?;
        let dumps = options.dumps() || client.xla_flags().contains("xla_dump");
        let key = cache::key(client, &source, &resolved).filter(|_| !dumps);
        if let Some(bytes) = key.and_then(|key| PROGRAMS.get(key)) {
            let _span = crate::span!("cache load", bytes = bytes.len());
            match Loaded::deserialize(client, &bytes) {
                Ok(loaded) => {
                    tracing::debug!("the program came from the cache");
                    return Self::new(loaded, source, options);
                }
                Err(error) => tracing::warn!("cannot load a cached program: {error}"),
            }
        }
        tracing::debug!("compiling {} bytes", source.code().len());
        let loaded = worker::compile(client, &source, &resolved, dumps)
            .map_err(|error| handlers::explain(client.api(), &client.platform, error))?;
        let executable = Self::new(loaded, source, options)?;
        if let Some(key) = key
            && executable.signature.as_ref().is_some_and(|signature| !signature.may_hold_address)
            && let Ok(bytes) = executable.loaded.serialize()
        {
            let _span = crate::span!("cache store", bytes = bytes.len());
            PROGRAMS.put(key, &bytes);
        }
        Ok(executable)
    }
}
