//! `--input_shape` and `--dim`, applied to what the model declares.

use accelrig_feeds::{Dim, Error, Result, Tensor, TensorSpec};

use super::expression::{Sizes, size_of, variables};
use super::options::ShapeOptions;
use crate::names::{pasteable, quoted_list};

/// `x` for `x:0`, and the reverse: TensorFlow calls a node's first output by both.
pub fn other_spelling(name: &str) -> String {
    name.strip_suffix(":0").map_or_else(|| format!("{name}:0"), Into::into)
}

pub fn input_named(inputs: &[TensorSpec], name: &str) -> Result<usize> {
    let position = |name: &str| inputs.iter().position(|input| input.name == name);
    position(name).or_else(|| position(&other_spelling(name))).ok_or_else(|| {
        let names = quoted_list(inputs.iter().map(|input| &input.name));
        Error::input(format!("the model has no input '{name}'; its inputs are {names}"))
    })
}

/// Whether a tensor of `shape` is one that `dims` allows.
pub fn fits(dims: &[Dim], shape: &[usize]) -> bool {
    dims.len() == shape.len()
        && dims.iter().zip(shape).all(|(dim, &size)| dim.fixed().is_none_or(|it| it == size))
}

/// The sizes that `shape` gives to the named dimensions of `spec`.
pub fn named_sizes<'a>(
    spec: &'a TensorSpec,
    shape: &'a [usize],
) -> impl Iterator<Item = (&'a String, usize)> {
    spec.dims.iter().flatten().zip(shape).filter_map(|(dim, &size)| match dim {
        Dim::Named(name) => Some((name, size)),
        _ => None,
    })
}

/// Whether a dimension is called as the length of a sequence is.
pub fn is_named_as_length(name: &str) -> bool {
    let name = name.to_lowercase();
    !name.contains("batch")
        && (name == "t" || ["seq", "len", "time", "token", "frame"].iter().any(|it| name.contains(it)))
}

/// For each input, the axis that is named as the batch. `N` and `B` name it where the first axis is a length, or
/// where another input has them first.
pub fn named_batch_axes(declared: &[TensorSpec]) -> Vec<Option<usize>> {
    let position = |input: &TensorSpec, test: &dyn Fn(&str) -> bool| {
        input.dims.as_ref()?.iter().position(|dim| matches!(dim, Dim::Named(name) if test(name)))
    };
    let of_input = |input: &TensorSpec| {
        let is_first_elsewhere =
            |name: &str| declared.iter().any(|other| position(other, &|it| it == name) == Some(0));
        let follows_length = position(input, &is_named_as_length) == Some(0);
        let by_letter = |name: &str| {
            ["n", "b"].contains(&&*name.to_lowercase()) && (follows_length || is_first_elsewhere(name))
        };
        position(input, &|name| name.to_lowercase().contains("batch") || name.eq_ignore_ascii_case("bs"))
            .or(position(input, &by_letter))
    };
    declared.iter().map(of_input).collect()
}

/// The inputs with every dimension that the flags give made fixed, and the sizes of the named ones.
pub fn apply(flags: &ShapeOptions, declared: &[TensorSpec]) -> Result<(Vec<TensorSpec>, Sizes)> {
    let by_dim = parse_dims(&flags.dim, declared).map_err(|error| error.context("--dim"))?;
    let mut inputs = with_sizes(declared, &by_dim);
    let mut implied = Sizes::new();
    for clause in flags.input_shape.iter().flat_map(|text| text.split(';')).filter(|it| !it.trim().is_empty())
    {
        let (index, shape) = parse_shape(clause, &inputs).map_err(|error| error.context("--input_shape"))?;
        for (name, size) in named_sizes(&inputs[index], &shape) {
            implied.entry(name.clone()).or_insert(size);
        }
        inputs[index].dims = Some(shape.into_iter().map(Dim::Fixed).collect());
    }
    Ok((with_sizes(&inputs, &implied), by_dim.into_iter().chain(implied).collect()))
}

