//! Shardings as XLA prints them.

use std::fmt::{Display, Formatter, Result};

use super::{Form, Sharding, ShardingKind, Tiles};
use crate::proto::xla_data::OpMetadata;

fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// `{:#}` adds the metadata.
impl Display for Sharding {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str("{")?;
        match &self.form {
            Form::Tuple(elements) => {
                for (index, element) in elements.iter().enumerate() {
                    match index {
                        0 => {}
                        _ if index % 5 == 0 => write!(f, ", /*index={index}*/")?,
                        _ => f.write_str(", ")?,
                    }
                    element.fmt(f)?;
                }
                return f.write_str("}");
            }
            Form::Maximal(device) => write!(f, "maximal device={device}")?,
            Form::Tiled { tiles, .. } => tiles.fmt(f)?,
            _ => self.kind().fmt(f)?,
        }
        match self.subgroups() {
            [] => {}
            [ShardingKind::Replicated] => f.write_str(" last_tile_dim_replicate")?,
            kinds => write!(f, " last_tile_dims={{{}}}", join(kinds, ", "))?,
        }
        match self.group {
            None => {}
            Some((0, id)) => write!(f, " shard_as {id}")?,
            Some((_, id)) => write!(f, " shard_like {id}")?,
        }
        match &self.metadata[..] {
            [only] if f.alternate() => write!(f, " metadata={{{only}}}")?,
            all @ [_, ..] if f.alternate() => write!(f, " metadata={{{{{}}}}}", join(all, "}, {"))?,
            _ => {}
        }
        f.write_str("}")
    }
}

impl Display for ShardingKind {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Display for Tiles {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let proto = self.to_proto();
        write!(f, "devices=[{}]", join(&self.dims, ","))?;
        match &proto.iota_reshape_dims[..] {
            [] => f.write_str(&join(proto.tile_assignment_devices, ",")),
            [size] => write!(f, "<=[{size}]"),
            dims => write!(f, "<=[{}]T({})", join(dims, ","), join(proto.iota_transpose_perm, ",")),
        }
    }
}

impl Display for OpMetadata {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let texts = [
            ("op_type", &self.op_type),
            ("op_name", &self.op_name),
            ("source_file", &self.source_file),
        ];
        let texts = texts.iter().filter(|(_, text)| !text.is_empty());
        let texts =
            texts.map(|(name, text)| format!("{name}=\"{}\"", text.as_bytes().escape_ascii()));
        let line = (self.source_line != 0).then(|| format!("source_line={}", self.source_line));
        f.write_str(&join(texts.chain(line), " "))
    }
}
