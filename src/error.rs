//! The one error type: an absl status code and a message for the user.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns early with an [`Error`] of the named [`Code`] and a formatted message.
#[macro_export]
macro_rules! bail {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::error!($code, $($message)+))
    };
}

/// Makes an [`Error`] of the named [`Code`] and a formatted message.
#[macro_export]
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Code::$code, format!($($message)+))
    };
}

/// absl's status codes, which PJRT and the XLA FFI share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Code {
    Cancelled = 1,
    Unknown = 2,
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    NotFound = 5,
    AlreadyExists = 6,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Aborted = 10,
    OutOfRange = 11,
    Unimplemented = 12,
    Internal = 13,
    Unavailable = 14,
    DataLoss = 15,
    Unauthenticated = 16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

impl Error {
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// The message as C reads it. A NUL byte would cut it short, so it is spelled out.
    pub fn to_c_string(&self) -> std::ffi::CString {
        std::ffi::CString::new(self.message.replace('\0', "\\0")).unwrap_or_default()
    }
}

/// Runs `body`, and turns a panic into an error.
#[inline]
pub fn catch_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        bail!(Internal, "libReactantExtra has a bug, please report it: {text}")
    })
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[cfg(target_os = "linux")]
impl From<reactant_jaxlib::Error> for Error {
    fn from(error: reactant_jaxlib::Error) -> Self {
        Self::new(Code::try_from(error.code).unwrap_or(Code::Unknown), error.message)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        let code = match error.kind() {
            NotFound => Code::NotFound,
            PermissionDenied | ReadOnlyFilesystem => Code::PermissionDenied,
            StorageFull | QuotaExceeded | OutOfMemory => Code::ResourceExhausted,
            InvalidData | InvalidInput | UnexpectedEof => Code::InvalidArgument,
            _ => Code::Unknown,
        };
        Self::new(code, error.to_string())
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::new(Code::InvalidArgument, error.to_string())
    }
}

/// Says what was being done when an error came.
pub trait Context<T> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    #[inline]
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let Error { code, message } = error.into();
            Error::new(code, format!("{}: {message}", doing()))
        })
    }
}
