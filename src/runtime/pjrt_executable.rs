//! A plugin's loaded executable, and the calls that make and describe one.

use std::borrow::Cow;
use std::ffi::CStr;
use std::sync::Arc;

use super::{Client, Cost, Device, MemoryUsage, Source};
use crate::compiler::mlir::Handle;
use crate::compiler::program::Program;
use crate::error::Result;
use crate::pjrt::sys::*;
use crate::pjrt::{Roomy, Value, slice, text};

pub struct PjrtExecutable {
    pub(super) client: Arc<Client>,
    /// The `PJRT_LoadedExecutable`.
    pub(super) raw: Raw,
    /// Its `PJRT_Executable`.
    executable: Raw,
    /// What it was deserialized from. The CPU plugin would serialize it again without its code.
    serialized: Option<Vec<u8>>,
    /// Whether running or destroying it needs a large stack.
    pub(super) is_deep: bool,
}

// SAFETY: PJRT's objects may be used from any thread.
unsafe impl Send for PjrtExecutable {}
// SAFETY: as above.
unsafe impl Sync for PjrtExecutable {}

impl PjrtExecutable {
    pub(super) fn compile(client: &Arc<Client>, source: &Source, options: &[u8]) -> Result<Self> {
        Self::compile_as(client, c"mlir", source.code().as_ptr(), source.code().len(), options)
    }

    /// Only for jaxlib's client, which changes the module as it compiles.
    pub(super) fn compile_parsed(
        client: &Arc<Client>,
        program: Program,
        options: &[u8],
    ) -> Result<Self> {
        assert!(client.plugin.jaxlib.is_some(), "no other plugin can read our modules");
        Self::compile_as(client, c"parsed", program.module().address() as _, 0, options)
    }

    fn compile_as(
        client: &Arc<Client>,
        format: &CStr,
        code: *const u8,
        code_size: usize,
        options: &[u8],
    ) -> Result<Self> {
        let _span = crate::span!("XLA compile");
        let program = PJRT_Program {
            struct_size: size_of::<PJRT_Program>(),
            code: code.cast_mut(),
            code_size,
            format: format.as_ptr(),
            format_size: format.count_bytes(),
            ..Default::default()
        };
        let args = PJRT_Client_Compile {
            client: client.raw,
            program: &program,
            compile_options: options.as_ptr(),
            compile_options_size: options.len(),
            ..Default::default()
        };
        // SAFETY: the program and the options outlive the call.
        Self::adopt(client, unsafe { client.api().call(args) }?.executable)
    }

    /// `bytes` must come from [`Self::serialize`] with the same build of the plugin.
    pub(super) fn deserialize(client: &Arc<Client>, bytes: &[u8]) -> Result<Self> {
        let args = PJRT_Executable_DeserializeAndLoad {
            client: client.raw,
            serialized_executable: bytes.as_ptr(),
            serialized_executable_size: bytes.len(),
            ..Default::default()
        };
        // SAFETY: the bytes outlive the call.
        let mut loaded =
            Self::adopt(client, unsafe { client.api().call(args) }?.loaded_executable)?;
        loaded.serialized = Some(bytes.into());
        Ok(loaded)
    }

    fn adopt(client: &Arc<Client>, raw: Raw) -> Result<Self> {
        let mut loaded = Self {
            client: client.clone(),
            raw,
            executable: std::ptr::null_mut(),
            serialized: None,
            is_deep: false,
        };
        let args =
            PJRT_LoadedExecutable_GetExecutable { loaded_executable: raw, ..Default::default() };
        // SAFETY: the plugin has just made it.
        loaded.executable = unsafe { client.api().call(args) }?.executable;
        Ok(loaded)
    }

