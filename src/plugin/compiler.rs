//! The wheel of the pass worker.

use super::{Component, Wheel};

/// Holds `enzyme_call`, the Python extension with Enzyme's passes.
pub const WORKER_FOLDER: &str = "enzyme_ad/jax";

pub static COMPILER: Component = Component {
    folder: "enzyme-ad-0.0.16",
    wheels: &[Wheel {
        package: "enzyme-ad",
        version: "0.0.16",
        platform: "manylinux2014",
        sha256_x86_64: "3af63a01c646c79a8e876490eed6506dfc612d1c9229be4c20bce81b01b19bcf",
        sha256_aarch64: "efdc764938d960cba863fad5bee0a93fe7b7c7869bc5ad115445aca37d145f03",
        keep: WORKER_FOLDER,
    }],
    ..Component::PLAIN
};
