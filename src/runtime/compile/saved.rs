//! Executables in files. `docs/caching.md` defines the format, which every later release must open.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use prost::Message;
use sha2::{Digest, Sha256};

use super::cache;
use super::loaded::Loaded;
use crate::error::{Context, Result};
use crate::host;
use crate::host::folders::write_atomically;
use crate::runtime::{Client, Executable, Options, Source};

const MAGIC: &[u8; 8] = b"\x89RXE\r\n\x1a\n";
const VERSION: u32 = 1;

#[derive(Message)]
struct Contents {
    #[prost(bytes, tag = "1")]
    program: Vec<u8>,
    #[prost(bytes, tag = "2")]
    options: Vec<u8>,
    /// The cache key under which `machine_code` is valid.
    #[prost(bytes, tag = "3")]
    key: Vec<u8>,
    #[prost(bytes, tag = "4")]
    machine_code: Vec<u8>,
}

impl Executable {
    /// Replaces the file at `path` at once, or not at all.
    pub fn save(self: &Arc<Self>, path: &Path) -> Result<()> {
        let (this, destination) = (self.clone(), path.to_owned());
        host::offload(move || {
            let bytes = this.to_saved()?;
            write_atomically(&destination, |file| file.write_all(&bytes))
        })
        .context(|| format!("cannot save the program to {}", path.display()))
    }

    pub fn load(client: &Arc<Client>, path: &Path) -> Result<Arc<Self>> {
        let read = || Self::from_saved(client, &host::blocking(|| std::fs::read(path))?);
        read().context(|| format!("cannot load the program {}", path.display()))
    }

    pub fn is_saved(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    fn to_saved(&self) -> Result<Vec<u8>> {
        self.refuse_addresses()?;
        let key = cache::key(
            self.client(),
            &self.source,
            &self.options.resolve(self.client(), &self.source)?,
        );
        let compiled =
            key.and_then(|key| Some((key.0.into(), self.loaded.serialize().ok()?.into_owned())));
        let (key, machine_code) = compiled.unwrap_or_default();
        let contents = Contents {
            program: self.source.code().into(),
            options: self.options.encode(),
            key,
            machine_code,
        };
        let body = contents.encode_to_vec();
        Ok([&MAGIC[..], &VERSION.to_le_bytes(), &Sha256::digest(&body), &body].concat())
    }

    /// Uses the machine code if it was made for this plugin and machine, and else compiles again.
    pub fn from_saved(client: &Arc<Client>, bytes: &[u8]) -> Result<Arc<Self>> {
        host::callback::refuse("load a program")?;
        let (client, contents) = (client.clone(), decode(bytes)?);
        let (source, options) =
            (Arc::new(Source::new(&contents.program)?), Options::decode(&contents.options)?);
        let load = move || {
            let key = cache::key(&client, &source, &options.resolve(&client, &source)?);
            if key.is_some_and(|key| key.0[..] == contents.key)
                && let Ok(loaded) = Loaded::deserialize(&client, &contents.machine_code)
            {
                tracing::debug!("the program came from its file");
                return Self::new(loaded, source, options);
            }
            Self::compile_here(&client, source, options)
        };
        host::offload(load).map(Arc::new)
    }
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
