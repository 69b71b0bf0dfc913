//! Where our debug options differ from XLA's own defaults.

use crate::proto::open_message::Record;
use crate::runtime::{Client, Source};

pub struct Setting {
    /// Its field in `DebugOptions`.
    pub number: u32,
    pub name: &'static str,
    /// An `OptionOverrideProto`.
    pub value: Record,
}

pub fn choose(client: &Client, source: &Source) -> Vec<Setting> {
    let mut settings = Vec::new();
    if !client.is_cpu {
        return settings;
    }
    // XLA's default lets `maximum` and `minimum` lose a NaN, against StableHLO's specification.
    let off = Record::message([(2, Record::integer(0))]);
    settings.push(Setting { number: 140, name: "xla_cpu_enable_fast_min_max", value: off });

    // Tuned for these processors, LLVM leaves a reduction by those two scalar, and a softmax takes
    // over twice as long. The names are the same in text and in bytecode.
    let has = |name: &str| memchr::memmem::find(source.code(), name.as_bytes()).is_some();
    let is_slow = is_amd_with_avx512() && has("reduce") && (has("maximum") || has("minimum"));
    if is_slow || is_under_valgrind() {
        let avx2 = Record::message([(1, Record::delimited(b"AVX2"))]);
        settings.push(Setting { number: 333, name: "xla_cpu_max_isa", value: avx2 });
    }
    settings
}

/// It cannot run AVX-512, which the compile worker and the cache would otherwise give it.
fn is_under_valgrind() -> bool {
    let preloaded = crate::host::settings::preloaded_libraries();
    cfg!(target_arch = "x86_64") && preloaded.contains("vgpreload")
}

fn is_amd_with_avx512() -> bool {
    // Only AMD's processors have SSE4a.
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
