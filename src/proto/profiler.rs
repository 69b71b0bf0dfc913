//! What a plugin's tracer is given, and the messages of `ProfilerService`.

use std::collections::BTreeMap;

super::messages! {
    ProfileOptions {
        2 host_tracer_level: u32 [uint32],
        3 device_tracer_level: u32 [uint32],
        5 version: u32 [uint32],
        7 enable_hlo_proto: bool [bool],
        9 duration_ms: u64 [uint64],
        12 advanced_configuration: BTreeMap<String, ConfigValue> [btree_map = "string, message"],
    }
    ConfigValue {
        1 string_value: Option<String> [string, optional],
        2 bool_value: Option<bool> [bool, optional],
        3 int64_value: Option<i64> [int64, optional],
    }
    ProfileRequest { 4 opts: ProfileOptions [message, required] }
    ProfileResponse { 6 tool_data: Vec<ToolData> [message, repeated] }
    ToolData { 1 name: String [string], 2 data: Vec<u8> [bytes] }
}
