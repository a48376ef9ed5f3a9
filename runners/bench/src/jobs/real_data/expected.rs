//! The outputs that come with the samples, as in ONNX's `test_data_set_*` folders.

use std::path::{Path, PathBuf};

use accelrig_core::inputs::{SampleMap, entry_in, tensor_files};
use accelrig_feeds::{Error, FileNames, Result, Tensor};

use super::collector::Layout;

/// For each output, what its file is called in every sample's folder.
pub struct Expected(pub Vec<Option<PathBuf>>);

impl Expected {
    /// `places` are those of `names` among all of the model's outputs. What one sample has, all must have.
    pub fn find(samples: &SampleMap, names: &[String], places: &[usize]) -> Result<Option<Self>> {
        let files_in = |folder: &Path| {
            let files = tensor_files(folder)?;
            // A .pb may say which output it is, whatever its number.
            let own_name = |path: &Path| {
                entry_in(path, "", None).ok().flatten().map(|it| it.name).filter(|it| names.contains(it))
            };
            let files = Vec::from_iter(files.into_iter().map(|(stem, path)| {
                let is_numbered = names.len() > 1 && stem.starts_with("output_") && !names.contains(&stem);
                (is_numbered.then(|| own_name(&path)).flatten().unwrap_or(stem), path)
            }));
            let file_of = |(name, place): (&String, &usize)| {
                let stems = [name.clone(), FileNames::default().stem_for(name), format!("output_{place}")];
                let found = stems.iter().find_map(|stem| files.iter().rfind(|it| it.0 == *stem));
                found.and_then(|it| it.1.file_name()).map(PathBuf::from)
            };
            Ok::<_, Error>(Vec::from_iter(names.iter().zip(places).map(file_of)))
        };
        let Some((first, others)) = samples.paths().split_first().filter(|_| samples.are_folders()) else {
            return Ok(None);
        };
        let files = files_in(first)?;
        for other in others {
            if let Some((name, _)) =
                names.iter().zip(files.iter().zip(files_in(other)?)).find(|(_, (a, b))| *a != b)
            {
                let cause = format!("and {} differ in their file for output '{name}'", other.display());
                return Err(
                    Error::in_file(first, cause).advice("give every sample one, or pass --reference MODEL")
                );
            }
        }
        Ok(files.iter().any(Option::is_some).then_some(Self(files)))
    }

    /// What `actual`, a trimmed output, should be; `None` if the samples do not say.
    pub fn of(
        &self,
        layout: &Layout,
        request: u64,
        output: usize,
        actual: &Tensor,
    ) -> Result<Option<Tensor>> {
        let (Some(name), Some(samples)) = (&self.0[output], &layout.samples) else { return Ok(None) };
        let (own, mut whole) = (samples.samples_in(request), Tensor::zeros(actual.dtype(), actual.shape())?);
        for sample in &own {
            let path = samples.paths()[sample.index].join(name);
            let like = layout
                .part(sample, &own, output, actual)
                .filter(|_| sample.part.is_none())
                .ok_or_else(|| {
                    Error::in_file(
                        &path,
                        "is for one sample, which this run does not keep apart; pass --reference MODEL",
                    )
                })?;
            let stored = read(&path, &layout.names[output], &like)?;
            match (&sample.rows, layout.batch_axes[output]) {
                (Some(rows), Some(axis)) if stored.shape() == like.shape() => {
                    if whole.dtype() != stored.dtype() {
                        whole = whole.cast(stored.dtype())?;
                    }
                    whole.paste(&stored, axis, rows.start)?;
                }
                _ => return Ok(Some(stored)),
            }
        }
        Ok(Some(whole))
    }
}

/// Raw bytes take the type and shape of `like`.
fn read(path: &Path, name: &str, like: &Tensor) -> Result<Tensor> {
    match entry_in(path, name, None)?.map(|entry| entry.parts).as_deref() {
        Some([only]) => only.read(),
        Some(_) => Err(Error::in_file(path, "holds several tensors, where one expected output belongs")),
        None => {
            let bytes = std::fs::read(path).map_err(|cause| Error::in_file(path, cause))?;
            Tensor::from_bytes(like.dtype(), like.shape(), &bytes)
                .map_err(|error| error.context(path.display()))
        }
    }
}
