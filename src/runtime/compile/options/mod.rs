//! A host's `CompileOptionsProto`, made fit for the plugin at hand.
//!
//! Debug options that reach a plugin replace all of XLA's defaults. So we reduce a host's to the
//! edits that it made, and lay those over the defaults of the plugin that compiles.

mod from_arguments;
mod our_defaults;
mod plugin_defaults;

use std::sync::Arc;

use prost::Message;

use crate::error::{Context, Result};
use crate::proto::compile_options::build::*;
use crate::proto::compile_options::compile::*;
use crate::proto::compile_options::{Override, debug};
use crate::proto::open_message::{OpenMessage, Record};
use crate::proto::xla_data::DeviceAssignment;
use crate::runtime::{Client, Shape};
pub use from_arguments::OptionArguments;
pub use plugin_defaults::debug_options_for_host;

const MAX_DEVICES: i64 = 1 << 20;

/// Options that mean the same on any plugin and in any process: `debug` holds only edits.
#[derive(Clone)]
pub struct Options {
    top: OpenMessage,
    build: OpenMessage,
    debug: OpenMessage,
}

impl Default for Options {
    /// The first device, and XLA's defaults.
    fn default() -> Self {
        let mut build = OpenMessage::default();
        for (field, value) in [(DEVICE_ORDINAL, -1), (NUM_REPLICAS, 1), (NUM_PARTITIONS, 1)] {
            build.set(field, value);
        }
        Self { top: OpenMessage::default(), build, debug: OpenMessage::default() }
    }
}

impl Options {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let parts = || {
            let mut top = OpenMessage::decode(bytes)?;
            let mut build = top.take_message(BUILD_OPTIONS)?;
            let debug = build.take_message(DEBUG_OPTIONS)?;
            Result::<_>::Ok((top, build, debug))
        };
        let (top, build, debug) =
            parts().context(|| "the options are not a CompileOptionsProto")?;
        Self::new(top, build, debug)
    }

    /// Checks them, and puts them in the one form that cache keys are made of.
    fn new(mut top: OpenMessage, mut build: OpenMessage, mut debug: OpenMessage) -> Result<Self> {
        top.sort_maps(&[OVERRIDES]);
        debug.sort_maps(&debug::MAPS);
        for (name, field) in [("num_replicas", NUM_REPLICAS), ("num_partitions", NUM_PARTITIONS)] {
            let count = build.integer(field);
            if !(0..=MAX_DEVICES).contains(&count) {
                bail!(
                    InvalidArgument,
                    "{name} in the options is {count}, and must be from 1 to {MAX_DEVICES}"
                );
            }
            if build.is_unset(field) {
                build.set(field, 1);
            }
        }
        Ok(Self { top, build, debug: plugin_defaults::edits_in(debug)? })
    }

    /// For a program that runs on whichever one device it is given.
    pub fn portable() -> Self {
        let mut options = Self::default();
        options.top.set(PORTABLE, true);
        options
    }

    /// Any other partitioner would ignore a program's `sdy` shardings.
    pub(crate) fn with_shardy(mut self) -> Self {
        self.build.set(USE_SHARDY, true);
        self
    }

    pub fn encode(&self) -> Vec<u8> {
        self.encode_with(&self.debug)
    }

    /// What `client`'s plugin must be given.
    pub(crate) fn resolve(&self, client: &Arc<Client>) -> Result<Vec<u8>> {
        let options = self.clone().with_our_defaults(client);
        if self.debug.0.is_empty() {
            return Ok(options.encode());
        }
        let mut debug = plugin_defaults::of(client)?.clone();
        debug.0.extend(self.debug.0.clone());
        debug.0.retain(|_, records| !records.iter().all(Record::is_empty));
        Ok(options.encode_with(&debug))
    }

    /// Adds those of our own defaults that the host and the user have left alone. As overrides by
    /// name, they do not need the plugin's defaults to be known.
    fn with_our_defaults(mut self, client: &Client) -> Self {
        for (field, ours) in our_defaults::choose(client) {
            if !self.debug.0.contains_key(&field) && !client.xla_flags().contains(&ours.name) {
                // The last entry of a name wins, so the host's own come after.
                self.top.0.entry(OVERRIDES).or_default().insert(0, Record::message(&ours));
            }
        }
        self
    }

    fn encode_with(&self, debug: &OpenMessage) -> Vec<u8> {
        let (mut top, mut build) = (self.top.clone(), self.build.clone());
        if !debug.0.is_empty() {
            build.set_message(DEBUG_OPTIONS, debug);
        }
        top.set_message(BUILD_OPTIONS, &build);
        top.encode()
    }

    /// Whether the host wants the compiler's dumps, which a cached program would not write.
    pub(super) fn dumps(&self) -> bool {
        let mut overrides = self.top.0.get(&OVERRIDES).into_iter().flatten();
        !self.debug.is_unset(debug::DUMP_TO) || overrides.any(is_about_dumps)
    }

    pub(crate) fn device_assignment(&self) -> Result<DeviceAssignment> {
        Ok(DeviceAssignment::decode(&*self.build.message_bytes(DEVICE_ASSIGNMENT)?)?)
    }

    /// Overrides any layout that the program or the host asks for.
    pub(super) fn row_major(mut self, parameters: &[Arc<Shape>]) -> Self {
        let layouts = parameters.iter().map(|shape| Record::message(&shape.to_row_major_proto()));
        self.top.0.insert(ARGUMENT_LAYOUTS, layouts.collect());
        self.build.0.remove(&RESULT_LAYOUT);
        self
    }
}

fn is_about_dumps(entry: &Record) -> bool {
    String::from_utf8_lossy(entry.contents().unwrap_or_default()).contains("xla_dump")
}

/// Resolved options that send dumps to `folder`, wherever they or `XLA_FLAGS` would.
pub(crate) fn dumping_to(resolved: &[u8], folder: &std::path::Path) -> Vec<u8> {
    let to_folder = Override::text("xla_dump_to", folder.as_os_str().as_encoded_bytes());
    let mut added = OpenMessage::default();
    added.set(OVERRIDES, Record::message(&to_folder));
    // Of a map's entries with one key, the last counts.
    [resolved, &added.encode()].concat()
}