/// The outputs with each named dimension fixed that is fixed in the inputs as they are `run`.
pub fn fix_outputs(declared: &[TensorSpec], run: &[TensorSpec], outputs: &[TensorSpec]) -> Vec<TensorSpec> {
    let pairs =
        declared.iter().zip(run).filter_map(|(a, b)| Some(a.dims.as_ref()?.iter().zip(b.dims.as_ref()?)));
    let sizes = pairs.flatten().filter_map(|pair| match pair {
        (Dim::Named(name), Dim::Fixed(size)) => Some((name.clone(), *size)),
        _ => None,
    });
    with_sizes(outputs, &sizes.collect())
}

fn with_sizes(inputs: &[TensorSpec], sizes: &Sizes) -> Vec<TensorSpec> {
    let mut inputs = inputs.to_vec();
    for dim in inputs.iter_mut().flat_map(|input| input.dims.iter_mut().flatten()) {
        if let Dim::Named(name) = dim
            && let Some(&size) = sizes.get(name)
        {
            *dim = Dim::Fixed(size);
        }
    }
    inputs
}

fn parse_size(text: &str) -> Result<usize> {
    text.trim()
        .parse()
        .map_err(|_| Error::input(format!("'{}' is not a size: expected a whole number", text.trim())))
}

pub fn dim_names(inputs: &[TensorSpec]) -> Vec<&String> {
    let mut names = Vec::new();
    for dim in inputs.iter().flat_map(|input| input.dims.iter().flatten()) {
        if let Dim::Named(name) = dim
            && !names.contains(&name)
        {
            names.push(name);
        }
    }
    names
}

fn parse_dims(flags: &[String], inputs: &[TensorSpec]) -> Result<Sizes> {
    let (known, mut sizes) = (dim_names(inputs), Sizes::new());
    for flag in flags {
        let (name, size) =
            flag.rsplit_once('=').ok_or_else(|| Error::input(format!("'{flag}' is not NAME=N")))?;
        let (name, size) = (name.trim().to_owned(), parse_size(size)?);
        if !known.iter().any(|dim| **dim == name || variables(dim).contains(&&*name)) {
            let known = quoted_list(known);
            return Err(Error::input(format!(
                "no input has a dimension '{name}'; the named ones are: {known}; --input_shape sets any other"
            )));
        }
        if let Some(earlier) = sizes.insert(name.clone(), size).filter(|&earlier| earlier != size) {
            return Err(Error::input(format!("'{name}' is given as both {earlier} and {size}")));
        }
    }
    Ok(sizes)
}

/// The last colon ends the name, so `x:0:1,2` shapes the input `x:0`.
fn parse_shape(clause: &str, inputs: &[TensorSpec]) -> Result<(usize, Vec<usize>)> {
    let (name, sizes) = clause
        .rsplit_once(':')
        .ok_or_else(|| Error::input(format!("'{}' is not NAME:1,2,3", clause.trim())))?;
    let index = input_named(inputs, name).or_else(|_| input_named(inputs, name.trim()))?;
    let sizes = sizes.trim().trim_start_matches('[').trim_end_matches(']');
    let shape = sizes.split_terminator(',').map(parse_size).collect::<Result<Vec<_>>>()?;
    Tensor::check_rank(shape.len())?;
    let input = &inputs[index];
    if input.dims.as_ref().is_some_and(|dims| !fits(dims, &shape)) {
        return Err(Error::input(format!("input '{}' is {}, not {shape:?}", input.name, input.shape_text())));
    }
    Ok((index, shape))
}

