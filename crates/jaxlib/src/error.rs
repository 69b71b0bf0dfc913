//! An error, which is also the table's `PJRT_Error`.

use std::ffi::c_int;
use std::fmt;

#[derive(Debug)]
pub struct Error {
    /// An `absl::StatusCode`, as PJRT has them.
    pub code: c_int,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

pub enum Code {
    InvalidArgument = 3,
    NotFound = 5,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Unimplemented = 12,
    Internal = 13,
}

macro_rules! error {
    ($code:ident, $($message:tt)*) => {
        $crate::Error { code: $crate::error::Code::$code as _, message: format!($($message)*) }
    };
}

macro_rules! bail {
    ($($error:tt)*) => { return Err(error!($($error)*)) };
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        match cause.kind() {
            std::io::ErrorKind::NotFound => error!(NotFound, "{cause}"),
            _ => error!(FailedPrecondition, "{cause}"),
        }
    }
}

impl From<object::Error> for Error {
    fn from(cause: object::Error) -> Self {
        error!(InvalidArgument, "it is damaged: {cause}")
    }
}
