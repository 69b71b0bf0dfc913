//! The messages of the gRPC service `xla.coordination.CoordinationService`.

use std::collections::HashMap;

use prost::Message;
use tonic::Status;

use crate::error::{Code, Error};
use crate::proto::messages;

pub const PATH: &str = "/xla.coordination.CoordinationService/";

/// The most bytes in a message, after decompression.
pub const MAX_MESSAGE: usize = 256 << 20;

/// XLA's `TaskState`.
pub const DISCONNECTED: i32 = 2;
pub const CONNECTED: i32 = 3;
pub const FAILED: i32 = 4;

messages! {
    Incarnations { 1 node: i32 [int32], 2 own: u64 [fixed64], 3 service: u64 [fixed64] }
    ServiceIncarnation { 1 service: u64 [fixed64] }

    Register { 3 incarnation: u64 [fixed64], 5 node: i32 [int32] }
    Heartbeat {
        1 from: Incarnations [message, required], 2 incarnation: u64 [fixed64], 3 node: i32 [int32],
    }
    // For `PollForError` and `ShutdownTask`.
    FromNode { 1 from: Incarnations [message, required], 2 node: i32 [int32] }

    Watch { 1 from: Incarnations [message, required], 2 version: i64 [int64] }
    Tasks { 1 tasks: Vec<Task> [message, repeated], 2 version: i64 [int64] }
    Task {
        1 node: i32 [int32], 2 state: i32 [int32], 3 error_code: i32 [int32],
        4 error_message: String [string], 6 incarnation: u64 [fixed64],
    }
    AskAlive {
        1 from: Incarnations [message, required], 2 node: i32 [int32],
        3 nodes: Vec<i32> [int32, repeated],
    }
    Alive { 1 nodes: Vec<i32> [int32, repeated], 2 incarnations: Vec<u64> [fixed64, repeated] }

    Entry { 1 key: String [string], 2 value: Vec<u8> [bytes] }
    Insert {
        1 from: Incarnations [message, required], 2 entry: Entry [message, required],
        3 overwrite: bool [bool],
    }
    // For `GetKeyValue`, `TryGetKeyValue`, `GetKeyValueDir` and `DeleteKeyValue`.
    Key { 1 from: Incarnations [message, required], 2 key: String [string] }
    Increment {
        1 from: Incarnations [message, required], 2 key: String [string], 3 amount: i64 [int64],
    }
    Found { 1 entry: Entry [message, required] }
    Directory { 1 key: String [string], 2 entries: Vec<Entry> [message, repeated] }

    Arrive {
        1 from: Incarnations [message, required], 2 name: String [string], 3 timeout_ms: i64 [int64],
        4 nodes: Vec<i32> [int32, repeated], 5 node: i32 [int32], 6 round: i64 [int64],
    }
    Passed { 1 round: i64 [int64] }
    Cancel {
        1 from: Incarnations [message, required], 2 name: String [string], 3 round: i64 [int64],
        4 node: i32 [int32],
    }
    BarrierError { 1 name: String [string], 2 round: i64 [int64] }

    // The details of a gRPC status.
    Payloads { 1 by_type: HashMap<String, Vec<u8>> [map = "string, bytes"] }
}

/// Marks an error as the service's answer. XLA's client retries any other as a network fault.
const FROM_SERVICE: &str = "type.googleapis.com/tensorflow.CoordinationServiceError";
pub const BARRIER_ERROR: &str = "type.googleapis.com/tensorflow.BarrierError";
pub const OTHER_SERVICE: &str = "type.googleapis.com/tensorflow.ServiceMismatchError";

/// The service's error, with one more payload if given.
pub fn refusal(error: Error, payload: Option<(&str, Vec<u8>)>) -> Status {
    let payloads = payload.into_iter().chain([(FROM_SERVICE, Vec::new())]);
    let by_type = payloads.map(|(name, bytes)| (name.into(), bytes)).collect();
    // It travels in a header, and gRPC drops a call whose headers are long.
    let message = &error.message[..error.message.floor_char_boundary(1024)];
    let details = Payloads { by_type }.encode_to_vec();
    Status::with_details((error.code as i32).into(), message, details.into())
}

pub fn payload<M: Message + Default>(status: &Status, name: &str) -> Option<M> {
    M::decode(&**Payloads::decode(status.details()).ok()?.by_type.get(name)?).ok()
}

/// Whether the network failed, so that the service may never have heard the request.
pub fn is_network_fault(status: &Status) -> bool {
    use tonic::Code::*;
    payload::<()>(status, FROM_SERVICE).is_none()
        && matches!(status.code(), Unavailable | Unknown | Cancelled | Internal)
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        refusal(error, None)
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        // For a network fault, only the last cause says what happened.
        let causes =
            std::iter::successors(std::error::Error::source(&status), |error| error.source());
        let message = causes.last().map_or(status.message().into(), ToString::to_string);
        Self::new(Code::try_from(status.code() as i32).unwrap_or(Code::Unknown), message)
    }
}
