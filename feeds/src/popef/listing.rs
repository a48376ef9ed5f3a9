//! The text that lists a file's blobs.

use std::fmt::{self, Display, Formatter, Write};

use super::{Anchor, DataBlob, Direction, Metadata, Popef};

/// `Executables:` and `Feeds:` are always there, as in the SDK's listing; other sections only when not empty.
impl Display for Popef {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "PopEF file: {}", Escaped(&self.path.to_string_lossy()))?;
        writeln!(f, "Executables:")?;
        for executable in &self.executables {
            heading(f, &executable.name, &executable.version)?;
            field(f, "Is compressed", executable.compressed)?;
            field(f, "Available read size", executable.payload.len())?;
        }
        writeln!(f, "Feeds:")?;
        self.feeds.iter().try_for_each(|feed| data_blob(f, feed))?;
        section(f, "Metadata", &self.metadata, metadata)?;
        section(f, "Anchors", self.metadata.iter().flat_map(|metadata| &metadata.anchors), anchor)?;
        section(f, "Tensors", &self.tensors, data_blob)?;
        section(f, "Opaque blobs", &self.opaques, |f, opaque| {
            heading(f, &opaque.name, &opaque.version)?;
            field(f, "Executable", Escaped(&opaque.executable))?;
            field(f, "Available read size", opaque.payload.len())
        })
    }
}

fn section<T>(
    f: &mut Formatter<'_>,
    title: &str,
    items: impl IntoIterator<Item = T>,
    list: impl Fn(&mut Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    let mut items = items.into_iter().peekable();
    if items.peek().is_some() {
        writeln!(f, "{title}:")?;
    }
    items.try_for_each(|item| list(f, item))
}

fn name(f: &mut Formatter<'_>, name: &str) -> fmt::Result {
    writeln!(f, "  Name: \"{}\":", Escaped(name))
}

fn heading(f: &mut Formatter<'_>, blob_name: &str, version: &str) -> fmt::Result {
    name(f, blob_name)?;
    field(f, "Version", Escaped(version))
}

fn field(f: &mut Formatter<'_>, label: &str, value: impl Display) -> fmt::Result {
    writeln!(f, "{}", format!("    {label}: {value}").trim_end())
}

fn data_blob(f: &mut Formatter<'_>, blob: &DataBlob) -> fmt::Result {
    heading(f, &blob.name, &blob.version)?;
    field(f, "Available read size", blob.payload.len())?;
    if blob.is_feed {
        field(f, "Number of tensors", blob.count)?;
    }
    field(f, "TensorInfo", &blob.info)
}

fn metadata(f: &mut Formatter<'_>, metadata: &Metadata) -> fmt::Result {
    writeln!(f, "  Executable: \"{}\":", Escaped(&metadata.executable))?;
    field(f, "Version", Escaped(&metadata.version))?;
    field(f, "Replication factor", metadata.replication_factor)?;
    field(f, "Number of IPUs", metadata.num_ipus)?;
    field(f, "Number of processes", metadata.num_processes)?;
    field(f, "IPU version", metadata.ipu_version)?;
    field(f, "Device iterations", metadata.device_iterations)?;
    field(f, "Is POD", metadata.is_pod)?;
    field(f, "Is inference", metadata.is_inference)?;
    field(f, "Seed handle", Escaped(&metadata.seed_handle))?;
    field(f, "Load programs", format_args!("{:?}", metadata.load_programs))?;
    field(f, "Main programs", format_args!("{:?}", metadata.main_programs))?;
    field(f, "Save programs", format_args!("{:?}", metadata.save_programs))?;
    for (index, name) in &metadata.program_names {
        field(f, &format!("Program {index}"), Escaped(name))?;
    }
    for (label, options) in
        [("Engine option", &metadata.engine_options), ("Device option", &metadata.device_options)]
    {
        for (key, value) in options {
            field(f, label, format_args!("{} = {}", Escaped(key), Escaped(value)))?;
        }
    }
    Ok(())
}

fn anchor(f: &mut Formatter<'_>, anchor: &Anchor) -> fmt::Result {
    let direction = match anchor.direction {
        Direction::Input => "INPUT",
        Direction::Output => "OUTPUT",
        Direction::Unknown => "UNKNOWN",
    };
    name(f, &anchor.name)?;
    field(f, "Type", direction)?;
    field(f, "TensorInfo", &anchor.info)?;
    field(f, "Handle", Escaped(&anchor.handle))?;
    field(f, "Programs", format_args!("{:?}", anchor.programs))?;
    field(f, "Is per replica", anchor.is_per_replica)?;
    field(f, "Uses remote buffers", anchor.use_remote_buffers)?;
    field(f, "Repeats", anchor.repeats)
}

/// Text from a file, which must not break lines or steer the terminal.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if character.is_control() { character.escape_default().fmt(f) } else { f.write_char(character) }
        })
    }
}