/// The shapes of inputs that no file shapes, each given with its batch axis. That axis and the first are 1 if
/// they are open. Any other open axis is an error.
pub fn default_shapes(inputs: &[(&TensorSpec, usize)], mut known: Sizes) -> Result<Vec<Vec<usize>>> {
    for &(input, batch_axis) in inputs {
        for axis in [0, batch_axis] {
            if let Some(Dim::Named(name)) = input.dims.as_ref().and_then(|dims| dims.get(axis))
                && variables(name).is_empty()
                && size_of(name, &known).is_none()
            {
                known.insert(name.clone(), 1);
            }
        }
    }
    let sizes = |&(input, batch_axis): &(&TensorSpec, usize)| {
        let size = |(axis, dim): (usize, &Dim)| {
            let size = if let Dim::Named(name) = dim { size_of(name, &known) } else { dim.fixed() };
            size.or((axis == 0 || axis == batch_axis).then_some(1))
        };
        Some(Vec::from_iter(input.dims.as_ref()?.iter().enumerate().map(size)))
    };
    let shapes = inputs.iter().map(|input| sizes(input)?.into_iter().collect()).collect::<Option<_>>();
    shapes.ok_or_else(|| still_open(&Vec::from_iter(inputs.iter().map(|it| (it.0, sizes(it)))), &known))
}

/// Names every open dimension, and ends with flags that would run.
fn still_open(inputs: &[(&TensorSpec, Option<Vec<Option<usize>>>)], known: &Sizes) -> Error {
    let specs = Vec::from_iter(inputs.iter().map(|it| it.0.clone()));
    let names = dim_names(&specs);
    let (mut open, mut by_name, mut clauses) = (Vec::new(), Vec::<(&str, usize)>::new(), Vec::new());
    for (input, sizes) in inputs.iter().filter(|it| it.1.as_ref().is_none_or(|sizes| sizes.contains(&None))) {
        open.push(format!("'{}' is {}", input.name, input.shape_text()));
        let (dims, sizes) =
            (input.dims.as_deref().unwrap_or_default(), sizes.as_deref().unwrap_or(&[Some(1), None]));
        let example = |axis: usize| sizes[axis].unwrap_or_else(|| usual_size(dims, axis));
        let axes = (0..dims.len()).filter(|&axis| sizes[axis].is_none());
        if dims.is_empty() || axes.clone().any(|axis| dims[axis] == Dim::Unknown) {
            let shape = Vec::from_iter((0..sizes.len()).map(|axis| example(axis).to_string()));
            clauses.push(format!("{}:{}", input.name, shape.join(",")));
            continue;
        }
        for axis in axes {
            let Dim::Named(name) = &dims[axis] else { continue };
            // A name with a hyphen only looks like a formula.
            let mut unknowns = variables(name);
            let is_formula =
                unknowns.iter().any(|it| known.contains_key(*it) || names.iter().any(|name| name == it));
            unknowns.retain(|it| is_formula && size_of(it, known).is_none());
            unknowns.extend(unknowns.is_empty().then_some(name.as_str()));
            for name in unknowns {
                by_name.extend(by_name.iter().all(|it| it.0 != name).then_some((name, example(axis))));
            }
        }
    }
    let flag = |flag: &str, value: String| format!("--{flag} {}", pasteable(&value));
    let mut flags = Vec::from_iter(by_name.iter().map(|(name, size)| flag("dim", format!("{name}={size}"))));
    flags.extend((!clauses.is_empty()).then(|| flag("input_shape", clauses.join(";"))));
    Error::input(format!(
        "the inputs have open dimensions: {}; pass your sizes, as in {}",
        open.join(", "),
        flags.join(" ")
    ))
}

/// For an example: an image's, or else a sequence's.
fn usual_size(dims: &[Dim], axis: usize) -> usize {
    let channels = [1, 3].into_iter().find(|&at| matches!(dims.get(at), Some(Dim::Fixed(1 | 3))));
    match (dims.len(), channels) {
        (4, None) if dims.iter().all(|dim| dim.fixed().is_none()) => [3, 224][usize::from(axis > 1)],
        (4, Some(_)) => 224,
        _ => 128,
    }
}
