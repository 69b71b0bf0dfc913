//! The optional wheel that inspects profiles.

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
