//! Compiled models as files of the user's.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use accelrig_feeds::{Result, TemporaryFolder};

use super::compile::Compiled;
use super::executable::Executable;
use crate::{CompiledModel, LoadOptions, Model, Precision, Source};

const CPU_MAGIC: &[u8; 8] = b"RR_UPCVO";

/// By its name or, for a recent CPU plugin's, by its content.
pub fn is_blob(path: &Path) -> bool {
    let mut head = [0; CPU_MAGIC.len()];
    path.is_file()
        && (path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("blob"))
            || File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok() && head == *CPU_MAGIC)
}

pub fn export(plugin: &str, model: &Model, options: &LoadOptions) -> Result<CompiledModel> {
    // A part does not come from the cache, and a model that was imported does not export rightly.
    let Compiled { executable, info, .. } =
        Compiled::new(plugin, model, &LoadOptions { is_part: true, ..options.clone() })?;
    let folder = TemporaryFolder::new()?;
    let file = folder.path().join("model.blob");
    executable.export(&file)?;
    let mut compiled = CompiledModel::read(&file, info)?;
    // The runtime does not tell of a failed write.
    Executable::import(executable.library, compiled.bytes.clone(), plugin, &compiled.info.provider_options)
        .map_err(|error| {
        error.context("the exported model does not load").advice("check that TMPDIR has room")
    })?;
    let precision = compiled.info.precision;
    if plugin == "CPU" && precision != Precision::F32 {
        compiled
            .info
            .warnings
            .push(format!("a blob does not state its precision; run it with --precision {precision}"));
    }
    Ok(compiled)
}

pub fn describe(plugin: &str, path: &Path) -> Result<Model> {
    let unknown = Model::new(Source::OpenVinoBlob(path.into()), Vec::new(), Vec::new());
    Compiled::new(plugin, &unknown, &LoadOptions::default())?.executable.signature().describe(unknown.source)
}
