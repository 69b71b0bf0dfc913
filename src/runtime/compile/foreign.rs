//! Tells what a file is that was mistaken for a program.

use prost::Message;

use super::saved;
use crate::proto::hlo::{Module, ModuleWithConfig};

const CONVERT: &str = "convert the model to StableHLO first";
const FROM_JAX: &str = "give its StableHLO, which in JAX is `as_text()` of what `lower` returns";
const NO_PROGRAM: &str = "it holds arrays, and no program";

/// What it is and what to do about it, for a kind of file that we know not to be a program.
pub fn identify(file: &[u8]) -> Option<(&'static str, &'static str)> {
    let text = file.trim_ascii_start();
    Some(match file {
        _ if saved::is_saved(file) => ("a saved executable", "open it with ReactantExecutableLoad"),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => ("a NumPy .npy file", NO_PROGRAM),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => ("a safetensors file", NO_PROGRAM),
        [b'G', b'G', b'U', b'F', ..] => ("a GGUF file", NO_PROGRAM),
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => ("a LiteRT (TensorFlow Lite) model", CONVERT),
        [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file, such as Keras saves", CONVERT),
        [b'P', b'K', 3, 4, ..] => ("a zip archive, such as PyTorch and Keras save", CONVERT),
        [0x80, 2..=5, ..] => ("a Python pickle", CONVERT),
        [0x1f, 0x8b, ..] => ("a gzip file", "unpack it first"),
        // Its `ir_version`, and then one of the fields that may follow.
        [0x08, 1..=31, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => {
            ("an ONNX model", CONVERT)
        }
        _ if text.starts_with(b"HloModule ") || text.starts_with(b"ENTRY ") => {
            ("XLA's HLO text", FROM_JAX)
        }
        _ if text.starts_with(b"{ lambda ") => ("a jaxpr", FROM_JAX),
        [0x0a, ..] if is_binary(file) && is_hlo(file) => ("an HLO proto", FROM_JAX),
        _ => return None,
    })
}

fn is_hlo(file: &[u8]) -> bool {
    let has_code = |module: Module| !module.computations.is_empty();
    Module::decode(file).is_ok_and(has_code)
        || ModuleWithConfig::decode(file).is_ok_and(|outer| has_code(outer.module))
}

/// MLIR takes any bytes in strings and comments, so only what comes before those can tell.
pub fn is_binary(file: &[u8]) -> bool {
    let start = &file[..file.len().min(256)];
    // A host may count the NUL that ends its string.
    let length = start.iter().rposition(|&byte| byte != 0).map_or(start.len(), |last| last + 1);
    let plain = start[..length].split(|byte| b"\"/".contains(byte)).next().unwrap_or_default();
    let is_stray =
        |&c: &char| c == char::REPLACEMENT_CHARACTER || c.is_control() && !c.is_whitespace();
    // One is a typo, whose place MLIR tells.
    String::from_utf8_lossy(plain).chars().filter(is_stray).count() > 1
}
