//! The inputs of every request, read from the feed only when a request is filled.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;

use accelrig_feeds::{Dim, Error, Result, StoredTensor, Tensor, TensorSpec, check_memory};

use super::generate::Values;
use super::runs::{Padding, Runs};
use super::shapes::{self, Sizes};
use super::sources::{self, MissingInput, Source};
use crate::Context;
use crate::inputs::InputOptions;
use crate::model::ModelFile;
use crate::names::quoted_list;

/// Samples without elements take no bytes, so the size of a file does not bound their number.
const MOST_REQUESTS: u64 = 10_000_000_000;

pub struct Requests {
    /// As the flags leave them.
    inputs: Vec<TensorSpec>,
    supplies: Vec<Supply>,
    /// `None` when every input is made up, so that there is no end.
    count: Option<u64>,
    seed: u64,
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
        let inputs = shapes::apply(&flags.shapes, &model.runnable.inputs)?;
        let sources = sources::assign(&inputs, feeds, &flags.input_data, if_missing, context)?;
        let supply = |(input, source): (&TensorSpec, Source)| match source {
            Source::Filled(filler) => Ok(Supply::Made(Values::choose(filler, input, model.graph.as_ref()))),
            Source::Stored { parts, counted } => {
                Runs::new(input, parts, counted, context).map(Box::new).map(Supply::Stored)
            }
            Source::Raw(path) => {
                let stored =
                    StoredTensor::raw(&path, input.dtype, &shapes::default_shape(input, &Sizes::new())?)?;
                Runs::new(input, vec![stored], false, context).map(Box::new).map(Supply::Stored)
            }
        };
        let supplies = inputs.iter().zip(sources).map(supply).collect::<Result<_>>()?;
        let mut requests = Self { inputs, supplies, count: None, seed: flags.seed };
        requests.count = requests.agreed_count()?;
        let names = quoted_list(requests.inputs.iter().map(|input| &input.name));
        check_memory(&format!("the inputs of one request ({names})"), requests.bytes(0)?)
            .map_err(|error| error.advice("choose smaller shapes"))?;
        requests.note_default_batch(context);
        if let Some(disagreement) = requests.first_disagreement() {
            context.warn(disagreement);
        }
        Ok(requests)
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
                return Err(Error::input(format!(
                    "the feed makes {} requests of input '{}' but {} of '{}'; they must be equally many",
                    first_runs.count(),
                    first.name,
                    runs.count(),
                    other.name
                )));
            }
            for (request, padding) in runs.padded_requests() {
                let disagrees = |(_, it): &(&TensorSpec, &Runs)| match it.padding(request) {
                    Some(theirs) => theirs != padding,
                    None => it.shape(request).first() == Some(&padding.batch),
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
        self.stored().flat_map(|(_, runs)| runs.starts()).find_map(|request| {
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
        let defaulted = self.made().filter(|(input, _)| match input.dims.iter().flatten().next() {
            Some(Dim::Named(name)) => !known.contains_key(name),
            first => first == Some(&Dim::Unknown),
        });
        let names: Vec<_> = defaulted.map(|(input, _)| &input.name).collect();
        if !names.is_empty() {
            let names = quoted_list(names);
            context.note(format!(
                "the open first axis of {names} is set to 1; --dim or --input_shape changes it"
            ));
        }
    }

    pub fn count(&self) -> Option<u64> {
        self.count
    }

    fn named_sizes(&self, request: u64) -> Sizes {
        let sizes = self.stored().flat_map(|(input, runs)| shapes::named_sizes(input, runs.shape(request)));
        sizes.map(|(name, size)| (name.clone(), size)).collect()
    }

    /// The shape of each input in one request. A made-up input follows the named dimensions of the others.
    pub fn shapes(&self, request: u64) -> Result<Vec<Vec<usize>>> {
        let known = self.named_sizes(request);
        let shape = |(input, supply): (&TensorSpec, &Supply)| match supply {
            Supply::Stored(runs) => Ok(runs.shape(request).to_vec()),
            Supply::Made(_) => shapes::default_shape(input, &known),
        };
        self.inputs.iter().zip(&self.supplies).map(shape).collect()
    }

    /// The inputs, with each dimension fixed that is the same in all requests.
    pub fn common_specs(&self) -> Result<Vec<TensorSpec>> {
        let first = self.inputs.iter().zip(self.shapes(0)?);
        let mut specs: Vec<_> =
            first.map(|(it, shape)| TensorSpec::fixed(&it.name, it.dtype, &shape)).collect();
        for request in self.stored().flat_map(|(_, runs)| runs.starts().skip(1)) {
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

    pub fn is_padded(&self, name: &str) -> bool {
        self.stored().any(|(input, runs)| input.name == name && runs.padded_requests().next().is_some())
    }

    fn padding(&self, request: u64) -> Option<Padding> {
        self.stored().find_map(|(_, runs)| runs.padding(request))
    }

    /// The rows of input `anchor` in one request, padding left out.
    pub fn items(&self, request: u64, anchor: usize) -> Result<u64> {
        let rows = match self.supplies.get(anchor) {
            Some(Supply::Stored(runs)) => runs.shape(request).first().copied(),
            Some(Supply::Made(_)) => self.shapes(request)?[anchor].first().copied(),
            None => None,
        };
        let padding = self.padding(request).filter(|padding| Some(padding.batch) == rows);
        Ok(padding.map(|padding| padding.real_rows).or(rows).unwrap_or(1) as u64)
    }

    /// Reuses the buffers of `tensors`, and allocates nothing if all inputs come from files.
    pub fn fill(&mut self, request: u64, tensors: &mut Vec<Tensor>) -> Result<()> {
        let shapes = if self.made().next().is_some() { self.shapes(request)? } else { Vec::new() };
        let sequence_length = shapes.iter().find_map(|shape| shape.get(1)).copied().unwrap_or(1);
        tensors.extend(self.inputs.iter().skip(tensors.len()).map(|input| Tensor::empty(input.dtype)));
        for (index, (input, supply)) in self.inputs.iter().zip(&mut self.supplies).enumerate() {
            let tensor = &mut tensors[index];
            let filled = match supply {
                Supply::Stored(runs) => runs.read(request, input, tensor),
                Supply::Made(values) => tensor
                    .reset(input.dtype, &shapes[index])
                    .and_then(|()| values.fill(tensor, [self.seed, index as u64, request], sequence_length)),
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
