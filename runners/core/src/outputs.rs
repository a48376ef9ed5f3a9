//! Checks output paths before any work is done.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use accelrig_feeds::{AtomicFile, Error, Result, Stream};

use crate::Context;

/// Fails if an output would replace an input or another output, or cannot be written.
/// An output that takes standard output has it to itself from here on.
pub fn check<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: &[PathBuf],
    context: &Context,
) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let in_folders = inputs.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let tensors_in_folders =
        in_folders.map(|entry| entry.path()).filter(|path| crate::inputs::is_tensor_file(path));
    let inputs: Vec<_> =
        inputs.iter().cloned().chain(tensors_in_folders).filter_map(|path| identity(&path)).collect();
    let (mut earlier, mut streams) = (HashSet::new(), HashSet::new());
    for output in outputs {
        let stream = Stream::at(output);
        if stream.is_none() && identity(output).is_some_and(|file| inputs.contains(&file)) {
            return Err(Error::in_file(
                output,
                "is an input of this command too; choose another name for the output",
            ));
        }
        let probe = AtomicFile::create(output)?;
        let folder = probe.path().parent().and_then(|folder| identity(&Path::new(".").join(folder)));
        let place = (folder, probe.path().file_name().map(ToOwned::to_owned));
        if stream == Some(Stream::StandardOutput) {
            context.observer().standard_output_taken();
        }
        let is_first = match stream {
            Some(stream) => output == Path::new("/dev/null") || streams.insert(stream),
            None => earlier.insert(place),
        };
        if !is_first {
            return Err(Error::in_file(output, "is named for two outputs; give each its own file"));
        }
    }
    Ok(())
}
