//! Where our files are, and how a user's are written.

use std::ffi::c_void;
use std::fs::File;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::settings::CACHE_DIR;
use crate::error::Result;

fn user() -> Result<impl BaseStrategy> {
    etcetera::choose_base_strategy().map_err(|cause| error!(NotFound, "{cause}; set HOME"))
}

/// Holds installed components.
pub fn data() -> Result<PathBuf> {
    Ok(user()?.data_dir().join("reactant-extra"))
}

/// Holds what can be made again.
pub fn cache() -> Result<PathBuf> {
    CACHE_DIR.get().map_or_else(|| Ok(user()?.cache_dir().join("reactant-extra")), Ok)
}

/// The file that this code was loaded from: the library, or the command.
pub fn own_file() -> Option<PathBuf> {
    let file = super::os::file_containing(own_file as *const c_void)?;
    // A program is known by the bare name that it was started by.
    if file.components().count() > 1 {
        std::fs::canonicalize(file).ok()
    } else {
        std::env::current_exe().ok()
    }
}

/// Replaces the file at `path` with what `write` writes: at once, or not at all.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut File) -> std::io::Result<()>,
) -> Result<()> {
    let path = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    if path.exists() && !path.is_file() {
        bail!(InvalidArgument, "it is not a regular file");
    }
    let folder = path.parent().expect("a file is in a folder");
    let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    super::os::limits::writing(|| write(file.as_file_mut()))?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(std::io::Error::from)?;
    Ok(())
}
