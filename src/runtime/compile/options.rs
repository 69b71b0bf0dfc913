//! A host's `CompileOptionsProto`, made fit for the plugin at hand.
//!
//! Debug options that reach a plugin replace all of XLA's defaults. So we reduce a host's to the
//! edits that it made, and lay those over the defaults of the plugin that compiles.

use std::sync::{Arc, LazyLock};

use once_cell::sync::OnceCell;
use prost::Message;

use super::debug_options;
use crate::error::{Context, Result};
use crate::proto::open_message::{Fields, Record};
use crate::runtime::{Client, Executable, Shape, Source};

const MAX_DEVICES: i64 = 1 << 20;

// CompileOptionsProto
const ARGUMENT_LAYOUTS: u32 = 1;
const BUILD_OPTIONS: u32 = 3;
const PORTABLE: u32 = 4;
const OVERRIDES: u32 = 7;
// ExecutableBuildOptionsProto
const DEVICE_ORDINAL: u32 = 1;
const RESULT_LAYOUT: u32 = 2;
const DEBUG_OPTIONS: u32 = 3;
const NUM_REPLICAS: u32 = 4;
const NUM_PARTITIONS: u32 = 5;
const USE_SHARDY: u32 = 19;
// DebugOptions
const DUMP_TO: u32 = 109;
const EXTRA_OPTIONS: u32 = 500;
/// The options of the latency estimator and of the cost model, and the extra ones.
const DEBUG_MAPS: [u32; 3] = [357, 474, EXTRA_OPTIONS];

/// An entry of the map `xla_backend_extra_options` that marks options as edited from ours. There,
/// an absent field was set to zero. In any others, it was left alone.
static MARK: LazyLock<Record> = LazyLock::new(|| {
    Record::message([
        (1, Record::delimited(b"reactant_extra_defaults")),
        (2, Record::delimited(b"1")),
    ])
});

/// The `DebugOptions` fields in Reactant.jl's schema. It drops any other when it decodes, which
/// would look like an edit.
#[rustfmt::skip]
fn reactant_knows(field: u32) -> bool {
    matches!(field,
        2 | 9 | 30..=31 | 33 | 35 | 60..=62 | 70..=73 | 90..=92 | 97 | 99..=116 | 118 | 120..=129
        | 131..=132 | 135..=138 | 140 | 142 | 144 | 146..=151 | 153..=155 | 157 | 159 | 163..=164
        | 166 | 170 | 174..=175 | 181..=182 | 185..=190 | 203 | 205 | 208..=210 | 212..=213
        | 215..=216 | 219 | 222..=225 | 228 | 232 | 235..=237 | 240 | 244..=248 | 250..=262 | 265
        | 267 | 269 | 272..=274 | 277 | 280 | 283..=285 | 287..=297 | 301 | 304..=308 | 310..=312
        | 315..=318 | 321..=324 | 327..=329 | 331 | 333..=345 | 347..=351 | 353 | 356..=357
        | 359..=360 | 362..=366 | 368 | 370 | 372..=375 | 377..=384 | 387 | 390..=393 | 395 | 397
        | 399..=401 | 403..=419 | 421..=422 | 424..=429 | 431..=434 | 436..=442 | 444..=445
        | 447..=457 | 459..=463 | 465..=476 | 478..=479 | 481..=498 | 500..=506 | 512..=521)
}

/// Options that mean the same on any plugin and in any process: `debug` holds only edits.
#[derive(Clone)]
pub struct Options {
    top: Fields,
    build: Fields,
    debug: Fields,
}

impl Default for Options {
    /// The first device, and XLA's defaults.
    fn default() -> Self {
        let mut build = Fields::default();
        build.set(DEVICE_ORDINAL, Record::integer(-1));
        Self::complete(Fields::default(), build, Fields::default())
    }
}

