//! A host's compile options must keep the fields that we do not know. So the three outer messages
//! are [`OpenMessage`](super::open_message::OpenMessage)s, and these are their fields' numbers.

/// `CompileOptionsProto`
pub mod compile {
    pub const ARGUMENT_LAYOUTS: u32 = 1;
    pub const BUILD_OPTIONS: u32 = 3;
    pub const PORTABLE: u32 = 4;
    /// Debug options by name, each an [`Override`](super::Override).
    pub const OVERRIDES: u32 = 7;
}

/// `ExecutableBuildOptionsProto`
pub mod build {
    pub const DEVICE_ORDINAL: u32 = 1;
    pub const RESULT_LAYOUT: u32 = 2;
    pub const DEBUG_OPTIONS: u32 = 3;
    pub const NUM_REPLICAS: u32 = 4;
    pub const NUM_PARTITIONS: u32 = 5;
    pub const USE_SPMD: u32 = 6;
    pub const DEVICE_ASSIGNMENT: u32 = 9;
    pub const USE_SHARDY: u32 = 19;
}

/// `DebugOptions`
pub mod debug {
    pub const GPU_CUDA_DATA_DIR: u32 = 61;
    pub const DUMP_TO: u32 = 109;
    pub const CPU_FAST_MIN_MAX: u32 = 140;
    pub const NAMED_SHARDINGS: u32 = 452;
    pub const GPU_KERNEL_CACHE_FILE: u32 = 306;
    pub const GPU_AUTOTUNE_CACHE_DIR: u32 = 310;
    pub const GPU_AUTOTUNE_CACHE_MODE: u32 = 324;
    pub const ENZYME_COMMS: u32 = 429;
    /// Each an [`ExtraOption`](super::ExtraOption).
    pub const EXTRA_OPTIONS: u32 = 500;

    /// The options of the latency estimator and of the cost model, and the extra ones.
    pub const MAPS: [u32; 3] = [357, 474, EXTRA_OPTIONS];
}

super::messages! {
    Override { 1 name: String [string], 2 value: OverrideValue [message, required] }
    OverrideValue { 1 text: Option<Vec<u8>> [bytes, optional], 2 flag: Option<bool> [bool, optional] }
    ExtraOption { 1 key: String [string], 2 value: String [string] }
}

impl Override {
    pub fn text(name: &str, text: &[u8]) -> Self {
        Self { name: name.into(), value: OverrideValue { text: Some(text.into()), flag: None } }
    }

    pub fn flag(name: &str, flag: bool) -> Self {
        Self { name: name.into(), value: OverrideValue { text: None, flag: Some(flag) } }
    }
}
