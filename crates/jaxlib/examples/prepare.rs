//! Prepares an unpacked libjax_common.so in place, as installing does.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: prepare LIBRARY")?;
    reactant_jaxlib::prepare(path.as_ref()).map_err(|error| error.message.into())
}