    pub(crate) fn serialize(&self) -> Result<Cow<'_, [u8]>> {
        if let Some(bytes) = &self.serialized {
            return Ok(bytes.into());
        }
        // SAFETY: the executable is ours. The bytes are copied before their owner is freed.
        unsafe {
            let made = self.client.api().call(PJRT_Executable_Serialize {
                executable: self.executable,
                ..Default::default()
            })?;
            let bytes = slice(made.serialized_bytes, made.serialized_bytes_size).to_vec();
            made.serialized_executable_deleter.inspect(|free| free(made.serialized_executable));
            Ok(bytes.into())
        }
    }

    /// An `HloModuleProtoWithConfig`.
    pub fn optimized_program(&self) -> Result<Vec<u8>> {
        // SAFETY: the first call gives the size, and the second fills that many bytes.
        unsafe {
            let mut program = Roomy::new(PJRT_Program::default());
            let args = PJRT_Executable_OptimizedProgram {
                executable: self.executable,
                program: (&raw mut program).cast(),
                ..Default::default()
            };
            self.client.api().call(args)?;
            let mut bytes = vec![0; (*args.program).code_size];
            (*args.program).code = bytes.as_mut_ptr();
            self.client.api().call(args)?;
            match &*text(program.args.format, program.args.format_size) {
                "hlo_with_config" => Ok(bytes),
                format => bail!(
                    Unimplemented,
                    "the plugin gives its optimized program as {format:?}, and not as HLO"
                ),
            }
        }
    }

    /// The devices of this process that it runs on. A portable executable has none.
    pub(super) fn devices(&self) -> Result<Vec<Device>> {
        let args =
            PJRT_LoadedExecutable_AddressableDevices { executable: self.raw, ..Default::default() };
        // SAFETY: the executable is ours, and owns the list.
        let list = unsafe {
            let list = self.client.api().call(args)?;
            slice(list.addressable_devices, list.num_addressable_devices)
        };
        let find = |&raw: &Raw| self.client.devices().find(|device| device.raw == raw);
        list.iter()
            .map(find)
            .collect::<Option<_>>()
            .ok_or_else(|| error!(Internal, "the program runs on a device that its client lacks"))
    }

    pub fn name(&self) -> Result<String> {
        let args = PJRT_Executable_Name { executable: self.executable, ..Default::default() };
        // SAFETY: the executable is ours, and owns its name.
        unsafe {
            let found = self.client.api().call(args)?;
            Ok(text(found.executable_name, found.executable_name_size).into())
        }
    }

    pub(crate) fn cost(&self) -> Result<Cost> {
        let executable = self.executable;
        let args = PJRT_Executable_GetCostAnalysis { executable, ..Default::default() };
        // SAFETY: the executable is ours, and owns the list.
        unsafe {
            let found = self.client.api().call(args)?;
            Ok(Cost::new(&Value::from_pjrt(found.properties, found.num_properties)))
        }
    }

    pub fn memory_usage(&self) -> Result<MemoryUsage> {
        let executable = self.executable;
        let args = PJRT_Executable_GetCompiledMemoryStats { executable, ..Default::default() };
        // SAFETY: the executable is ours.
        let found = crate::host::blocking(|| unsafe { self.client.api().call(args) })?;
        Ok(MemoryUsage {
            arguments: found.argument_size_in_bytes,
            results: found.output_size_in_bytes,
            aliased: found.alias_size_in_bytes,
            scratch: found.temp_size_in_bytes,
            code: found.generated_code_size_in_bytes,
        })
    }

    /// The kind of memory that each result is in. Plugins that use only the default may not say.
    pub(crate) fn result_memory_kinds(&self) -> Vec<Arc<str>> {
        let executable = self.executable;
        let args = PJRT_Executable_OutputMemoryKinds { executable, ..Default::default() };
        // SAFETY: the executable is ours, and owns the lists and the names.
        unsafe {
            let Ok(made) = self.client.api().call(args) else { return Vec::new() };
            let sizes = slice(made.memory_kind_sizes, made.num_outputs);
            let kinds = slice(made.memory_kinds, made.num_outputs).iter().zip(sizes);
            kinds.map(|(&kind, &size)| text(kind, size).into()).collect()
        }
    }

    /// The numbers of replicas, partitions and results.
    pub(super) fn counts(&self) -> Result<(usize, usize, usize)> {
        let (api, executable) = (self.client.api(), self.executable);
        // SAFETY: the executable is ours.
        unsafe {
            Ok((
                api.call(PJRT_Executable_NumReplicas { executable, ..Default::default() })?
                    .num_replicas,
                api.call(PJRT_Executable_NumPartitions { executable, ..Default::default() })?
                    .num_partitions,
                api.call(PJRT_Executable_NumOutputs { executable, ..Default::default() })?
                    .num_outputs,
            ))
        }
    }
}

impl Drop for PjrtExecutable {
    fn drop(&mut self) {
        if self.is_deep {
            let (client, raw, executable) = (self.client.clone(), self.raw, self.executable);
            let same = Self { client, raw, executable, serialized: None, is_deep: false };
            let _ = crate::host::offload(move || {
                drop(same);
                Ok(())
            });
            return;
        }
        let api = self.client.api();
        // SAFETY: both are ours, and no execution is running.
        unsafe {
            if !self.executable.is_null() {
                let _ = api.call(PJRT_Executable_Destroy {
                    executable: self.executable,
                    ..Default::default()
                });
            }
            let _ = api
                .call(PJRT_LoadedExecutable_Destroy { executable: self.raw, ..Default::default() });
        }
    }
}
