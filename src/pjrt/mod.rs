//! A plugin's C API: the declarations that we use, and the one checked way to call them.

mod api;
mod element;
mod profiler;
pub mod sys;
mod value;

pub use api::{Api, Call, Roomy, slice, text};
pub use element::ElementType;
pub use profiler::Profiler;
pub use value::Value;
