//! Every child process: how it starts, is talked to, is pooled and ends.
//!
//! Work that may crash runs in a fresh process, which takes one of our [`Role`]s or becomes another
//! program. Only a plugin's trial also uses a copy of the host. Both kinds tell how they ended even
//! if the host ignores SIGCHLD or reaps children itself, and both end with the host.

mod channel;
mod pool;
#[cfg_attr(not(target_os = "linux"), path = "not_linux.rs")]
#[cfg_attr(target_os = "linux", path = "process/mod.rs")]
mod process;
mod role;

pub use channel::{Channel, Ending, Heard, Reply};
pub use pool::{Kind, Worker, ask_once};
pub use process::*;
pub use role::Role;
