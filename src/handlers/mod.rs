//! Custom calls: the registry of XLA FFI handlers, and the ones that are built in.

mod builtin;
mod call;
mod cuda;
mod jaxlib;
mod linalg;
mod plain;
mod python;
mod registry;
mod shared_failure;
pub mod sys;

pub use builtin::register_builtins;
pub use call::{Array, Attribute, Call};
pub use plain::{ReactantCall, ReactantHandler};
pub use python::refuse_python_callbacks;
pub use registry::{
    Handler, attach, calls, explain, is_counted, is_from_host, missing, names, register,
};
pub use shared_failure::SharedFailure;
