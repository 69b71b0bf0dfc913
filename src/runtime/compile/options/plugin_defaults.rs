//! A plugin's own debug options: learning them, offering them to a host, and finding its edits.

use std::sync::{Arc, LazyLock};

use once_cell::sync::OnceCell;
use prost::Message;

use crate::error::{Context, Result};
use crate::proto::compile_options::ExtraOption;
use crate::proto::compile_options::debug::{EXTRA_OPTIONS, MAPS};
use crate::proto::hlo::ModuleWithConfig;
use crate::proto::open_message::{OpenMessage, Record};
use crate::runtime::{Client, Executable, Source};

/// An extra option that marks debug options as edited from those that we offered. There, an absent
/// field was set to zero. In any others, it was left alone.
static MARK: LazyLock<Record> = LazyLock::new(|| {
    Record::message(&ExtraOption { key: "reactant_extra_defaults".into(), value: "1".into() })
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

/// The fields that a host has set in its `DebugOptions`.
pub fn edits_in(mut debug: OpenMessage) -> Result<OpenMessage> {
    if let Some(extra) = debug.0.get_mut(&EXTRA_OPTIONS)
        && let Some(index) = extra.iter().position(|entry| *entry == *MARK)
    {
        extra.remove(index);
        debug.0.retain(|_, records| !records.is_empty());
        return Ok(edits(offered()?, debug));
    }
    Ok(debug)
}

/// The fields of `edited` that differ from `offered`, with zeros for those that are gone.
fn edits(offered: &OpenMessage, mut edited: OpenMessage) -> OpenMessage {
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
    let mut options = offered()?.clone();
    options.0.entry(EXTRA_OPTIONS).or_default().push(MARK.clone());
    Ok(options.encode())
}

fn offered() -> Result<&'static OpenMessage> {
    static OFFERED: OnceCell<OpenMessage> = OnceCell::new();
    if let Some(offered) = OFFERED.get() {
        return Ok(offered);
    }
    let mut defaults = of(&Client::cpu(true)?)?.clone();
    defaults
        .0
        .retain(|&number, records| reactant_knows(number) && !records.iter().all(Record::is_zero));
    Ok(OFFERED.get_or_init(|| defaults))
}

/// A plugin tells its defaults only in the configuration of a program that it has compiled.
pub fn of(client: &Arc<Client>) -> Result<&OpenMessage> {
    const PROGRAM: &str =
        "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }";

    // Not `get_or_try_init`: Julia could not collect garbage while a thread waited there.
    if let Some(defaults) = client.debug_defaults.get() {
        return Ok(defaults);
    }
    let read = || {
        let probe =
            Executable::compile(client, Source::new(PROGRAM.as_bytes())?, Default::default())?;
        OpenMessage::decode(
            &ModuleWithConfig::decode(&*probe.pjrt.optimized_program()?)?.config.debug_options,
        )
    };
    let mut defaults = read().context(|| "cannot learn the plugin's default debug options")?;
    defaults.sort_maps(&MAPS);
    Ok(client.debug_defaults.get_or_init(|| defaults))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn nonzero(values: &[i64]) -> OpenMessage {
        let records = (1..).zip(values).filter(|&(_, &value)| value != 0);
        OpenMessage(records.map(|(number, &value)| (number, vec![Record::from(value)])).collect())
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn edits_are_exactly_the_changed_fields(pairs in prop::collection::vec((0i64..3, 0i64..3), 0..12)) {
            let (before, after): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
            let changed = (1..).zip(pairs).filter(|(_, (before, after))| before != after);
            let expected = changed.map(|(number, (_, after))| (number, vec![Record::from(after)]));
            prop_assert_eq!(edits(&nonzero(&before), nonzero(&after)), OpenMessage(expected.collect()));
        }
    }
}