impl Options {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let parts = || {
            let mut top = Fields::decode(bytes)?;
            let mut build = top.take_message(BUILD_OPTIONS)?;
            let debug = build.take_message(DEBUG_OPTIONS)?;
            Result::<_>::Ok((top, build, debug))
        };
        let (mut top, build, mut debug) =
            parts().context(|| "the options are not a CompileOptionsProto")?;
        top.sort_maps(&[OVERRIDES]);
        debug.sort_maps(&DEBUG_MAPS);
        for (name, field) in [("num_replicas", NUM_REPLICAS), ("num_partitions", NUM_PARTITIONS)] {
            let count = build.integer(field);
            if !(0..=MAX_DEVICES).contains(&count) {
                bail!(
                    InvalidArgument,
                    "{name} in the options is {count}, and must be from 1 to {MAX_DEVICES}"
                );
            }
        }
        if let Some(extra) = debug.0.get_mut(&EXTRA_OPTIONS)
            && let Some(index) = extra.iter().position(|entry| *entry == *MARK)
        {
            extra.remove(index);
            debug.0.retain(|_, records| !records.is_empty());
            debug = edits(offered_debug_options()?, debug);
        }
        Ok(Self::complete(top, build, debug))
    }

    fn complete(top: Fields, mut build: Fields, debug: Fields) -> Self {
        for count in [NUM_REPLICAS, NUM_PARTITIONS] {
            if build.is_unset(count) {
                build.set(count, Record::integer(1));
            }
        }
        Self { top, build, debug }
    }

    /// For a program that runs on whichever one device it is given.
    pub fn portable() -> Self {
        let mut options = Self::default();
        options.top.set(PORTABLE, Record::integer(1));
        options
    }

    /// Any other partitioner would ignore a program's `sdy` shardings.
    pub(crate) fn with_shardy(mut self) -> Self {
        self.build.set(USE_SHARDY, Record::integer(1));
        self
    }

    /// With these `DebugOptions` for dumps in place of the host's.
    pub(crate) fn with_dumps(mut self, debug: Fields) -> Self {
        let is_other = |entry: &Record| {
            !String::from_utf8_lossy(entry.contents().unwrap_or_default()).contains("xla_dump")
        };
        self.top.0.entry(OVERRIDES).or_default().retain(is_other);
        self.debug.0.extend(debug.0);
        self
    }

    pub fn encode(&self) -> Vec<u8> {
        self.encode_with(&self.debug)
    }

    /// What `client`'s plugin must be given.
    pub(crate) fn resolve(&self, client: &Arc<Client>, source: &Source) -> Result<Vec<u8>> {
        let options = self.clone().with_our_defaults(client, source);
        if self.debug.0.is_empty() {
            return Ok(options.encode());
        }
        let mut debug = debug_defaults(client)?.clone();
        debug.0.extend(self.debug.0.clone());
        debug.0.retain(|_, records| !records.iter().all(Record::is_empty));
        Ok(options.encode_with(&debug))
    }

    /// Adds those of our own defaults that the host and the user have left alone. As overrides by
    /// name, they do not need the plugin's defaults to be known.
    fn with_our_defaults(mut self, client: &Client, source: &Source) -> Self {
        for debug_options::Setting { number, name, value } in debug_options::choose(client, source)
        {
            if !self.debug.0.contains_key(&number) && !super::cache::flags(client).contains(name) {
                let entry = Record::message([(1, Record::delimited(name.as_bytes())), (2, value)]);
                // The last entry of a name wins, so the host's own come after.
                self.top.0.entry(OVERRIDES).or_default().insert(0, entry);
            }
        }
        self
    }

    fn encode_with(&self, debug: &Fields) -> Vec<u8> {
        let (mut top, mut build) = (self.top.clone(), self.build.clone());
        if !debug.0.is_empty() {
            build.set_message(DEBUG_OPTIONS, debug);
        }
        top.set_message(BUILD_OPTIONS, &build);
        top.encode()
    }

    /// Whether the host wants the compiler's dumps, which a cached program would not write.
    pub(crate) fn dumps(&self) -> bool {
        let overrides = self.top.0.get(&OVERRIDES).into_iter().flatten().cloned().collect();
        let overrides = Fields([(OVERRIDES, overrides)].into()).encode();
        !self.debug.is_unset(DUMP_TO) || String::from_utf8_lossy(&overrides).contains("xla_dump")
    }

    /// Overrides any layout that the program or the host asks for.
    pub(crate) fn row_major(mut self, parameters: &[Arc<Shape>]) -> Self {
        let layout = |shape: &Arc<Shape>| {
            Record::delimited(&super::signature::ShapeProto::row_major(shape).encode_to_vec())
        };
        self.top.0.insert(ARGUMENT_LAYOUTS, parameters.iter().map(layout).collect());
        self.build.0.remove(&RESULT_LAYOUT);
        self
    }
}

