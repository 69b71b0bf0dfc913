//! What XLA says of a compiled program's work and memory.

use crate::error::Result;
use crate::pjrt::sys::*;
use crate::pjrt::{Value, text};
use crate::runtime::Executable;

/// XLA's estimate for one run on one device. It counts a loop's body once and a custom call as
/// unknown, which makes a figure negative or too small.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub flops: f32,
    pub transcendentals: f32,
    pub bytes_accessed: f32,
    pub optimal_seconds: f32,
    pub utilization: f32,
    pub operand0_utilization: f32,
    pub operand1_utilization: f32,
    pub operand0_bytes_accessed: f32,
    pub operand1_bytes_accessed: f32,
    pub output_root_bytes_accessed: f32,
    pub reserved0: f32,
}

impl Cost {
    /// From XLA's properties, which leave out zeros.
    pub(crate) fn new(properties: &[(String, Value)]) -> Self {
        let get = |key: &str| match properties.iter().find(|(name, _)| name == key) {
            Some((_, Value::Float(value))) => *value,
            _ => 0.0,
        };
        Self {
            flops: get("flops"),
            transcendentals: get("transcendentals"),
            bytes_accessed: get("bytes accessed"),
            optimal_seconds: get("optimal_seconds"),
            utilization: get("utilization"),
            operand0_utilization: get("utilization0{}"),
            operand1_utilization: get("utilization1{}"),
            operand0_bytes_accessed: get("bytes accessed0{}"),
            operand1_bytes_accessed: get("bytes accessed1{}"),
            output_root_bytes_accessed: get("bytes accessedout{}"),
            reserved0: 0.0,
        }
    }
}

/// The bytes that a program needs on each device.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MemoryUsage {
    pub arguments: i64,
    pub results: i64,
    /// The part of the results that can take over donated arguments.
    pub aliased: i64,
    pub scratch: i64,
    pub code: i64,
}

impl Executable {
    pub fn name(&self) -> Result<String> {
        let args =
            PJRT_Executable_Name { executable: self.loaded.executable, ..Default::default() };
        // SAFETY: the executable is ours, and owns its name.
        unsafe {
            let found = self.client().api().call(args)?;
            Ok(text(found.executable_name, found.executable_name_size).into())
        }
    }

    pub(crate) fn cost(&self) -> Result<Cost> {
        let executable = self.loaded.executable;
        let args = PJRT_Executable_GetCostAnalysis { executable, ..Default::default() };
        // SAFETY: the executable is ours, and owns the list.
        unsafe {
            let found = self.client().api().call(args)?;
            Ok(Cost::new(&Value::from_pjrt(found.properties, found.num_properties)))
        }
    }

    pub fn memory_usage(&self) -> Result<MemoryUsage> {
        let executable = self.loaded.executable;
        let args = PJRT_Executable_GetCompiledMemoryStats { executable, ..Default::default() };
        // SAFETY: the executable is ours.
        let found = crate::host::blocking(|| unsafe { self.client().api().call(args) })?;
        Ok(MemoryUsage {
            arguments: found.argument_size_in_bytes,
            results: found.output_size_in_bytes,
            aliased: found.alias_size_in_bytes,
            scratch: found.temp_size_in_bytes,
            code: found.generated_code_size_in_bytes,
        })
    }
}
