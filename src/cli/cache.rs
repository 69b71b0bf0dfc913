use ReactantExtra::error::Result;
use ReactantExtra::host::disk_cache;
use indicatif::HumanBytes;

/// Shows or clears the cache of compiled programs.
#[derive(clap::Args)]
pub struct Cache {
    #[arg(default_value = "show")]
    action: Action,
}

#[derive(Clone, PartialEq, clap::ValueEnum)]
enum Action {
    Show,
    Clear,
}

impl Cache {
    pub fn run(self) -> Result<()> {
        for store in disk_cache::ALL {
            if self.action == Action::Clear {
                store.clear()?;
            }
            let (entries, bytes) = store.usage()?;
            let (bytes, limit) =
                (HumanBytes(bytes), HumanBytes(ReactantExtra::host::settings::cache_limit()));
            println!(
                "{}: {entries} entries, {bytes} of {limit}, in {}",
                store.name,
                store.folder()?.display()
            );
        }
        Ok(())
    }
}
