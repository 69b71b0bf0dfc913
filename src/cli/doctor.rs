use ReactantExtra::error::Result;
use ReactantExtra::host::{folders, memory_pool};
use ReactantExtra::pjrt::sys::EXTENSION_FFI;
use ReactantExtra::runtime::{Executable, Options, Source};

use crate::program::Backend;

/// Shows the plugin that is found, its versions and devices, or why it fails.
#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    backend: Backend,
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        println!("reactant-extra {}", env!("CARGO_PKG_VERSION"));
        for (name, folder) in [("data folder", folders::data()), ("cache folder", folders::cache())]
        {
            println!(
                "{name}: {}",
                folder.map_or_else(|error| error.message, |path| path.display().to_string())
            );
        }
        let client = self.backend.client()?;
        let (major, minor) = client.api().version();
        println!("using {}", client.plugin);
        println!(
            "  platform: {} ({})",
            client.platform,
            client.platform_version.replace('\n', ", ")
        );
        println!("  PJRT: {major}.{minor}");
        for (name, value) in client.plugin.attributes().unwrap_or_default() {
            println!("  {name}: {value}");
        }
        let answer = |yes| if yes { "yes" } else { "no" };
        println!("  takes handlers: {}", answer(client.api().extension(EXTENSION_FFI).is_some()));
        println!(
            "  memory pool: {}",
            answer(client.plugin.jaxlib.and(memory_pool::stats()).is_some())
        );
        for device in client.devices() {
            println!("  device {device}: {}", device.kind);
        }

        let program = b"func.func @main() -> tensor<3xi8> { %0 = stablehlo.iota dim = 0 : tensor<3xi8> return %0 : tensor<3xi8> }";
        let launch = Executable::compile(&client, Source::new(program)?, Options::default())?
            .execute(None, &[], &[])?;
        match &launch.results[0].to_vec()?[..] {
            [0, 1, 2] => println!("a test program gave the right result"),
            wrong => {
                bail!(Internal, "a test program gave {wrong:?}, and not [0, 1, 2]")
            }
        }
        Ok(())
    }
}
