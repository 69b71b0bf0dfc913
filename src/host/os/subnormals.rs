//! XLA runs a program with subnormal numbers flushed to zero. Code that was written for IEEE
//! arithmetic can then be wrong on ordinary input: faer's `1 / (0.9 + 0.8i)` comes out as 0.

use std::arch::asm;

/// Runs `body` with subnormal numbers, and then restores the thread's mode.
pub fn with_subnormals<R>(body: impl FnOnce() -> R) -> R {
    struct Restore(u64);

    impl Drop for Restore {
        fn drop(&mut self) {
            set_mode(self.0);
        }
    }

    let before = Restore(mode());
    set_mode(before.0 & !FLUSH);
    body()
}

/// MXCSR's flush-to-zero and denormals-are-zero bits, or FPCR's FZ.
const FLUSH: u64 = if cfg!(target_arch = "x86_64") { 1 << 15 | 1 << 6 } else { 1 << 24 };

fn mode() -> u64 {
    let mut mode = 0u64;
    // SAFETY: this only reads the floating-point control register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("stmxcsr [{}]", in(reg) &mut mode, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, fpcr", inout(reg) mode, options(nostack));
    }
    mode
}

fn set_mode(mode: u64) {
    // SAFETY: the mode is the one that we were called in, or is nearer to the one that Rust assumes.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("ldmxcsr [{}]", in(reg) &mode, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("msr fpcr, {}", in(reg) mode, options(nostack));
    }
}
