//! Checks output paths before any work is done.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use accelrig_feeds::{AtomicFile, Error, Result, Stream};

use crate::Context;
use crate::inputs::{files_read_for, is_read_for};
use crate::paths::has_extension;

/// Fails if an output would replace an input or another output, or cannot be written.
/// An output that takes standard output has it to itself from here on.
pub fn check<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: &[PathBuf],
    context: &Context,
) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_input = |output: &Path| {
        let is_that =
            |file| inputs.iter().any(|input| identity(input) == Some(file) || is_read_for(input, output));
        identity(output).is_some_and(is_that)
    };
    let (mut earlier, mut streams) = (HashSet::new(), HashSet::new());
    for output in outputs {
        let stream = Stream::at(output);
        if stream.is_none() && is_input(output) {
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

/// Fails if files named after the samples, written to `folder`, could replace an input or be taken for samples later.
pub fn check_folder(folder: &Path, inputs: &[PathBuf]) -> Result<()> {
    let real = |path: &Path| Path::new(".").join(path).canonicalize().ok();
    let (exists, place) = (real(folder), folder.ancestors().find_map(real));
    let holds = |input: &PathBuf| match input.is_dir() {
        true => real(input).zip(place.as_ref()).is_some_and(|(input, place)| place.starts_with(input)),
        false => files_read_for(input).iter().filter(|it| has_extension(it, &["npy"])).any(|file| {
            real(file).zip(exists.as_ref()).is_some_and(|(file, folder)| file.starts_with(folder))
        }),
    };
    match inputs.iter().find(|input| holds(input)) {
        Some(input) => Err(Error::in_file(
            folder,
            format!("would mix outputs with the samples of {}; choose another folder", input.display()),
        )),
        None => Ok(()),
    }
}
