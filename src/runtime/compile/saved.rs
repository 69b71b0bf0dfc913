//! Executables in files. `docs/caching.md` defines the format, which every later release must open.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use prost::Message;
use sha2::{Digest, Sha256};

use super::cache;
use crate::error::{Context, Result};
use crate::host;
use crate::host::folders::write_atomically;
use crate::runtime::{Client, Executable, Options, PjrtExecutable, Source};

const MAGIC: &[u8; 8] = b"\x89RXE\r\n\x1a\n";
const VERSION: u32 = 1;

crate::proto::messages! {
    Contents {
        1 program: Vec<u8> [bytes],
        2 options: Vec<u8> [bytes],
        /// The cache key under which `machine_code` is valid.
        3 key: Vec<u8> [bytes],
        4 machine_code: Vec<u8> [bytes],
        /// Those that the program's symbolic sizes were taken from.
        5 shapes: Vec<u8> [bytes],
    }
}

/// Replaces the file at `path` at once, or not at all.
pub fn save(executable: &Arc<Executable>, path: &Path) -> Result<()> {
    let (executable, destination) = (executable.clone(), path.to_owned());
    host::offload(move || {
        let bytes = to_bytes(&executable)?;
        write_atomically(&destination, |file| file.write_all(&bytes))
    })
    .context(|| format!("cannot save the program to {}", path.display()))
}

pub fn load(client: &Arc<Client>, path: &Path) -> Result<Arc<Executable>> {
    let read = || from_bytes(client, &host::blocking(|| std::fs::read(path))?);
    read().context(|| format!("cannot load the program {}", path.display()))
}

pub fn is_saved(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

fn to_bytes(executable: &Executable) -> Result<Vec<u8>> {
    executable.refuse_addresses()?;
    let key = cache::key(
        executable.client(),
        &executable.source,
        &executable.options.resolve(executable.client())?,
    );
    let compiled =
        key.and_then(|key| Some((key.0.into(), executable.pjrt.serialize().ok()?.into_owned())));
    let (key, machine_code) = compiled.unwrap_or_default();
    let contents = Contents {
        program: executable.source.code().into(),
        options: executable.options.encode(),
        key,
        machine_code,
        shapes: executable.source.encoded_shapes(),
    };
    let body = contents.encode_to_vec();
    Ok([&MAGIC[..], &VERSION.to_le_bytes(), &Sha256::digest(&body), &body].concat())
}

/// Uses the machine code if it was made for this plugin and machine, and else compiles again.
pub fn from_bytes(client: &Arc<Client>, bytes: &[u8]) -> Result<Arc<Executable>> {
    host::callback::refuse("load a program")?;
    let (client, contents) = (client.clone(), decode(bytes)?);
    let source = Arc::new(Source::new(&contents.program)?.with_encoded_shapes(&contents.shapes)?);
    let options = Options::decode(&contents.options)?;
    let load = move || {
        let key = cache::key(&client, &source, &options.resolve(&client)?);
        if key.is_some_and(|key| key.0[..] == contents.key)
            && let Ok(loaded) = PjrtExecutable::deserialize(&client, &contents.machine_code)
        {
            tracing::debug!("the program came from its file");
            return Executable::new(loaded, source, options);
        }
        super::on_this_thread(&client, source, options)
    };
    host::offload(load).map(Arc::new)
}

fn decode(bytes: &[u8]) -> Result<Contents> {
    let Some(rest) = bytes.strip_prefix(MAGIC) else {
        bail!(InvalidArgument, "it is not a saved executable");
    };
    let damaged = || error!(DataLoss, "it is cut short or corrupt; save it again");
    let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let version = u32::from_le_bytes(*version);
    if version != VERSION {
        bail!(
            Unimplemented,
            "it has format version {version}, and this release reads up to {VERSION}; upgrade the library"
        );
    }
    match rest.split_first_chunk::<32>() {
        Some((checksum, body)) if Sha256::digest(body)[..] == *checksum => {
            Ok(Contents::decode(body)?)
        }
        _ => Err(damaged()),
    }
}
