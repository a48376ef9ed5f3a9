//! What the samples of a feed are called, and which rows of which request each is.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use accelrig_feeds::{Error, Result};

use super::files::stem_of;
use super::runs::Runs;

/// For a feed of one file or folder for each sample.
pub struct SampleMap {
    paths: Arc<[PathBuf]>,
    are_folders: bool,
    /// How many leading components all the paths share.
    shared: usize,
    /// Whether two samples differ only in their extension, and whether a list names one twice.
    stems_clash: bool,
    names_clash: bool,
    stretches: Vec<Stretch>,
    /// The folder whose subfolders are the samples' classes.
    pub classes: Option<PathBuf>,
}

/// Requests from `first_request` on, up to the next stretch.
struct Stretch {
    first_request: u64,
    samples: Range<usize>,
    /// The rows of a sample and of a request; `None` for one sample that makes several requests.
    rows: Option<(usize, usize)>,
}

pub struct Sample {
    pub index: usize,
    /// Its rows of the request; `None` if it has them all.
    pub rows: Option<Range<usize>>,
    /// Which of its file's requests this is, if there are several.
    pub part: Option<u64>,
}

fn has_twins<T: std::hash::Hash>(items: impl Iterator<Item = T>) -> bool {
    let hasher = RandomState::new();
    let mut hashes = Vec::from_iter(items.map(|item| hasher.hash_one(item)));
    hashes.sort_unstable();
    hashes.windows(2).any(|pair| pair[0] == pair[1])
}

impl SampleMap {
    /// `None` unless `runs` are of files. With a folder for each sample, the samples are named after those.
    pub(super) fn new(runs: &Runs, folders: Vec<PathBuf>, classes: Option<PathBuf>) -> Option<Self> {
        let files = runs.files.as_ref().map(|it| it.paths.clone());
        let are_folders = folders.len() == files.as_ref().map_or(1, |it| it.len());
        let paths = if are_folders { folders.into() } else { files? };
        let mut stretches = Vec::<Stretch>::new();
        for (first_request, run) in runs.runs() {
            let division = &run.division;
            let is_series = !run.is_one_sample();
            let samples = run.first_sample..run.first_sample + if is_series { division.pieces } else { 1 };
            if is_series || stretches.last().is_none_or(|last| last.samples != samples) {
                let whole = (division.requests() == 1).then_some((1, 1));
                let rows = if is_series { Some((division.piece_rows, division.batch())) } else { whole };
                stretches.push(Stretch { first_request, samples, rows });
            } else if let Some(last) = stretches.last_mut() {
                last.rows = None;
            }
        }
        let with_first =
            |path: &PathBuf| path.components().zip(paths[0].components()).take_while(|(a, b)| a == b).count();
        let shared = paths
            .iter()
            .map(|path| with_first(path).min(path.components().count().saturating_sub(1)))
            .min()?;
        let stems_clash = are_folders || has_twins(paths.iter().map(|path| path.with_extension("")));
        Some(Self {
            names_clash: has_twins(paths.iter()),
            paths,
            are_folders,
            shared,
            stems_clash,
            stretches,
            classes,
        })
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub fn are_folders(&self) -> bool {
        self.are_folders
    }

    /// The sample's path, less what all have in common.
    pub fn short_path(&self, index: usize) -> PathBuf {
        let own = self.paths[index].components().skip(self.shared);
        let path: PathBuf = own.filter(|it| matches!(it, std::path::Component::Normal(_))).collect();
        if path.as_os_str().is_empty() { index.to_string().into() } else { path }
    }

    pub fn name(&self, sample: &Sample) -> String {
        let part = sample.part.map_or(String::new(), |part| format!(" [{part}]"));
        format!("{}{part}", self.short_path(sample.index).display())
    }

    /// The start of the name of a file that belongs to this sample alone. It may have folders.
    pub fn stem(&self, sample: &Sample) -> PathBuf {
        let path = self.short_path(sample.index);
        let mut stem = if self.stems_clash && !self.names_clash { path } else { path.with_extension("") }
            .into_os_string();
        for number in self.names_clash.then_some(sample.index as u64).into_iter().chain(sample.part) {
            stem.push(format!(".{number}"));
        }
        stem.into()
    }

    pub fn samples_in(&self, request: u64) -> Vec<Sample> {
        let at = self.stretches.partition_point(|it| it.first_request <= request).saturating_sub(1);
        let Some(Stretch { first_request, samples, rows }) = self.stretches.get(at) else {
            return Vec::new();
        };
        let Some((own, batch)) = *rows else {
            return vec![Sample { index: samples.start, rows: None, part: Some(request - first_request) }];
        };
        let each = batch.checked_div(own).unwrap_or(1);
        let indices = samples.clone().skip((request - first_request) as usize * each).take(each).enumerate();
        let rows = |place: usize| (each > 1).then_some(place * own..(place + 1) * own);
        indices.map(|(place, index)| Sample { index, rows: rows(place), part: None }).collect()
    }

    /// The names of a request's samples, as one.
    pub fn title(&self, request: u64) -> String {
        match &self.samples_in(request)[..] {
            [only] => self.name(only),
            [first, .., last] => format!("{} to {}", self.name(first), self.name(last)),
            [] => request.to_string(),
        }
    }
}

/// What tells each file from the others: the words and numbers of its name, less those that all begin or end with.
fn keys(paths: &[PathBuf]) -> Vec<String> {
    let words = |path: &PathBuf| {
        let stem = Vec::from_iter(stem_of(path).chars());
        let runs =
            stem.chunk_by(|a, b| (a.is_numeric(), a.is_alphabetic()) == (b.is_numeric(), b.is_alphabetic()));
        Vec::from_iter(runs.map(|run| String::from_iter(run).trim_start_matches('0').to_owned()))
    };
    let first = paths.first().map(words).unwrap_or_default();
    let [start, end] = paths.iter().map(words).fold([usize::MAX; 2], |[start, end], own| {
        let at_start = own.iter().zip(&first).take_while(|(a, b)| a == b).count();
        [
            start.min(at_start),
            end.min(own.iter().rev().zip(first.iter().rev()).take_while(|(a, b)| a == b).count()),
        ]
    });
    paths.iter().map(words).map(|own| own.get(start..own.len() - end).unwrap_or_default().concat()).collect()
}

/// Folders are paired by position, so a file that only one of them lacks would shift all that follow.
pub(super) fn check_paired(lists: [&[PathBuf]; 2]) -> Result<()> {
    let [ours, theirs] = lists.map(keys);
    let known: HashSet<_> = ours.iter().collect();
    let are_related = 2 * theirs.iter().filter(|key| known.contains(key)).count() >= theirs.len();
    let is_odd = |&at: &usize| ours[at] != theirs[at] && lists[0][at].parent() != lists[1][at].parent();
    match (0..ours.len().min(theirs.len())).find(is_odd).filter(|_| are_related) {
        Some(at) => Err(Error::input(format!(
            "{} would be paired with {}; give each input a file for every sample, or pair them in a list file",
            lists[0][at].display(),
            lists[1][at].display()
        ))),
        None => Ok(()),
    }
}
