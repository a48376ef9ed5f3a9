//! Which file or filler supplies each input: the grammars of FEED and `--input_data`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use accelrig_feeds::{Error, FeedEntry, FeedFile, FileNames, Result, StoredTensor, TensorSpec};

use super::generate::Filler;
use super::shapes::{input_named, other_spelling};
use crate::names::quoted_list;
use crate::paths::has_extension;
use crate::{Context, sdk_feeds};

pub enum Source {
    Stored {
        parts: Vec<StoredTensor>,
        /// The format says that each part's first axis counts tensors.
        counted: bool,
    },
    /// Bytes with no header, which take the input's type and shape.
    Raw(PathBuf),
    Filled(Filler),
}

/// What becomes of an input for which nothing was given.
#[derive(Clone, Copy, PartialEq)]
pub enum MissingInput {
    Random,
    Refuse,
}

/// The source of each input, in the model's order.
pub fn assign(
    inputs: &[TensorSpec],
    feeds: &[OsString],
    data: &[OsString],
    if_missing: MissingInput,
    context: &Context,
) -> Result<Vec<Source>> {
    let mut assignment =
        Assignment { inputs, sources: inputs.iter().map(|_| None).collect(), unused: Vec::new() };
    for feed in feeds {
        assignment.add(feed)?;
    }
    for argument in data {
        assignment.add_input_data(argument).map_err(|error| error.context("--input_data"))?;
    }
    let Assignment { sources, unused, .. } = assignment;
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
    Ok(sources.into_iter().map(|source| source.unwrap_or(Source::Filled(Filler::Random))).collect())
}

struct Assignment<'a> {
    inputs: &'a [TensorSpec],
    sources: Vec<Option<Source>>,
    /// Tensors of feed files that match no input.
    unused: Vec<String>,
}

impl Assignment<'_> {
    fn set(&mut self, index: usize, source: Source) -> Result<()> {
        match self.sources[index].replace(source) {
            Some(_) => Err(Error::input(format!("input '{}' is given twice", self.inputs[index].name))),
            None => Ok(()),
        }
    }

    fn add(&mut self, argument: &OsStr) -> Result<()> {
        let path = Path::new(argument);
        if let Some((name, value)) = split_pair(argument, self.inputs) {
            let index = input_named(self.inputs, &name)?;
            return self.set(index, source_for(&name, value)?);
        } else if path.is_dir() {
            return self.add_folder(path);
        }
        match sdk_feeds::open(path)? {
            FeedFile::Named(entries) => self.add_entries(entries, sdk_feeds::is_popef(path)),
            FeedFile::Single(entry) if input_named(self.inputs, &entry.name).is_ok() => {
                self.add_entries(vec![entry], false)
            }
            _ if self.inputs.len() == 1 => self.set(0, source_for("", argument)?),
            _ => {
                let names = quoted_list(self.inputs.iter().map(|input| &input.name));
                Err(Error::in_file(
                    path,
                    format!("say which input this is for, as NAME=FILE; the inputs are {names}"),
                ))
            }
        }
    }

    fn add_entries(&mut self, entries: Vec<FeedEntry>, counted: bool) -> Result<()> {
        // numpy.savez names arrays that were given without a name arr_0, arr_1 and so on.
        let in_order = entries.len() == self.inputs.len()
            && entries.iter().enumerate().all(|(index, entry)| entry.name == format!("arr_{index}"));
        for (position, entry) in entries.into_iter().enumerate() {
            match input_named(self.inputs, &entry.name).ok().or(in_order.then_some(position)) {
                Some(index) => self.set(index, Source::Stored { parts: entry.parts, counted })?,
                None => self.unused.push(entry.name),
            }
        }
        Ok(())
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let mut files = tensor_files(folder)?;
        let mut stems = FileNames::default();
        for (index, input) in self.inputs.iter().enumerate() {
            let alias = other_spelling(&input.name);
            let alias =
                if self.inputs.iter().any(|it| it.name == alias) { input.name.clone() } else { alias };
            let wanted = [input.name.clone(), stems.stem_for(&input.name), alias, format!("input_{index}")];
            let Some(stem) = wanted.iter().find(|stem| files.iter().any(|(name, _)| name == *stem)) else {
                continue;
            };
            let mut matches: Vec<_> =
                files.extract_if(.., |(name, _)| name == stem).map(|(_, path)| path).collect();
            // A .bin beside a file with a header is usually a copy of it.
            if matches.len() > 1 {
                matches.retain(|path| path.extension().is_some_and(|it| !it.eq_ignore_ascii_case("bin")));
            }
            match matches.as_slice() {
                [path] => self.set(index, source_for(&input.name, path.as_os_str())?)?,
                _ => {
                    return Err(Error::in_file(
                        folder,
                        format!("several files are named '{stem}'; keep one"),
                    ));
                }
            }
        }
        // ONNX's test-data folders keep the expected outputs beside the inputs.
        self.unused
            .extend(files.into_iter().map(|(name, _)| name).filter(|name| !name.starts_with("output_")));
        Ok(())
    }

    fn add_input_data(&mut self, argument: &OsStr) -> Result<()> {
        let pieces = comma_pieces(argument);
        if pieces.is_empty() {
            return Err(Error::input("the value is empty; give files or NAME=FILE pairs"));
        } else if pieces.iter().all(|piece| split_pair(piece, self.inputs).is_some()) {
            return pieces.iter().try_for_each(|pair| self.add(pair));
        } else if pieces.len() == 1 && Filler::named(pieces[0]).is_none() {
            return self.add(pieces[0]);
        } else if pieces.len() != self.inputs.len() {
            let (given, names) = (pieces.len(), quoted_list(self.inputs.iter().map(|input| &input.name)));
            return Err(Error::input(format!("{given} given for the {} inputs {names}", self.inputs.len())));
        }
        for (index, piece) in pieces.into_iter().enumerate() {
            self.set(index, source_for(&self.inputs[index].name, piece)?)?;
        }
        Ok(())
    }
}

