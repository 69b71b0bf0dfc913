//! The optional wheels that inspect programs and profiles.

use super::{Component, Wheel};

/// xprof's library, within its folder.
pub const XPROF_LIBRARY: &str = "xprof/convert/profiler_plugin_c_api.so";

/// Turns profiles into tables and pages.
pub static XPROF: Component = Component {
    folder: "xprof-2.24.4",
    wheels: &[Wheel {
        package: "xprof",
        version: "2.24.4",
        platform: "manylinux_2_27",
        sha256_x86_64: "3e0fd34f9461049787a0db4f5bfef70827229dc1272f27dc27dd13f97d6e6ff5",
        sha256_aarch64: "19fdb27f9fc9b65ec96b15d20105c632eea9c275c4d9f679e83a7056d3cbc1f7",
        keep: XPROF_LIBRARY,
    }],
    ..Component::PLAIN
};

/// XLA's parser and printer, which only jaxlib offers, and what that imports.
pub static HLO_TOOLKIT: Component = Component {
    folder: "jaxlib-0.10.2-numpy-2.4.6-ml-dtypes-0.7.0",
    wheels: &[
        Wheel {
            package: "jaxlib",
            version: "0.10.2",
            platform: "manylinux_2_27",
            sha256_x86_64: "1faca3c5d4662cb4a6130a68105d68bb520764817e165d6eebfd6786c0d1f30f",
            sha256_aarch64: "d44565dcfd1b4f60f76d911c6512118a8a4fc764bdef92663fecb8bfccd54f23",
            keep: "",
        },
        Wheel {
            package: "numpy",
            version: "2.4.6",
            platform: "manylinux_2_27",
            sha256_x86_64: "89cd468399cfd2504718f0ba50e410dca55a170b61a02ad92bb18c8a65186e93",
            sha256_aarch64: "0ab0a9c4ffb1a6d95ef519fe4247dba8eb6b18ad93999f76b7f657039acabd47",
            keep: "",
        },
        Wheel {
            package: "ml_dtypes",
            version: "0.7.0",
            platform: "manylinux_2_27",
            sha256_x86_64: "d214c910cabaf80aa1ee37b0f25131e20d7a6474182e5293a68985b0421299da",
            sha256_aarch64: "7c094b42cb01f21e37e602a5cfe502ddaf6b5c60f66a162fd1e61f9a586558cb",
            keep: "",
        },
    ],
    ..Component::PLAIN
};
