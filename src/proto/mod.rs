//! XLA's protocol buffers, each declared once, with the fields that we use. A file is named after
//! XLA's own. The coordination service's messages are in `distributed`.

pub mod compile_options;
pub mod hlo;
pub mod open_message;
pub mod profiler;
pub mod xla_data;
pub mod xplane;

/// Declares messages. Each field is `tag name: type [prost's kind]`.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident {
        $($(#[$field_doc:meta])* $tag:literal $field:ident: $type:ty [$($kind:tt)+]),* $(,)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $($(#[$field_doc])* #[prost($($kind)+, tag = $tag)] pub $field: $type),* }
    )*};
}
pub(crate) use messages;
