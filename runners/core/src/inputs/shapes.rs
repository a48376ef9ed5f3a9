//! `--input_shape` and `--dim`, applied to what the model declares.

use std::collections::BTreeMap;

use accelrig_feeds::{Dim, Error, Result, Tensor, TensorSpec};

use crate::inputs::ShapeOptions;
use crate::names::quoted_list;

/// Sizes of named dimensions.
pub type Sizes = BTreeMap<String, usize>;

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

/// The inputs with every dimension that the flags give made fixed.
pub fn apply(flags: &ShapeOptions, declared: &[TensorSpec]) -> Result<Vec<TensorSpec>> {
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
    Ok(with_sizes(&inputs, &implied))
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

fn dim_names(inputs: &[TensorSpec]) -> Vec<&String> {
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
        if !known.contains(&&name) {
            let known = quoted_list(known);
            return Err(Error::input(format!(
                "no input has a dimension '{name}'; the named ones are: {known}"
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

/// The shape of an input that no file shapes: an open first axis is 1, and any other open axis an error.
pub fn default_shape(input: &TensorSpec, known: &Sizes) -> Result<Vec<usize>> {
    let by_shape_flag = |sizes: &str| format!("--input_shape \"{}:{sizes}\"", input.name);
    let Some(dims) = &input.dims else {
        let flag = by_shape_flag("N,N");
        return Err(Error::input(format!("the model gives input '{}' no shape; pass {flag}", input.name)));
    };
    let size = |(axis, dim): (usize, &Dim)| match dim {
        Dim::Named(name) if known.contains_key(name) => Some(known[name]),
        dim => dim.fixed().or((axis == 0).then_some(1)),
    };
    let sizes: Vec<_> = dims.iter().enumerate().map(size).collect();
    sizes.iter().copied().collect::<Option<_>>().ok_or_else(|| {
        let open: Vec<_> =
            dims.iter().zip(&sizes).filter(|(_, size)| size.is_none()).map(|(dim, _)| dim).collect();
        let template: Vec<_> =
            sizes.iter().map(|size| size.map_or("N".into(), |it| it.to_string())).collect();
        let mut flags = by_shape_flag(&template.join(","));
        if !open.contains(&&Dim::Unknown) {
            let by_dim: Vec<_> = open.iter().map(|dim| format!("--dim {dim}=N")).collect();
            flags = format!("{} or {flags}", by_dim.join(" "));
        }
        Error::input(format!(
            "input '{}' is {}, with open dimensions; pass {flags}",
            input.name,
            input.shape_text()
        ))
    })
}
