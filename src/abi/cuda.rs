//! NVIDIA GPUs.

/// Always 0: no CUDA is linked into this library. It loads nothing.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ReactantHermeticCudaGetVersion() -> i32 {
    super::boundary::guard(|| Ok(0))
}