/// Resolved options that send dumps to `folder`, wherever they or `XLA_FLAGS` would.
pub(crate) fn dumping_to(resolved: &[u8], folder: &std::path::Path) -> Vec<u8> {
    let value = Record::message([(1, Record::delimited(folder.as_os_str().as_encoded_bytes()))]);
    let mut added = Fields::default();
    added.set(OVERRIDES, Record::message([(1, Record::delimited(b"xla_dump_to")), (2, value)]));
    // Of a map's entries with one key, the last counts.
    [resolved, &added.encode()].concat()
}

/// The fields of `edited` that differ from `offered`, with zeros for those that are gone.
fn edits(offered: &Fields, mut edited: Fields) -> Fields {
    for (number, before) in &offered.0 {
        match edited.0.get(number) {
            Some(after) if after == before => drop(edited.0.remove(number)),
            Some(_) => {}
            None => edited.set(*number, before[0].zero()),
        }
    }
    edited
}

/// XLA's defaults with `XLA_FLAGS` applied, as `DebugOptions` for a host to edit.
pub fn debug_options_for_host() -> Result<Vec<u8>> {
    let mut options = offered_debug_options()?.clone();
    options.0.entry(EXTRA_OPTIONS).or_default().push(MARK.clone());
    Ok(options.encode())
}

fn offered_debug_options() -> Result<&'static Fields> {
    static OFFERED: OnceCell<Fields> = OnceCell::new();
    if let Some(offered) = OFFERED.get() {
        return Ok(offered);
    }
    let mut defaults = debug_defaults(&Client::cpu(true)?)?.clone();
    defaults
        .0
        .retain(|&number, records| reactant_knows(number) && !records.iter().all(Record::is_zero));
    Ok(OFFERED.get_or_init(|| defaults))
}

/// A plugin tells its defaults only in the configuration of a program that it has compiled.
fn debug_defaults(client: &Arc<Client>) -> Result<&Fields> {
    const PROGRAM: &str =
        "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }";
    // HloModuleProtoWithConfig.config, and its debug_options
    const PATH: [u32; 2] = [2, 14];

    // Not `get_or_try_init`: Julia could not collect garbage while a thread waited there.
    if let Some(defaults) = client.debug_defaults.get() {
        return Ok(defaults);
    }
    let read = || {
        let probe =
            Executable::compile(client, Source::new(PROGRAM.as_bytes())?, Options::default())?;
        let module = Fields::decode(&probe.optimized_program()?)?;
        PATH.iter().try_fold(module, |mut message, &number| message.take_message(number))
    };
    let mut defaults = read().context(|| "cannot learn the plugin's default debug options")?;
    defaults.sort_maps(&DEBUG_MAPS);
    Ok(client.debug_defaults.get_or_init(|| defaults))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn nonzero(values: &[i64]) -> Fields {
        let records = (1..).zip(values).filter(|&(_, &value)| value != 0);
        Fields(records.map(|(number, &value)| (number, vec![Record::integer(value)])).collect())
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn edits_are_exactly_the_changed_fields(pairs in prop::collection::vec((0i64..3, 0i64..3), 0..12)) {
            let (before, after): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
            let changed = (1..).zip(pairs).filter(|(_, (before, after))| before != after);
            let expected = changed.map(|(number, (_, after))| (number, vec![Record::integer(after)]));
            prop_assert_eq!(edits(&nonzero(&before), nonzero(&after)), Fields(expected.collect()));
        }
    }
}
