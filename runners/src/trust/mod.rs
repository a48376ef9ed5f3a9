//! Whether a command's files can be trusted. Models are opened in many places, so what is known of the
//! files is kept for the whole process.

mod checksums;
mod exposure;
mod named;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use accelrig_feeds::{Error, Result};
use accelrig_graph::OnnxModel;

use crate::cli::Command;
pub use checksums::Checksums;
use exposure::Exposure;

#[derive(Default)]
struct Known {
    /// Absent without `--sha256`.
    checksums: Option<Checksums>,
    exposure: Exposure,
}

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: std::sync::LazyLock<Mutex<Known>> = std::sync::LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Looks at the files that `command` names, before anything parses them. `flags` are the values of `--sha256`.
pub fn begin(command: &Command, flags: &[OsString]) -> Result<()> {
    let (files, mut known) = (named::files(command), known());
    *known = Known::default();
    files.iter().for_each(|(path, _)| known.exposure.examine([path]));
    known.checksums = (!flags.is_empty()).then(|| Checksums::check(flags, &files)).transpose()?;
    Ok(())
}

/// To be called before files are loaded as a model, or as its weights.
pub fn admit(paths: &[PathBuf]) -> Result<()> {
    let mut known = known();
    known.exposure.examine(paths);
    let Some(checksums) = &mut known.checksums else { return Ok(()) };
    paths.iter().try_for_each(|path| checksums.require(path))
}

pub fn admit_external_data(model: &OnnxModel) -> Result<()> {
    model.check_links()?;
    admit(&model.external_files())
}

/// For the model that a dump tree holds, which no hash covers. `will_run` is whether it will be replayed.
pub fn admit_dumped(model: &OnnxModel, will_run: bool) -> Result<()> {
    if will_run && known().checksums.is_some() {
        let cause = "holds a model that would run, and that --sha256 does not cover; name one with --model";
        return Err(Error::in_file(model.folder(), cause));
    }
    model.check_links()
}

/// Runtimes open files by name, so a hash vouches for what they read only if nothing has touched the file since.
pub fn confirm() -> Result<()> {
    known().checksums.as_ref().map_or(Ok(()), Checksums::confirm)
}

/// The warnings so far about inputs that others can write to. The caller has to show them.
pub fn take_warnings() -> Vec<String> {
    std::mem::take(&mut known().exposure.warnings)
}
