//! Finds the calls by which a program from JAX would run a Python function.
//!
//! The plugin cannot be left to miss them: jaxlib's has their handlers, but none of the functions.

use memchr::memmem;

use super::is_from_host;
use crate::error::Result;

/// `code` is MLIR text or bytecode. A host that has a handler of that name may serve the calls.
pub fn refuse_python_callbacks(code: &[u8]) -> Result<()> {
    const KINDS: [&str; 4] = ["xla_ffi", "xla_ffi_partitioned", "xla_buffer", "xla"];
    for at in memmem::find_iter(code, "_python_") {
        for (kind, device) in KINDS.iter().flat_map(|kind| [(kind, "cpu"), (kind, "gpu")]) {
            let name = format!("{kind}_python_{device}_callback");
            if let Some(before) = code[..at].strip_suffix(kind.as_bytes())
                && let Some(after) = code[before.len()..].strip_prefix(name.as_bytes())
                && is_target(before, after)
                && !is_from_host(&name)
            {
                bail!(
                    Unimplemented,
                    "the program calls back into Python ({name}), and the function is not part of \
                     it. Remove each jax.pure_callback, io_callback, jax.debug.print and \
                     jax.debug.callback, and return the values instead. To run native code there, \
                     use jax.ffi.ffi_call and register it with ReactantRegisterHandler"
                );
            }
        }
    }
    Ok(())
}

/// Whether a name between these is one of bytecode's strings, or what a line of text calls.
fn is_target(before: &[u8], after: &[u8]) -> bool {
    let line = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    match after.first() {
        Some(0) => true,
        _ if memmem::find(line, b"//").is_some() => false,
        Some(b'(') => line.ends_with(b"custom_call @"),
        Some(b'"') => line.ends_with(b"call_target_name = \""),
        _ => false,
    }
}
