//! The wheels of the compiler half: the MLIR provider, and the pass worker.

use super::{Component, Wheel};

/// Has the C APIs of MLIR, StableHLO and Shardy. Later releases of jaxlib hide them.
pub const PROVIDER_LIBRARY: &str = "jaxlib/mlir/_mlir_libs/libjaxlib_mlir_capi.so";
/// Holds `enzyme_call`, the Python extension with Enzyme's passes.
pub const WORKER_FOLDER: &str = "enzyme_ad/jax";

pub static COMPILER: Component = Component {
    folder: "jaxlib-0.5.3-enzyme-ad-0.0.16",
    wheels: &[
        Wheel {
            package: "jaxlib",
            version: "0.5.3",
            platform: "manylinux2014",
            sha256_x86_64: "29e1530fc81833216f1e28b578d0c59697654f72ee31c7a44ed7753baf5ac466",
            sha256_aarch64: "a4666f81d72c060ed3e581ded116a9caa9b0a70a148a54cb12a1d3afca3624b5",
            keep: PROVIDER_LIBRARY,
        },
        Wheel {
            package: "enzyme-ad",
            version: "0.0.16",
            platform: "manylinux2014",
            sha256_x86_64: "3af63a01c646c79a8e876490eed6506dfc612d1c9229be4c20bce81b01b19bcf",
            sha256_aarch64: "efdc764938d960cba863fad5bee0a93fe7b7c7869bc5ad115445aca37d145f03",
            keep: WORKER_FOLDER,
        },
    ],
    ..Component::PLAIN
};
