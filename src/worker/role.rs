//! The jobs that a fresh process can take. `ROLES` in `lib.rs` lists them.

use super::channel::Channel;
use crate::error::Result;

pub struct Role {
    pub name: &'static str,
    /// The child's part. The process ends when it returns.
    pub serve: fn(&Channel) -> Result<()>,
}

impl Role {
    /// The first message to a fresh process.
    pub fn id(&self) -> Vec<u8> {
        format!("{} {}", self.name, env!("CARGO_PKG_VERSION")).into()
    }
}