pub fn is_tensor_file(path: &Path) -> bool {
    has_extension(path, &["npy", "pb", "bin"])
}

/// The tensor files in a folder, with their names less the extension.
pub fn tensor_files(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(|cause| Error::in_file(folder, cause))? {
        let path = entry.map_err(|cause| Error::in_file(folder, cause))?.path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if is_tensor_file(&path) && !stem.starts_with('.') {
            files.push((stem, path));
        }
    }
    files.sort();
    Ok(files)
}

/// Splits at commas, unless the comma is part of a file's name.
fn comma_pieces(argument: &OsStr) -> Vec<&OsStr> {
    let is_one_file = |text: &OsStr| Path::new(text).exists();
    if is_one_file(argument) || split_pair(argument, &[]).is_some_and(|(_, value)| is_one_file(value)) {
        return vec![argument];
    }
    let pieces = argument.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    pieces.filter(|piece| !piece.is_empty()).map(OsStr::from_bytes).collect()
}

/// `NAME=VALUE`, unless the whole is a file. Either half may hold `=` too, so an input's name decides.
fn split_pair<'a>(argument: &'a OsStr, inputs: &[TensorSpec]) -> Option<(String, &'a OsStr)> {
    let bytes = argument.as_bytes();
    let signs = (0..bytes.len()).filter(|&at| bytes[at] == b'=' && !Path::new(argument).exists());
    let mut pairs = signs
        .map(|at| (String::from_utf8_lossy(&bytes[..at]).into_owned(), OsStr::from_bytes(&bytes[at + 1..])));
    pairs.clone().find(|(name, _)| input_named(inputs, name).is_ok()).or_else(|| pairs.next())
}

fn source_for(name: &str, value: &OsStr) -> Result<Source> {
    if let Some(filler) = Filler::named(value) {
        return Ok(Source::Filled(filler));
    }
    let path = Path::new(value);
    Ok(match entry_in(path, name)? {
        Some(entry) => Source::Stored { parts: entry.parts, counted: sdk_feeds::is_popef(path) },
        None => Source::Raw(path.to_owned()),
    })
}

/// A file's only tensor, or the one called `name`; `None` for raw bytes.
pub fn entry_in(path: &Path, name: &str) -> Result<Option<FeedEntry>> {
    match sdk_feeds::open(path)? {
        FeedFile::Raw { .. } => Ok(None),
        FeedFile::Single(entry) => Ok(Some(entry)),
        FeedFile::Named(mut entries) => {
            let only = (entries.len() == 1).then_some(0);
            let position = |name: &str| entries.iter().position(|entry| entry.name == name);
            let Some(index) = position(name).or_else(|| position(&other_spelling(name))).or(only) else {
                let names = quoted_list(entries.iter().map(|entry| &entry.name));
                return Err(Error::in_file(path, format!("has no tensor '{name}'; it holds {names}")));
            };
            Ok(Some(entries.swap_remove(index)))
        }
    }
}

/// The named tensors of FEED arguments, where no model says which are wanted.
pub fn open_entries(feeds: &[OsString]) -> Result<Vec<FeedEntry>> {
    let headerless = |path: &Path| Error::in_file(path, "raw bytes have no type or shape; save them as .npy");
    let named = |name: String, path: &Path| {
        Ok(FeedEntry { parts: entry_in(path, &name)?.ok_or_else(|| headerless(path))?.parts, name })
    };
    let mut entries = Vec::new();
    for feed in feeds {
        let path = Path::new(feed);
        if let Some((name, value)) = split_pair(feed, &[]) {
            entries.push(named(name, Path::new(value))?);
        } else if path.is_dir() {
            for (name, file) in tensor_files(path)? {
                entries.push(named(name, &file)?);
            }
        } else {
            match sdk_feeds::open(path)? {
                FeedFile::Named(more) => entries.extend(more),
                FeedFile::Single(entry) if !entry.name.is_empty() => entries.push(entry),
                _ => return Err(Error::in_file(path, "give this tensor a name, as NAME=FILE")),
            }
        }
    }
    Ok(entries)
}

/// Every path that FEED or `--input_data` arguments may stand for, so that no output replaces one.
pub fn files_named(arguments: &[OsString]) -> Vec<PathBuf> {
    let pieces = arguments.iter().flat_map(|argument| comma_pieces(argument));
    let tails = pieces.chain(arguments.iter().map(OsString::as_os_str)).flat_map(|piece| {
        // A name may hold `=` too, so the file may start after any of them.
        let bytes = piece.as_bytes();
        (0..bytes.len()).filter(|&at| at == 0 || bytes[at - 1] == b'=').map(|at| &bytes[at..])
    });
    tails.map(|tail| OsStr::from_bytes(tail).into()).collect()
}
