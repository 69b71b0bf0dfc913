//! libReactantExtra: runs XLA programs for any host that can call C.
//!
//! The stable interface is the C ABI in `include/`. The Rust items are public only for the
//! `reactant-extra` command. Each module uses only those that `docs/architecture.md` lists below it.
#![allow(non_snake_case, reason = "the crate and its exports carry upstream's names")]

#[macro_use]
pub mod error;

mod abi;
pub mod compiler;
pub mod cuda;
/// cbindgen:ignore
pub mod distributed;
pub mod embed;
pub mod handlers;
pub mod hlo;
pub mod host;
pub mod ifrt;
pub mod pjrt;
pub mod plugin;
pub mod profile;
/// cbindgen:ignore
pub mod proto;
pub mod runtime;
pub mod sharding;
pub mod worker;

/// All that a fresh process of ours can be asked to do.
/// cbindgen:ignore
pub static ROLES: &[&worker::Role] = &[
    &plugin::trial::ROLE,
    &runtime::compile::worker::ROLE,
    &runtime::compile::other_plugins::ROLE,
    &profile::tools::ROLE,
    &hlo::ROLE,
];

/// The settings of every property test: the same cases on each run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
