//! Where our debug options differ from XLA's own defaults.

use crate::proto::compile_options::{Override, debug};
use crate::runtime::{Client, Source};

/// Each comes with the number of its field in `DebugOptions`.
pub fn choose(client: &Client, source: &Source) -> Vec<(u32, Override)> {
    if !client.is_cpu {
        return Vec::new();
    }
    // XLA's default lets `maximum` and `minimum` lose a NaN, against StableHLO's specification.
    let keep_nans = Override::flag("xla_cpu_enable_fast_min_max", false);
    let mut chosen = vec![(debug::CPU_FAST_MIN_MAX, keep_nans)];

    // Tuned for these processors, LLVM leaves a reduction by those two scalar, and a softmax takes
    // over twice as long. The names are the same in text and in bytecode.
    let has = |name: &str| memchr::memmem::find(source.code(), name.as_bytes()).is_some();
    let is_slow = is_amd_with_avx512() && has("reduce") && (has("maximum") || has("minimum"));
    if is_slow || is_under_valgrind() {
        chosen.push((debug::CPU_MAX_ISA, Override::text("xla_cpu_max_isa", b"AVX2")));
    }
    chosen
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
