//! What a child prints. It goes to a file in memory, so the child never waits for a reader.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsRawFd, FromRawFd};

/// Older output is dropped.
const KEPT_BYTES: u64 = 64 << 20;
const FIRST_LINES: usize = 4;
const LAST_LINES: usize = 12;
const LINE_BYTES: usize = 500;

pub struct Printed(pub File);

impl Printed {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the name is a C string.
        match unsafe { libc::memfd_create(c"reactant-output".as_ptr(), libc::MFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new.
            descriptor => Ok(Self(unsafe { File::from_raw_fd(descriptor) })),
        }
    }

    fn excess(&self) -> u64 {
        self.0.metadata().map_or(0, |metadata| metadata.len().saturating_sub(KEPT_BYTES))
    }

    /// Frees the memory of old output, for a child that prints without end.
    pub fn limit(&self) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        if let excess @ 1.. = self.excess() {
            // SAFETY: the file is ours.
            unsafe { libc::fallocate(self.0.as_raw_fd(), mode, 0, excess as libc::off_t) };
        }
    }

    /// The child shares the file's offset, so its next line goes to the start again.
    pub fn take(&self) -> Vec<u8> {
        let (mut file, mut bytes) = (&self.0, Vec::new());
        let _ =
            file.seek(SeekFrom::Start(self.excess())).and_then(|_| file.read_to_end(&mut bytes));
        let _ = file.rewind().and_then(|()| file.set_len(0));
        bytes
    }
}

/// A stderr, cut short to end a message. The cause is at its start if usage text follows, and a
/// stack trace would push it out.
pub fn summary(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(printed);
    let is_noise = |line: &str| {
        line.trim_start().starts_with("@ ") || line.contains("before absl::InitializeLog()")
    };
    let lines = text.trim().lines().filter(|line| !is_noise(line));
    let mut lines: Vec<_> =
        lines.map(|line| &line[..line.floor_char_boundary(LINE_BYTES)]).collect();
    if lines.len() > FIRST_LINES + LAST_LINES {
        lines.splice(FIRST_LINES..lines.len() - LAST_LINES, ["..."]);
    }
    match lines.is_empty() {
        true => "It printed nothing.".into(),
        false => format!("Its stderr:\n{}", lines.join("\n")),
    }
}
