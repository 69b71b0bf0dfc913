//! A private, bounded cache of byte strings on disk. Any fault is just a miss.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::settings::cache_limit;
use crate::error::{Context, Result};

const UNFINISHED: &str = ".unfinished-";

/// A hash of all that an entry depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(pub [u8; 32]);

impl Key {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Self(hash.finalize().into())
    }
}

/// One kind of entry, in a folder of its own.
pub struct Store {
    pub name: &'static str,
    /// The bytes that this process may write before it evicts again.
    room: AtomicU64,
}

pub static PROGRAMS: Store = Store { name: "programs", room: AtomicU64::new(0) };
pub static PASSES: Store = Store { name: "passes", room: AtomicU64::new(0) };
pub static ALL: [&Store; 2] = [&PROGRAMS, &PASSES];

impl Store {
    pub fn folder(&self) -> Result<PathBuf> {
        Ok(super::folders::cache()?.join(self.name))
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        let entry = (cache_limit() > 0).then(|| self.read(key))?;
        entry
            .inspect_err(|cause| tracing::debug!("no entry in the {} cache: {cause}", self.name))
            .ok()
    }

    pub fn put(&self, key: Key, value: &[u8]) {
        if (value.len() as u64) < cache_limit()
            && let Err(cause) = super::os::limits::writing(|| self.write(key, value))
        {
            tracing::warn!("cannot write to the {} cache: {cause}", self.name);
        }
    }

    /// The number of entries, and their bytes.
    pub fn usage(&self) -> Result<(usize, u64)> {
        let entries = entries(&self.folder()?)?;
        Ok((entries.len(), entries.iter().map(|entry| entry.bytes).sum()))
    }

    pub fn clear(&self) -> Result<()> {
        let folder = self.folder()?;
        evict(&folder, 0).context(|| format!("cannot clear {}", folder.display()))
    }

    fn read(&self, key: Key) -> Result<Vec<u8>> {
        let folder = self.folder()?;
        require_private(&folder.metadata()?)?;
        let mut file = File::open(folder.join(hex::encode(key.0)))?;
        require_private(&file.metadata()?)?;
        let (mut checksum, mut value) = ([0; 32], Vec::new());
        file.read_exact(&mut checksum)?;
        file.read_to_end(&mut value)?;
        if checksum != Key::of(&[&key.0, &value]).0 {
            bail!(DataLoss, "it is corrupt");
        }
        // Marks it as recently used. A read-only cache still serves.
        let _ = file.set_modified(SystemTime::now());
        Ok(value)
    }

    fn write(&self, key: Key, value: &[u8]) -> Result<()> {
        let folder = self.folder()?;
        super::os::create_private_folder(&folder)?;
        require_private(&folder.metadata()?)?;
        let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(&folder)?;
        file.write_all(&Key::of(&[&key.0, value]).0)?;
        file.write_all(value)?;
        file.persist(folder.join(hex::encode(key.0))).map_err(io::Error::from)?;
        // Listing the folder costs as much as it has entries, so each time makes room for more.
        let (size, spare) = (value.len() as u64 + 32, cache_limit() / 16);
        if self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(size)).is_err() {
            evict(&folder, cache_limit() - spare)?;
            self.room.store(spare, Relaxed);
        }
        Ok(())
    }
}

/// Entries are machine code that we will run.
fn require_private(metadata: &fs::Metadata) -> Result<()> {
    if !super::os::is_private(metadata) {
        bail!(PermissionDenied, "another user can write to it");
    }
    Ok(())
}

struct Entry {
    used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

/// The files that we wrote, and none that a user put there.
fn entries(folder: &Path) -> io::Result<Vec<Entry>> {
    let listing = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let describe = |file: fs::DirEntry| {
        let (name, metadata) = (file.file_name().into_string().ok()?, file.metadata().ok()?);
        let used = metadata.modified().ok()?;
        let abandoned = name.starts_with(UNFINISHED)
            && used.elapsed().is_ok_and(|age| age > Duration::from_secs(3600));
        let finished = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        (finished || abandoned).then(|| Entry { used, bytes: metadata.len(), path: file.path() })
    };
    Ok(listing.flatten().filter_map(describe).collect())
}

/// Keeps the most recently used entries, up to `limit` bytes.
fn evict(folder: &Path, limit: u64) -> io::Result<()> {
    let mut entries = entries(folder)?;
    entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.used));
    let mut kept = 0;
    for entry in entries {
        kept += entry.bytes.max(1);
        if kept > limit
            && let Err(cause) = fs::remove_file(entry.path)
            && cause.kind() != io::ErrorKind::NotFound
        {
            return Err(cause);
        }
    }
    Ok(())
}
