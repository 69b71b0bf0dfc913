//! Where the library starts when the dynamic loader runs it as a program. `build.rs` names it.

extern "C" fn start() -> ! {
    crate::worker::serve(crate::ROLES)
}

/// The loader leaves no frame to return to, so the frame pointer is cleared for backtraces.
macro_rules! entry_point {
    ($($instruction:literal),*) => {
        std::arch::global_asm!(
            ".globl reactant_extra_start",
            ".hidden reactant_extra_start",
            "reactant_extra_start:",
            $($instruction,)*
            start = sym start,
        );
    };
}

#[cfg(target_arch = "x86_64")]
entry_point!("xor ebp, ebp", "and rsp, -16", "call {start}");
#[cfg(target_arch = "aarch64")]
entry_point!("mov x29, #0", "bl {start}");
