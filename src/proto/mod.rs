//! XLA's protocol buffers, each declared once.

pub mod open_message;
