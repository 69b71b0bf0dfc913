//! A plugin's C API: the declarations that we use, and the one checked way to call them.

mod api;
mod element;
mod profiler;
mod value;

pub use api::{Api, Roomy, slice, text};
pub use element::ElementType;
pub use profiler::Profiler;
pub use reactant_pjrt::{Call, sys};
pub use value::Value;
