//! What XLA says of a compiled program's work and memory.

use crate::pjrt::Value;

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
