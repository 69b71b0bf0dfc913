//! Builds a plane of an XSpace, and numbers its names.

use std::collections::HashMap;

use crate::proto::xplane::*;

#[derive(Default)]
pub struct Builder {
    pub plane: XPlane,
    events: HashMap<String, i64>,
    stats: HashMap<String, i64>,
    lines: HashMap<i64, usize>,
}

impl Builder {
    pub fn new(name: &str) -> Self {
        Self { plane: XPlane { name: name.into(), ..Default::default() }, ..Default::default() }
    }

    pub fn event_id(&mut self, name: &str) -> i64 {
        self.events.get(name).copied().unwrap_or_else(|| {
            let id =
                self.add_event_metadata(XEventMetadata { name: name.into(), ..Default::default() });
            self.events.insert(name.into(), id);
            id
        })
    }

    fn add_event_metadata(&mut self, metadata: XEventMetadata) -> i64 {
        let id = self.plane.event_metadata.len() as i64 + 1;
        self.plane.event_metadata.insert(id, XEventMetadata { id, ..metadata });
        id
    }

    fn stat_id(&mut self, name: &str) -> i64 {
        self.stats.get(name).copied().unwrap_or_else(|| {
            let id = self.stats.len() as i64 + 1;
            let metadata = XStatMetadata { id, name: name.into(), ..Default::default() };
            self.plane.stat_metadata.insert(id, metadata);
            self.stats.insert(name.into(), id);
            id
        })
    }

    pub fn stat(&mut self, name: &str, value: Value) -> XStat {
        XStat { metadata_id: self.stat_id(name), value: Some(value) }
    }

    /// The line with this ID. Its timestamp is zero.
    pub fn line(&mut self, id: i64, name: &str) -> &mut XLine {
        let lines = &mut self.plane.lines;
        let index = *self.lines.entry(id).or_insert_with(|| {
            lines.push(XLine { id, name: name.into(), ..Default::default() });
            lines.len() - 1
        });
        &mut lines[index]
    }

    /// Takes in another plane's events. Lines of one thread become one.
    pub fn merge(&mut self, mut other: XPlane) {
        let mut event_ids = HashMap::new();
        for (id, mut metadata) in std::mem::take(&mut other.event_metadata) {
            self.renumber(&mut metadata.stats, &other);
            metadata.child_id.clear();
            event_ids.insert(id, self.add_event_metadata(metadata));
        }
        for line in std::mem::take(&mut other.lines) {
            let shift = line.timestamp_ns.saturating_mul(1000);
            for mut event in line.events {
                self.renumber(&mut event.stats, &other);
                event.metadata_id = event_ids.get(&event.metadata_id).copied().unwrap_or(0);
                event.offset_ps = event.offset_ps.map(|offset| offset.saturating_add(shift));
                self.line(line.id, &line.name).events.push(event);
            }
        }
        let mut stats = std::mem::take(&mut other.stats);
        self.renumber(&mut stats, &other);
        self.plane.stats.extend(stats);
    }

    fn renumber(&mut self, stats: &mut [XStat], from: &XPlane) {
        for stat in stats {
            stat.metadata_id = self.stat_id(from.stat_name(stat.metadata_id));
            if let Some(Value::Reference(id)) = &mut stat.value {
                *id = self.stat_id(from.stat_name(*id as i64)) as u64;
            }
        }
    }

    /// Puts each event before those that it encloses, as xprof expects.
    pub fn finish(mut self) -> XPlane {
        for line in &mut self.plane.lines {
            line.events
                .sort_by_key(|event| (event.offset_ps, std::cmp::Reverse(event.duration_ps)));
        }
        self.plane
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Thread, offset, name, and a stat's name and value.
    type Sample = (i64, i64, String, String, String);

    fn add(builder: &mut Builder, samples: &[Sample]) {
        for (thread, offset, name, key, value) in samples {
            let reference = Value::Reference(builder.stat_id(value) as u64);
            let (metadata_id, stats) = (builder.event_id(name), vec![builder.stat(key, reference)]);
            let event =
                XEvent { metadata_id, offset_ps: Some(*offset), stats, ..Default::default() };
            builder.line(*thread, "").events.push(event);
        }
    }

    fn samples() -> impl Strategy<Value = Vec<Sample>> {
        let word = || (0u8..5).prop_map(|number| number.to_string());
        prop::collection::vec((0i64..3, 0i64..9000, word(), word(), word()), 0..20)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn merging_keeps_every_event(mut ours in samples(), theirs in samples(), late in 0i64..5) {
            let (mut builder, mut other) = (Builder::default(), Builder::default());
            add(&mut builder, &ours);
            add(&mut other, &theirs);
            other.plane.lines.iter_mut().for_each(|line| line.timestamp_ns = late);
            builder.merge(other.plane);
            let plane = builder.finish();

            let mut found = Vec::new();
            for (line, event) in plane.lines.iter().flat_map(|line| line.events.iter().map(move |event| (line, event))) {
                let [XStat { metadata_id, value: Some(Value::Reference(value)) }] = event.stats[..] else { panic!() };
                let name = plane.event_metadata[&event.metadata_id].name.clone();
                found.push((line.id, event.offset_ps.unwrap(), name, plane.stat_name(metadata_id).into(), plane.stat_name(value as i64).into()));
            }
            ours.extend(theirs.into_iter().map(|mut sample| { sample.1 += late * 1000; sample }));
            ours.sort();
            found.sort();
            prop_assert_eq!(found, ours);
        }
    }
}
