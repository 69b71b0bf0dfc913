//! An XSpace in the Trace Event Format, which Perfetto opens.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value as Json, json};

use crate::proto::xplane::{Value, XEvent, XPlane, XSpace};

pub fn write_compressed(space: &XSpace, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    write(space, &mut out)?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
}

/// Each plane that has events becomes a process, and each of its lines a thread.
fn write(space: &XSpace, out: &mut impl Write) -> io::Result<()> {
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut separator = "\n";
    let mut emit = |event: Json| write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"));
    for (plane, pid) in space.planes.iter().filter(|plane| !plane.lines.is_empty()).zip(1..) {
        emit(json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": plane.name}}))?;
        for (line, tid) in plane.lines.iter().zip(1..) {
            let name = json!({"name": preferred(&line.display_name, &line.name)});
            emit(json!({"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": name}))?;
            for event in &line.events {
                let Some(offset_ps) = event.offset_ps else { continue };
                let (name, args) = describe(plane, event);
                let ts = (line.timestamp_ns as f64 * 1e3 + offset_ps as f64) / 1e6;
                let dur = event.duration_ps as f64 / 1e6;
                emit(json!({
                    "ph": "X", "pid": pid, "tid": tid, "ts": ts, "dur": dur, "name": name, "args": args,
                }))?;
            }
        }
    }
    out.write_all(b"\n]}\n")
}

fn preferred<'a>(display_name: &'a str, name: &'a str) -> &'a str {
    if display_name.is_empty() { name } else { display_name }
}

fn describe<'a>(plane: &'a XPlane, event: &XEvent) -> (&'a str, BTreeMap<&'a str, Json>) {
    let metadata = plane.event_metadata.get(&event.metadata_id);
    let stats = metadata.iter().flat_map(|metadata| &metadata.stats).chain(&event.stats);
    let args = stats.filter_map(|stat| {
        let value = match stat.value.as_ref()? {
            Value::Double(number) => json!(number),
            Value::Unsigned(number) => json!(number),
            Value::Signed(number) => json!(number),
            Value::Text(text) => json!(String::from_utf8_lossy(text)),
            Value::Reference(id) => json!(plane.stat_name(*id as i64)),
            Value::Bytes(_) => return None,
        };
        Some((plane.stat_name(stat.metadata_id), value))
    });
    let name = metadata.map_or("", |metadata| preferred(&metadata.display_name, &metadata.name));
    (name, args.collect())
}
