//! The inputs of every request, read from the feed only when a request is filled.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_feeds::{Dim, Error, Result, StoredTensor, Tensor, TensorSpec, check_memory};

use super::expression::{Sizes, size_of, variables};
use super::generate::Values;
use super::lengths::Lengths;
use super::options::InputOptions;
use super::runs::{Input, Padding, Runs, SampleFiles};
use super::samples::{SampleMap, check_paired};
use super::shapes::{self, named_batch_axes};
use super::sources::{self, MissingInput, Signature, Source};
use crate::Context;
use crate::model::ModelFile;
use crate::names::quoted_list;

/// Samples without elements take no bytes, so the size of a file does not bound their number.
const MOST_REQUESTS: u64 = 10_000_000_000;

pub struct Requests {
    /// As the flags leave them.
    inputs: Vec<TensorSpec>,
    batch_axes: Vec<usize>,
    supplies: Vec<Supply>,
    /// Of the dimensions that the flags name.
    sizes: Sizes,
    lengths: Option<Lengths>,
    /// `None` when every input is made up, so that there is no end.
    count: Option<u64>,
    seed: u64,
    samples: Option<Arc<SampleMap>>,
}

enum Supply {
    Stored(Box<Runs>),
    Made(Values),
}

impl Requests {
    pub fn new(
        model: &ModelFile,
        flags: &InputOptions,
        feeds: &[OsString],
        if_missing: MissingInput,
        context: &Context,
    ) -> Result<Self> {
        let (declared, (inputs, sizes)) =
            (model.declared_inputs(), shapes::apply(&flags.shapes, &model.runnable.inputs)?);
        let batch_axes =
            Vec::from_iter(named_batch_axes(&declared).into_iter().map(|axis| axis.unwrap_or(0)));
        let input =
            |index: usize| Input { spec: inputs[index].clone(), index, batch_axis: batch_axes[index] };
        let files = |index, paths| SampleFiles::new(paths, &input(index), &sizes, &flags.images);
        let takes = |index, path: &Path| files(index, vec![path.into()]).and_then(|it| it.examine(0)).is_ok();
        let signature = Signature { inputs: &inputs, outputs: &model.runnable.outputs, takes: &takes };
        let sources = sources::assign(signature, feeds, &flags.input_data, if_missing, context)?;
        let supply = |(index, source): (usize, Source)| {
            let runs = match (source, input(index)) {
                (Source::Filled(filler), Input { spec, .. }) => {
                    return Ok(Supply::Made(Values::choose(filler, &spec, &declared, model.graph.as_ref())));
                }
                (Source::Stored { parts, counted }, input) => {
                    Runs::of_arrays(&input, parts, counted, context)
                }
                (Source::Raw(path), input) => {
                    let stored = StoredTensor::raw(&path, input.spec.dtype, &input.raw_shape(&sizes)?)?;
                    Runs::of_arrays(&input, vec![stored], false, context)
                }
                (Source::Files(paths), _) => Runs::of_files(files(index, paths)?, context),
            };
            runs.map(Box::new).map(Supply::Stored)
        };
        let supplies = sources.of_inputs.into_iter().enumerate().map(supply).collect::<Result<_>>()?;
        let (lengths, count, samples) = Default::default();
        let mut requests =
            Self { inputs, batch_axes, supplies, sizes, lengths, count, seed: flags.seed, samples };
        requests.align_files(!sources.is_listed && sources.sample_folders.is_empty())?;
        requests.count = requests.agreed_count()?;
        for (axis, supply) in requests.batch_axes.iter_mut().zip(&requests.supplies) {
            // The rows of a lone image are no items.
            if let Supply::Stored(runs) = supply
                && runs.files.as_ref().and_then(|it| it.images.as_ref()).is_some_and(|it| !it.has_batch_axis)
            {
                *axis = runs.shape(0).len();
            }
        }
        let named = requests.stored().map(|it| it.1).min_by_key(|runs| runs.files.is_none());
        requests.samples = named
            .and_then(|runs| SampleMap::new(runs, sources.sample_folders, sources.classes))
            .map(Arc::new);
        if let Some(flag) = &flags.lengths {
            requests.lengths = Some(requests.lengths(flag).map_err(|error| error.context("--lengths"))?);
        }
        let names = quoted_list(requests.inputs.iter().map(|input| &input.name));
        let largest = requests
            .changes()
            .take(if requests.count.is_some() { 1 } else { usize::MAX })
            .map(|it| requests.bytes(it));
        let bytes = largest.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0);
        check_memory(&format!("the inputs of one request ({names})"), bytes)
            .map_err(|error| error.advice("choose smaller shapes"))?;
        requests.remark(flags, context);
        Ok(requests)
    }

    fn remark(&self, flags: &InputOptions, context: &Context) {
        self.note_default_batch(context);
        self.first_disagreement().into_iter().for_each(|warning| context.warn(warning));
        let paths = self.samples.as_ref().map_or(&[][..], |it| it.paths());
        let is_unnatural = |pair: &&[PathBuf]| alphanumeric_sort::compare_path(&pair[0], &pair[1]).is_gt();
        if let Some([earlier, later]) = paths.windows(2).find(is_unnatural).filter(|_| paths.is_sorted()) {
            context.warn(format!(
                "the samples run in the order given, with {} before {}; for natural order, pass their folder or quote the pattern",
                earlier.display(),
                later.display()
            ));
        }
        match self.preprocessing() {
            Some(steps) => context.note(steps),
            None if flags.images.is_given() => {
                context.warn("the feed has no images, so the image flags do nothing")
            }
            None => {}
        }
    }

    /// What is done to the feed's images.
    pub fn preprocessing(&self) -> Option<String> {
        let of_input = |(input, runs): (&TensorSpec, &Runs)| {
            Some(format!(
                "images for '{}' are {}",
                input.name,
                runs.files.as_ref()?.images.as_ref()?.describe()
            ))
        };
        self.stored().filter_map(of_input).reduce(|all, next| format!("{all}; {next}"))
    }

    /// Makes the inputs that have a file for each sample start their batches at the same samples.
    fn align_files(&mut self, are_paired_by_position: bool) -> Result<()> {
        let with_files = || self.stored().filter_map(|(_, runs)| Some((runs, &*runs.files.as_ref()?.paths)));
        if let Some((_, first)) = with_files().next().filter(|_| are_paired_by_position) {
            with_files().skip(1).try_for_each(|(_, other)| check_paired([first, other]))?;
        }
        let breaks = BTreeSet::from_iter(with_files().flat_map(|it| it.0.runs()).map(|it| it.1.first_sample));
        for supply in &mut self.supplies {
            if let Supply::Stored(runs) = supply
                && runs.files.is_some()
            {
                runs.break_at(&breaks);
            }
        }
        Ok(())
    }

    fn lengths(&self, flag: &str) -> Result<Lengths> {
        if self.count.is_some() {
            return Err(Error::input(
                "the feed's samples have lengths of their own; leave the flag or the feed out",
            ));
        }
        let is_batch = |name: &String| {
            let mut batches = self
                .inputs
                .iter()
                .zip(&self.batch_axes)
                .filter_map(|(it, &axis)| it.dims.as_ref()?.get(axis));
            batches.any(|dim| matches!(dim, Dim::Named(it) if it == name))
        };
        let mut open = shapes::dim_names(&self.inputs);
        open.retain(|name| variables(name).is_empty() && (flag.contains('=') || !is_batch(name)));
        Lengths::parse(flag, &open)
    }

    /// From here on a request is one row of each input that `is_batched`, and has no padding.
    pub fn split_into_items(&mut self, is_batched: &[bool]) -> Result<()> {
        for (index, &axis) in self.batch_axes.iter().enumerate().filter(|it| is_batched[it.0]) {
            if let Some(dim) = self.inputs[index].dims.as_mut().and_then(|dims| dims.get_mut(axis)) {
                *dim = Dim::Fixed(1);
            }
            if let Supply::Stored(runs) = &mut self.supplies[index] {
                runs.split_into_rows(axis)?;
            }
        }
        self.samples = None;
        self.count = self.stored().map(|(_, runs)| runs.count()).max();
        Ok(())
    }

    pub fn batch_axes(&self) -> &[usize] {
        &self.batch_axes
    }

    /// If each sample is a file or a folder.
    pub fn samples(&self) -> Option<&Arc<SampleMap>> {
        self.samples.as_ref()
    }

    /// After this many, requests repeat or differ only in their random values.
    pub fn distinct(&self) -> Option<u64> {
        self.count.or(self.lengths.as_ref().map(Lengths::count))
    }

    /// The first request, and each whose shapes may differ from those of the one before it.
    fn changes(&self) -> impl Iterator<Item = u64> {
        let of_runs = self.stored().flat_map(|(_, runs)| runs.runs().skip(1).map(|it| it.0));
        (0..self.lengths.as_ref().map_or(1, Lengths::count)).chain(of_runs)
    }

    /// Warns if random values decide how much work a request is.
    pub fn warn_of_steering(&self, model: &ModelFile, context: &Context) {
        let mut random = self.made().filter(|(_, values)| values.is_random());
        let steered =
            random.find_map(|(input, _)| Some((&input.name, model.graph.as_ref()?.steered_by(&input.name)?)));
        if let Some((name, op)) = steered {
            context.warn(format!(
                "the random values of '{name}' steer the amount of work, through a {op}, so real inputs may take another time; pass them with --feed"
            ));
        }
    }

    fn stored(&self) -> impl Iterator<Item = (&TensorSpec, &Runs)> {
        self.inputs.iter().zip(&self.supplies).filter_map(|(input, supply)| match supply {
            Supply::Stored(runs) => Some((input, &**runs)),
            Supply::Made(_) => None,
        })
    }

    fn made(&self) -> impl Iterator<Item = (&TensorSpec, &Values)> {
        self.inputs.iter().zip(&self.supplies).filter_map(|(input, supply)| match supply {
            Supply::Made(values) => Some((input, values)),
            Supply::Stored(_) => None,
        })
    }

    /// Inputs that differ in length would pair the wrong samples.
    fn agreed_count(&self) -> Result<Option<u64>> {
        let Some((first, first_runs)) = self.stored().next() else { return Ok(None) };
        for (other, runs) in self.stored() {
            if runs.count() != first_runs.count() {
                let files = |runs: &Runs| runs.files.as_ref().map(|it| it.paths.len());
                let advice = match files(runs).is_some() && files(runs) == files(first_runs) {
                    true => "their files do not fill batches alike, so run with a batch of 1",
                    false => "they must be equally many",
                };
                return Err(Error::input(format!(
                    "the feed makes {} requests of input '{}' but {} of '{}'; {advice}",
                    first_runs.count(),
                    first.name,
                    runs.count(),
                    other.name
                )));
            }
        }
        for (other, runs) in self.stored() {
            for (request, padding) in runs.padded_requests() {
                let disagrees = |(_, it): &(&TensorSpec, &Runs)| match it.padding(request) {
                    Some(theirs) => theirs != padding,
                    None => !it.shape(request).is_empty() && it.division(request).batch() == padding.batch,
                };
                if let Some((full, _)) = self.stored().find(disagrees) {
                    return Err(Error::input(format!(
                        "request {request} has {} of {} rows for input '{}', but not for '{}'; the feed's arrays differ in length",
                        padding.real_rows, padding.batch, other.name, full.name
                    )));
                }
            }
        }
        match first_runs.count() {
            0 => Err(Error::input(format!("the feed holds no samples for input '{}'", first.name))),
            count @ ..=MOST_REQUESTS => Ok(Some(count)),
            count => Err(Error::input(format!(
                "the feed makes {count} requests, and the limit is {MOST_REQUESTS}"
            ))),
        }
    }

    /// Only a warning, because exporters reuse a name for dimensions that need not be equal.
    fn first_disagreement(&self) -> Option<String> {
        self.changes().find_map(|request| {
            let mut seen = HashMap::new();
            for (input, runs) in self.stored() {
                for (dim, size) in shapes::named_sizes(input, runs.shape(request)) {
                    let (first, first_size) = *seen.entry(dim).or_insert((&input.name, size));
                    if first_size != size {
                        return Some(format!(
                            "request {request}: dimension '{dim}' is {first_size} in input '{first}' but {size} in '{}'",
                            input.name
                        ));
                    }
                }
            }
            None
        })
    }

    fn note_default_batch(&self, context: &Context) {
        let known = self.named_sizes(0);
        for (axis_name, is_first) in [("first", true), ("batch", false)] {
            let made = self.inputs.iter().enumerate().filter(|(index, _)| self.is_made_up(*index));
            let defaulted = made.filter(|&(index, input)| {
                let axis =
                    Some(if is_first { 0 } else { self.batch_axes[index] }).filter(|&it| is_first || it > 0);
                match axis.and_then(|axis| input.dims.as_ref()?.get(axis)) {
                    Some(Dim::Named(name)) => size_of(name, &known).is_none(),
                    dim => dim == Some(&Dim::Unknown),
                }
            });
            let names = Vec::from_iter(defaulted.map(|(_, input)| &input.name));
            if !names.is_empty() {
                let names = quoted_list(names);
                context.note(format!(
                    "the open {axis_name} axis of {names} is set to 1; --dim or --input_shape changes it"
                ));
            }
        }
    }

    pub fn count(&self) -> Option<u64> {
        self.count
    }

    fn named_sizes(&self, request: u64) -> Sizes {
        let stored = self
            .stored()
            .flat_map(|(input, runs)| shapes::named_sizes(input, runs.shape(request % runs.count())));
        let drawn = self.lengths.iter().map(|lengths| (&lengths.dim, lengths.of(request)));
        let given = self.sizes.iter().map(|(name, size)| (name, *size));
        given.chain(stored).chain(drawn).map(|(name, size)| (name.clone(), size)).collect()
    }

    /// The shape of each input in one request. A made-up input follows the named dimensions of the others.
    pub fn shapes(&self, request: u64) -> Result<Vec<Vec<usize>>> {
        let made = (0..self.inputs.len()).filter(|&index| self.is_made_up(index));
        let made = Vec::from_iter(made.map(|index| (&self.inputs[index], self.batch_axes[index])));
        let mut made = shapes::default_shapes(&made, self.named_sizes(request))?.into_iter();
        let shape = |supply: &Supply| match supply {
            Supply::Stored(runs) => runs.shape(request % runs.count()).to_vec(),
            Supply::Made(_) => made.next().unwrap_or_default(),
        };
        Ok(self.supplies.iter().map(shape).collect())
    }

    /// The inputs, with each dimension fixed that is the same in all requests.
    pub fn common_specs(&self) -> Result<Vec<TensorSpec>> {
        let first = self.inputs.iter().zip(self.shapes(0)?);
        let mut specs: Vec<_> =
            first.map(|(it, shape)| TensorSpec::fixed(&it.name, it.dtype, &shape)).collect();
        for request in self.changes().skip(1) {
            for (spec, shape) in specs.iter_mut().zip(self.shapes(request)?) {
                let common =
                    |(dim, size): (Dim, usize)| if dim == Dim::Fixed(size) { dim } else { Dim::Unknown };
                let same_rank = spec.dims.take().filter(|dims| dims.len() == shape.len());
                spec.dims = same_rank.map(|dims| dims.into_iter().zip(shape).map(common).collect());
            }
        }
        Ok(specs)
    }

    /// Each padded request, perhaps more than once.
    pub fn paddings(&self) -> impl Iterator<Item = (u64, Padding)> {
        self.stored().flat_map(|(_, runs)| runs.padded_requests())
    }

    /// The axis along which the input's requests were put together, if any is padded or has several samples.
    pub fn gathered_axis(&self, name: &str) -> Option<usize> {
        let (_, runs) = self.stored().find(|(input, _)| input.name == name)?;
        let mut divisions = runs.runs().map(|it| &it.1.division);
        divisions
            .find(|it| it.last_rows().is_some() || runs.files.is_some() && it.piece_rows < it.batch())
            .map(|it| it.axis)
    }

    fn padding(&self, request: u64) -> Option<Padding> {
        self.stored().find_map(|(_, runs)| runs.padding(request % runs.count()))
    }

    /// The rows of input `anchor` in one request, padding left out.
    pub fn items(&self, request: u64, anchor: usize) -> Result<u64> {
        let rows = match self.supplies.get(anchor) {
            Some(Supply::Stored(runs)) => runs.shape(request).get(self.batch_axes[anchor]).copied(),
            Some(Supply::Made(_)) => self.shapes(request)?[anchor].get(self.batch_axes[anchor]).copied(),
            None => None,
        };
        let padding = self.padding(request).filter(|padding| Some(padding.batch) == rows);
        Ok(padding.map(|padding| padding.real_rows).or(rows).unwrap_or(1) as u64)
    }

    /// Reuses the buffers of `tensors`, and allocates nothing if all inputs come from files.
    pub fn fill(&mut self, request: u64, tensors: &mut Vec<Tensor>) -> Result<()> {
        let shapes = if self.made().next().is_some() { self.shapes(request)? } else { Vec::new() };
        let mut sequences = shapes.iter().zip(&self.batch_axes).filter(|(shape, _)| shape.len() > 1);
        let sequence_length =
            sequences.next().map_or(1, |(shape, &batch_axis)| shape[usize::from(batch_axis == 0)]);
        tensors.extend(self.inputs.iter().skip(tensors.len()).map(|input| Tensor::empty(input.dtype)));
        for (index, (input, supply)) in self.inputs.iter().zip(&mut self.supplies).enumerate() {
            let tensor = &mut tensors[index];
            let filled = match supply {
                Supply::Stored(runs) => runs.read(request % runs.count(), tensor),
                Supply::Made(values) => tensor.reset(input.dtype, &shapes[index]).and_then(|()| {
                    values.fill(tensor, [self.seed, index as u64, request], &shapes, sequence_length)
                }),
            };
            filled.map_err(|error| error.context(format!("input '{}'", input.name)))?;
        }
        Ok(())
    }

    pub fn sample(&mut self, request: u64) -> Result<Vec<Tensor>> {
        let mut tensors = Vec::new();
        self.fill(request, &mut tensors)?;
        Ok(tensors)
    }

    pub fn named_sample(&mut self, request: u64) -> Result<Vec<(String, Arc<Tensor>)>> {
        let tensors = self.sample(request)?;
        Ok(self
            .inputs
            .iter()
            .map(|input| input.name.clone())
            .zip(tensors.into_iter().map(Arc::new))
            .collect())
    }

    pub fn is_made_up(&self, input: usize) -> bool {
        matches!(self.supplies[input], Supply::Made(_))
    }

    pub fn bytes(&self, request: u64) -> Result<usize> {
        let sizes =
            self.inputs.iter().zip(self.shapes(request)?).map(|(it, shape)| it.dtype.bytes_for(&shape));
        Ok(sizes.fold(0, |total: usize, size| total.saturating_add(size.unwrap_or(usize::MAX))))
    }

    pub fn guesses(&self) -> GuessedInputs {
        GuessedInputs(
            self.made()
                .filter(|(_, values)| values.is_guess())
                .map(|(input, _)| input.name.clone())
                .collect(),
        )
    }
}

/// Inputs filled with integers of unknown meaning: the first suspects when a request fails.
pub struct GuessedInputs(Vec<String>);

impl GuessedInputs {
    pub fn blame(&self, error: Error) -> Error {
        let Some(first) = self.0.first() else { return error };
        let names = quoted_list(&self.0);
        Error::input(format!(
            "{error}\n{names} got random integers and probably needs real data: --input_data {first}=FILE"
        ))
    }
}
