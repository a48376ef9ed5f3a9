//! The readings of a folder: one request, a sample in each file or subfolder, or a subfolder for each input or class.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use accelrig_feeds::image::is_image;
use accelrig_feeds::{Error, FileNames, Result};

use super::{Assignment, Source, file_source};
use crate::inputs::files::{Listing, entry_in, holds_named_arrays, stem_of};
use crate::inputs::shapes::other_spelling;
use crate::model::is_named_as_model;
use crate::names::{pasteable, quoted_list};
use crate::paths::{has_extension, name_of};

/// A folder's entries, taken as one request.
struct Request {
    /// The entry of each input that has one.
    found: Vec<(usize, PathBuf)>,
    others: Vec<PathBuf>,
}

fn is_numbered(path: &Path, prefix: &str) -> bool {
    stem_of(path).strip_prefix(prefix).is_some_and(|number| number.parse::<u64>().is_ok())
}

fn is_labels(path: &Path) -> bool {
    ["label", "labels"].contains(&&*stem_of(path).to_lowercase())
}

impl Assignment<'_> {
    /// For each input, what its file or folder may be called, best first.
    fn names(&self) -> Vec<[String; 4]> {
        let (inputs, mut stems) = (self.model.inputs, FileNames::default());
        let names = inputs.iter().enumerate().map(|(index, input)| {
            let alias =
                Some(other_spelling(&input.name)).filter(|alias| inputs.iter().all(|it| it.name != *alias));
            [
                input.name.clone(),
                stems.stem_for(&input.name),
                alias.unwrap_or(input.name.clone()),
                format!("input_{index}"),
            ]
        });
        names.collect()
    }

    /// `name` tells what an entry is called.
    fn as_request(&self, entries: &[PathBuf], name: fn(&Path) -> String) -> Result<Request> {
        let mut others = Vec::from_iter(
            entries.iter().filter(|it| !holds_named_arrays(it)).map(|path| (name(path), path)),
        );
        let mut found = Vec::new();
        for (index, wanted) in self.names().iter().enumerate() {
            let Some(stem) = wanted.iter().find(|stem| others.iter().any(|(name, _)| name == *stem)) else {
                continue;
            };
            let mut matches = Vec::from_iter(others.extract_if(.., |(name, _)| name == stem).map(|it| it.1));
            // Raw bytes beside a file with a header are usually a copy of it, and an image is usually its source.
            for is_copy in [is_image, |path: &Path| has_extension(path, &["bin", "raw"])] {
                if !matches.iter().all(|path| is_copy(path)) {
                    matches.retain(|path| !is_copy(path));
                }
            }
            let [path] = matches[..] else {
                let folder = matches[0].parent().unwrap_or(matches[0]);
                return Err(Error::in_file(folder, format!("several files are named '{stem}'; keep one")));
            };
            found.push((index, path.clone()));
        }
        // A .pb may say which input it is for, whatever its number.
        let named = |(_, path): &(usize, PathBuf)| {
            let is_numbered = found.len() > 1 && is_numbered(path, "input_") && has_extension(path, &["pb"]);
            let entry = is_numbered.then(|| entry_in(path, "", None))?.ok()??;
            Some((self.model.inputs.iter().position(|it| it.name == entry.name)?, path.clone()))
        };
        if let Some(by_name) =
            found.iter().map(named).collect::<Option<BTreeMap<_, _>>>().filter(|it| it.len() == found.len())
        {
            found = by_name.into_iter().collect();
        }
        // ONNX's test data keeps the expected outputs beside the inputs.
        others.retain(|(name, _)| !found.is_empty() && !name.starts_with("output_"));
        Ok(Request { found, others: others.into_iter().map(|it| it.1.clone()).collect() })
    }

    /// The files beside a request's own that could be further samples of one of its inputs.
    fn rivals<'a>(&self, request: &'a Request) -> impl Iterator<Item = (usize, &'a PathBuf)> {
        let is_output = |path: &Path| {
            self.model.outputs.iter().any(|it| FileNames::default().stem_for(&it.name) == stem_of(path))
        };
        let others = request.others.iter().filter(move |path| !is_labels(path) && !is_output(path));
        others.filter_map(move |path| {
            // Beside the files of several inputs, only a further number suggests samples.
            let is_alike = |own: &Path| {
                is_image(own) == is_image(path)
                    && (self.model.inputs.len() == 1 || is_numbered(path, "input_"))
            };
            let taker =
                request.found.iter().find(|(index, own)| is_alike(own) && (self.model.takes)(*index, path));
            taker.map(|&(index, _)| (index, path))
        })
    }

    pub(super) fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let listing = Listing::of(folder)?;
        let request = self.as_request(&listing.files, stem_of)?;
        if let [(_, first), ..] = &request.found[..] {
            let Some((index, rival)) = self.rivals(&request).next() else {
                return self.add_request(folder, request);
            };
            let are_numbered = is_numbered(first, "input_") && is_numbered(rival, "input_");
            if self.model.inputs.len() > 1 || !(are_numbered || is_image(first)) {
                let [own, all] = [first, folder]
                    .map(|it| pasteable(&format!("{}={}", self.model.inputs[index].name, it.display())));
                let files = quoted_list(&Vec::from_iter(request.found.iter().map(|it| name_of(&it.1))));
                let (rival, one) =
                    (name_of(rival), if request.found.len() > 1 { "each input as NAME=FILE" } else { &own });
                return Err(Error::in_file(
                    folder,
                    format!(
                        "could be one request, of {files}, or many samples, since '{rival}' fits too; pass {one} for the first, or {all} for the second"
                    ),
                ));
            }
            return self.add_samples(folder, listing);
        }
        let by_input = self.as_request(&listing.folders, name_of)?;
        if !by_input.found.is_empty() && by_input.others.iter().all(|it| !is_numbered(it, "input_")) {
            let fits = |other: &&PathBuf| {
                let is_other =
                    is_labels(other) || self.model.outputs.iter().any(|it| it.name == name_of(other));
                !is_other
                    && Listing::of(other)
                        .is_ok_and(|it| it.files.first().is_some_and(|file| (self.model.takes)(0, file)))
            };
            if let ([input], Some(rival)) = (self.model.inputs, by_input.others.iter().find(fits)) {
                let [own, all] = [&by_input.found[0].1, folder]
                    .map(|it| pasteable(&format!("{}={}", input.name, it.display())));
                return Err(Error::in_file(
                    folder,
                    format!(
                        "could hold the samples of '{}' alone, or class folders, since those of '{}' fit too; pass {own} for the first, or {all} for the second",
                        input.name,
                        name_of(rival)
                    ),
                ));
            }
            self.strays.extend(by_input.others);
            return by_input
                .found
                .iter()
                .try_for_each(|(index, path)| self.add_for(*index, path.as_os_str()));
        }
        let is_request = |folder: &PathBuf| {
            let request = Listing::of(folder).and_then(|it| self.as_request(&it.files, stem_of));
            request.is_ok_and(|it| {
                it.found.iter().any(|(_, file)| self.open.len() > 1 || !is_image(file))
                    && self.rivals(&it).next().is_none()
            })
        };
        if !listing.folders.iter().take(4).any(is_request) {
            return self.add_samples(folder, listing);
        }
        self.strays.extend(
            listing
                .files
                .into_iter()
                .chain(listing.strays)
                .filter(|it| !is_named_as_model(it) && !is_labels(it)),
        );
        let mut usual = None;
        for sample in listing.folders {
            let request = self.as_request(&Listing::of(&sample)?.files, stem_of)?;
            let given = Vec::from_iter(request.found.iter().map(|it| it.0));
            if given.is_empty() && !name_of(&sample).starts_with("test_data_set") {
                self.strays.push(sample);
            } else if given.is_empty() || *usual.get_or_insert(given.clone()) != given {
                return Err(Error::in_file(
                    &sample,
                    "lacks a file for an input, or has one that the other samples lack",
                ));
            } else {
                request
                    .found
                    .into_iter()
                    .try_for_each(|(index, file)| self.set(index, Source::Files(vec![file])))?;
                self.sample_folders.push(sample);
            }
        }
        Ok(())
    }

    fn add_request(&mut self, folder: &Path, request: Request) -> Result<()> {
        self.unused.extend(request.others.iter().map(|path| stem_of(path)));
        self.sample_folders.push(folder.to_owned());
        let inputs = self.model.inputs;
        request
            .found
            .iter()
            .try_for_each(|(index, file)| self.set(*index, file_source(&inputs[*index].name, file)?))
    }

    fn add_samples(&mut self, folder: &Path, listing: Listing) -> Result<()> {
        let files = self.samples_of(folder, listing)?;
        if holds_named_arrays(&files[0]) {
            return files.iter().try_for_each(|file| self.add_unnamed(file));
        }
        let named = self.names().iter().position(|names| names.contains(&name_of(folder)));
        match named.map_or_else(|| self.only_input(folder, "DIR"), Ok) {
            Ok(index) => self.set(index, Source::Files(files)),
            // These may be misspelt names.
            Err(_) if files.len() == self.model.inputs.len() => {
                self.unused.extend(files.iter().map(|path| stem_of(path)));
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// For a folder that is known to hold samples.
    pub(super) fn samples_in(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        self.samples_of(folder, Listing::of(folder)?)
    }

    /// Its files or, if it has none, those of its subfolders.
    fn samples_of(&mut self, folder: &Path, mut listing: Listing) -> Result<Vec<PathBuf>> {
        listing.files.retain(|path| !is_labels(path));
        let leave_named_arrays = |listing: &mut Listing| {
            listing.strays.extend(listing.files.extract_if(.., |it| holds_named_arrays(it)))
        };
        if !listing.folders.is_empty() && listing.files.len() < listing.folders.len() {
            listing.strays.append(&mut listing.files);
            self.classes = Some(folder.to_owned()).filter(|_| listing.folders.len() > 1);
            listing = listing.flattened()?;
        }
        if !listing.files.iter().all(|it| holds_named_arrays(it)) {
            leave_named_arrays(&mut listing);
        }
        let Listing { files, folders, mut strays } = listing;
        strays.extend(folders);
        if files.is_empty() {
            let found = quoted_list(&Vec::from_iter(strays.iter().map(|path| name_of(path))));
            let formats = ".npy, .pb, .bin, .raw, .npz, .safetensors, .jpg, .png or .bmp";
            return Err(Error::in_file(
                folder,
                format!("holds no sample ({formats}); its other files: {found}"),
            ));
        }
        self.strays.extend(strays.into_iter().filter(|path| !is_labels(path) && !is_named_as_model(path)));
        Ok(files)
    }

    /// As ais_bench takes them: as many folders of plain samples as inputs, in the model's order.
    pub(super) fn add_folder_for_each_input(&mut self, paths: &[PathBuf]) -> Result<bool> {
        let is_plain = |folder: &PathBuf| {
            let (Ok(listing), names) = (Listing::of(folder), self.names()) else { return false };
            let is_no_request = |it: Request| it.found.is_empty() || self.rivals(&it).next().is_some();
            listing.files.iter().any(|it| !holds_named_arrays(it))
                && self.as_request(&listing.files, stem_of).is_ok_and(is_no_request)
                && names.iter().all(|names| !names.contains(&name_of(folder)))
        };
        if paths.len() < 2 || paths.len() != self.open.len() || !paths.iter().all(is_plain) {
            return Ok(false);
        }
        let open = std::mem::take(&mut self.open);
        let names = quoted_list(open.iter().map(|&index| &self.model.inputs[index].name));
        self.context.note(format!("the folders go to the inputs in the model's order: {names}"));
        open.into_iter()
            .zip(paths)
            .try_for_each(|(index, folder)| self.add_for(index, folder.as_os_str()))
            .map(|()| true)
    }
}
