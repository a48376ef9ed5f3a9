//! Which files or filler supply each input: the grammars of FEED and `--input_data`.

mod folders;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use accelrig_feeds::image::is_image;
use accelrig_feeds::{Error, FeedEntry, FeedFile, Result, StoredTensor, TensorSpec};

use super::files::{comma_pieces, entry_in, is_list, matches_of, read_list, split_pair};
use super::generate::Filler;
use super::shapes::input_named;
use crate::names::quoted_list;
use crate::{Context, sdk_feeds};

pub enum Source {
    Stored {
        parts: Vec<StoredTensor>,
        /// The format says that each part's first axis counts tensors.
        counted: bool,
    },
    /// Bytes with no header, which take the input's type and shape.
    Raw(PathBuf),
    /// One for each sample.
    Files(Vec<PathBuf>),
    Filled(Filler),
}

/// What becomes of an input for which nothing was given.
#[derive(Clone, Copy, PartialEq)]
pub enum MissingInput {
    Random,
    Refuse,
}

pub struct Sources {
    /// In the model's order.
    pub of_inputs: Vec<Source>,
    /// Where each sample is a folder with a file for each input, those folders.
    pub sample_folders: Vec<PathBuf>,
    /// The folder whose subfolders are the samples' classes.
    pub classes: Option<PathBuf>,
    /// Whether a list said which files belong together.
    pub is_listed: bool,
}

/// What is known of the model, to tell what a file is for.
pub struct Signature<'a> {
    pub inputs: &'a [TensorSpec],
    pub outputs: &'a [TensorSpec],
    /// Whether a file could be a sample of the input at an index.
    pub takes: &'a dyn Fn(usize, &Path) -> bool,
}

pub fn assign(
    model: Signature,
    feeds: &[OsString],
    data: &[OsString],
    if_missing: MissingInput,
    context: &Context,
) -> Result<Sources> {
    let inputs = model.inputs;
    let mut assignment = Assignment {
        model,
        sources: inputs.iter().map(|_| None).collect(),
        open: Vec::new(),
        unused: Vec::new(),
        strays: Vec::new(),
        sample_folders: Vec::new(),
        classes: None,
        is_listed: false,
        context,
    };
    // What names its input comes first, which may leave one input for the rest.
    let mut unnamed = Vec::new();
    for feed in feeds {
        let is_several =
            !Path::new(feed).exists() && comma_pieces(feed).iter().all(|it| Path::new(it).exists());
        match is_several && !feed.is_empty() {
            true => assignment.add_input_data(feed, &mut unnamed)?,
            false => assignment.add(feed, &mut unnamed)?,
        }
    }
    let from_feeds = unnamed.len();
    for argument in data {
        assignment.add_input_data(argument, &mut unnamed).map_err(|error| error.context("--input_data"))?;
    }
    assignment.open = (0..inputs.len()).filter(|&index| assignment.sources[index].is_none()).collect();
    if !assignment.add_folder_for_each_input(&unnamed)? {
        for (position, path) in unnamed.iter().enumerate() {
            let blame =
                |error: Error| if position < from_feeds { error } else { error.context("--input_data") };
            assignment.add_unnamed(path).map_err(blame)?;
        }
    }
    assignment.finish(if_missing)
}

struct Assignment<'a> {
    model: Signature<'a>,
    sources: Vec<Option<Source>>,
    /// The inputs that no argument names. Only these take the samples of several arguments.
    open: Vec<usize>,
    /// Tensors of feed files that match no input.
    unused: Vec<String>,
    /// What lies among the samples, and is none.
    strays: Vec<PathBuf>,
    sample_folders: Vec<PathBuf>,
    classes: Option<PathBuf>,
    is_listed: bool,
    context: &'a Context,
}

