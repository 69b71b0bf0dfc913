//! A two-way pipe to a child process. It is a socket, as writing to one never raises SIGPIPE here.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

pub type Channel = UnixStream;

/// Connects the command's stdin and stdout. The command holds that end until it is dropped.
pub fn connect(command: &mut Command) -> io::Result<Channel> {
    let (ours, theirs) = Channel::pair()?;
    let theirs = OwnedFd::from(theirs);
    command.stdin(theirs.try_clone()?).stdout(theirs);
    Ok(ours)
}

/// False once the child has gone.
pub fn is_listening(mut channel: &Channel) -> bool {
    channel.write(&[]).is_ok()
}
