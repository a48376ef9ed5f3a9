//! Whether a job's files can be trusted: their hashes, and who else can write to them.

mod checksums;
mod exposure;
mod named;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use accelrig_feeds::{Error, Result};
use accelrig_graph::{Network, OnnxModel};

pub use checksums::Checksums;
use exposure::Exposure;
pub use named::{NamedFiles, Role};

/// What is known of one job's files.
#[derive(Default)]
pub struct Trust(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// Absent without `--sha256`.
    checksums: Option<Checksums>,
    exposure: Exposure,
}

impl Trust {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `hashes` are the values of `--sha256`.
    pub(crate) fn begin(&self, NamedFiles(files): &NamedFiles, hashes: &[OsString]) -> Result<()> {
        let mut known = self.known();
        files.iter().for_each(|(path, _)| known.exposure.examine([path]));
        known.checksums = (!hashes.is_empty()).then(|| Checksums::check(hashes, files)).transpose()?;
        Ok(())
    }

    /// To be called before files are loaded as a model, or as its weights.
    pub fn admit(&self, paths: &[PathBuf]) -> Result<()> {
        let mut known = self.known();
        known.exposure.examine(paths);
        let Some(checksums) = &mut known.checksums else { return Ok(()) };
        paths.iter().try_for_each(|path| checksums.require(path))
    }

    pub fn admit_external_data(&self, model: &OnnxModel) -> Result<()> {
        model.check_links()?;
        self.admit(&model.external_files())
    }

    /// For the model that a dump tree holds, which no hash covers. `will_run` is whether it will be replayed.
    pub fn admit_dumped(&self, model: &dyn Network, will_run: bool) -> Result<()> {
        if will_run && self.known().checksums.is_some() {
            let cause =
                "holds a model that would run, and that --sha256 does not cover; name one with --model";
            return Err(Error::in_file(model.folder(), cause));
        }
        model.as_onnx().map_or(Ok(()), OnnxModel::check_links)
    }

    /// Runtimes open files by name, so a hash vouches for what they read only if nothing has touched the file since.
    pub fn confirm(&self) -> Result<()> {
        self.known().checksums.as_ref().map_or(Ok(()), Checksums::confirm)
    }

    /// The warnings so far about inputs that others can write to.
    pub(crate) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.known().exposure.warnings)
    }
}