impl Source {
    fn into_files(self) -> Vec<PathBuf> {
        match self {
            Self::Stored { parts, .. } => Vec::from_iter(parts.first().map(|part| part.path().to_owned())),
            Self::Raw(path) => vec![path],
            Self::Files(paths) => paths,
            Self::Filled(_) => Vec::new(),
        }
    }
}

impl Assignment<'_> {
    fn set(&mut self, index: usize, source: Source) -> Result<()> {
        self.sources[index] = Some(match self.sources[index].take() {
            None => source,
            Some(earlier) if self.open.contains(&index) => {
                let mut files = earlier.into_files();
                files.extend(source.into_files());
                Source::Files(files)
            }
            Some(_) => {
                return Err(Error::input(format!(
                    "input '{}' is given twice",
                    self.model.inputs[index].name
                )));
            }
        });
        Ok(())
    }

    /// Leaves an argument that names no input in `unnamed`.
    fn add(&mut self, argument: &OsStr, unnamed: &mut Vec<PathBuf>) -> Result<()> {
        match split_pair(argument, self.model.inputs) {
            Some((name, value)) => self.add_for(input_named(self.model.inputs, &name)?, value),
            None => {
                unnamed.extend(matches_of(argument.as_ref()).unwrap_or_else(|| Ok(vec![argument.into()]))?);
                Ok(())
            }
        }
    }

    fn add_input_data(&mut self, argument: &OsStr, unnamed: &mut Vec<PathBuf>) -> Result<()> {
        let (pieces, inputs) = (comma_pieces(argument), self.model.inputs);
        let are_samples =
            (pieces.len() == 1 || inputs.len() == 1) && pieces.iter().all(|it| Filler::named(it).is_none());
        if pieces.is_empty() {
            return Err(Error::input("the value is empty; give files or NAME=FILE pairs"));
        } else if are_samples || pieces.iter().all(|piece| split_pair(piece, inputs).is_some()) {
            return pieces.iter().try_for_each(|piece| self.add(piece, unnamed));
        } else if pieces.len() != inputs.len() {
            let (given, names) = (pieces.len(), quoted_list(inputs.iter().map(|input| &input.name)));
            return Err(Error::input(format!("{given} given for the {} inputs {names}", inputs.len())));
        }
        pieces.into_iter().enumerate().try_for_each(|(index, piece)| self.add_for(index, piece))
    }

    /// `value` is a filler, a file, a folder, a list or a pattern.
    fn add_for(&mut self, index: usize, value: &OsStr) -> Result<()> {
        let (path, inputs) = (Path::new(value), self.model.inputs);
        let source = match Filler::named(value) {
            Some(filler) => Source::Filled(filler),
            None if path.is_dir() => Source::Files(self.samples_in(path)?),
            None if is_list(path) => {
                let files = read_list(path, inputs, &[index])?.swap_remove(index);
                let lacks =
                    || Error::in_file(path, format!("lists no file for input '{}'", inputs[index].name));
                Source::Files(Some(files).filter(|it| !it.is_empty()).ok_or_else(lacks)?)
            }
            None => match matches_of(path) {
                Some(paths) => Source::Files(paths?),
                None => file_source(&inputs[index].name, path)?,
            },
        };
        self.set(index, source)
    }

    fn add_unnamed(&mut self, path: &Path) -> Result<()> {
        let inputs = self.model.inputs;
        if path.is_dir() {
            return self.add_folder(path);
        } else if is_list(path) {
            self.is_listed = true;
            let listed = read_list(path, inputs, &self.open)?.into_iter().enumerate();
            return listed
                .filter(|it| !it.1.is_empty())
                .try_for_each(|(index, files)| self.set(index, Source::Files(files)));
        }
        let is_wanted = |key: &str| key.starts_with("arr_") || input_named(inputs, key).is_ok();
        match (!is_image(path)).then(|| sdk_feeds::open_for(path, &is_wanted)).transpose()? {
            Some(FeedFile::Named(entries)) => self.add_entries(entries, sdk_feeds::is_popef(path)),
            Some(FeedFile::Single(entry)) if input_named(inputs, &entry.name).is_ok() => {
                self.add_entries(vec![entry], false)
            }
            _ => {
                let index = self.only_input(path, "FILE")?;
                self.set(index, file_source("", path)?)
            }
        }
    }

    /// The one input that `path`, which names none, can be for.
    fn only_input(&self, path: &Path, kind: &str) -> Result<usize> {
        match (&self.open[..], self.model.inputs) {
            (&[index], _) => Ok(index),
            (_, [_]) => Ok(0),
            (_, inputs) => {
                let names = quoted_list(inputs.iter().map(|input| &input.name));
                Err(Error::in_file(
                    path,
                    format!("say which input this is for, as NAME={kind}; the inputs are {names}"),
                ))
            }
        }
    }

    fn add_entries(&mut self, entries: Vec<FeedEntry>, counted: bool) -> Result<()> {
        // numpy.savez names arrays that were given without a name arr_0, arr_1 and so on.
        let is_numbered = |entry: &&FeedEntry| entry.name.starts_with("arr_");
        let numbered = entries.iter().filter(is_numbered).map(|entry| entry.name.clone());
        let in_order = numbered.eq((0..self.model.inputs.len()).map(|index| format!("arr_{index}")))
            && entries
                .iter()
                .all(|entry| is_numbered(&entry) || input_named(self.model.inputs, &entry.name).is_err());
        for entry in entries {
            let position =
                entry.name.strip_prefix("arr_").and_then(|it| it.parse().ok()).filter(|_| in_order);
            match input_named(self.model.inputs, &entry.name).ok().or(position) {
                Some(index) => self.set(index, Source::Stored { parts: entry.parts, counted })?,
                None if self.unused.contains(&entry.name) => {}
                None => self.unused.push(entry.name),
            }
        }
        Ok(())
    }

    fn finish(self, if_missing: MissingInput) -> Result<Sources> {
        let Self {
            model: Signature { inputs, .. },
            sources,
            unused,
            strays,
            sample_folders,
            classes,
            is_listed,
            context,
            ..
        } = self;
        let missing_names = inputs.iter().zip(&sources).filter(|(_, source)| source.is_none());
        let missing_names: Vec<_> = missing_names.map(|(input, _)| &input.name).collect();
        if let Some(first) = missing_names.first() {
            let (missing, all) =
                (quoted_list(missing_names.clone()), quoted_list(inputs.iter().map(|it| &it.name)));
            if !unused.is_empty() {
                let unused = quoted_list(&unused);
                return Err(Error::input(format!(
                    "the feed has {unused} but not {missing}; the model's inputs are {all}"
                )));
            } else if if_missing == MissingInput::Refuse {
                let advice = format!("add {first}=FILE, or --input_data {first}=zeros|ones|rand");
                return Err(Error::input(format!("no data for {missing}; {advice}")));
            } else if missing_names.len() < inputs.len() {
                context.note(format!("no data for {missing}: using random values"));
            }
        } else if !unused.is_empty() {
            context.note(format!("the model has no input for the feed's {}", quoted_list(&unused)));
        }
        if !strays.is_empty() {
            let names = Vec::from_iter(strays.iter().map(|path| path.display().to_string()));
            context.warn(format!("left out of the feed, being no sample: {}", quoted_list(&names)));
        }
        let of_inputs =
            sources.into_iter().map(|source| source.unwrap_or(Source::Filled(Filler::Random))).collect();
        Ok(Sources { of_inputs, sample_folders, classes, is_listed })
    }
}

fn file_source(name: &str, path: &Path) -> Result<Source> {
    if is_image(path) {
        return Ok(Source::Files(vec![path.to_owned()]));
    }
    Ok(match entry_in(path, name, None)? {
        Some(entry) => Source::Stored { parts: entry.parts, counted: sdk_feeds::is_popef(path) },
        None => Source::Raw(path.to_owned()),
    })
}
