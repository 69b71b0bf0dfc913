//! What a host and its child say to each other.
//!
//! A message follows its length. A request is any number of messages. A reply is two: one byte, which
//! is an error's code or 0, and then the error's text or the result.

#[cfg(not(unix))]
use std::fs::File as Socket;
use std::io::{self, Read, Write};
#[cfg(unix)]
use std::os::unix::net::UnixStream as Socket;

use crate::error::{Code, Error, Result};

pub type Reply = Result<Vec<u8>>;

/// It is a socket, as writing to one raises no SIGPIPE.
pub struct Channel(pub(super) Socket);

impl Channel {
    pub fn send(&self, messages: &[&[u8]]) -> io::Result<()> {
        messages.iter().try_for_each(|message| {
            (&self.0).write_all(&message.len().to_ne_bytes())?;
            (&self.0).write_all(message)
        })
    }

    pub fn receive(&self) -> io::Result<Vec<u8>> {
        let (mut length, mut message) = ([0; size_of::<usize>()], Vec::new());
        (&self.0).read_exact(&mut length)?;
        let length = usize::from_ne_bytes(length);
        message.try_reserve_exact(length)?;
        match (&self.0).take(length as u64).read_to_end(&mut message)? == length {
            true => Ok(message),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    pub fn send_reply(&self, reply: Reply) -> Result<()> {
        let (code, bytes) = match reply {
            Ok(result) => (0, result),
            Err(Error { code, message }) => (code as u8, message.into()),
        };
        Ok(self.send(&[&[code], &bytes])?)
    }

    pub fn receive_reply(&self) -> io::Result<Reply> {
        let (code, bytes) = (self.receive()?, self.receive()?);
        Ok(match code.first().and_then(|&code| Code::try_from(i32::from(code)).ok()) {
            Some(code) => Err(Error::new(code, String::from_utf8_lossy(&bytes))),
            None => Ok(bytes),
        })
    }
}

pub enum Heard {
    Reply(Reply),
    Ended,
    /// It waits for a lock that a thread of the host held at the fork.
    Deadlocked,
    Nothing,
}

/// What became of a child. It displays as its cause and its last lines.
pub struct Ending {
    /// Such as "was ended by signal: 6 (SIGABRT)".
    pub cause: String,
    /// Of its stderr, to end a message with.
    pub last_lines: String,
    /// A debugger's breakpoints are copied by a fork, and nobody serves them there.
    pub hit_breakpoint: bool,
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}. {}", self.cause, self.last_lines)
    }
}
