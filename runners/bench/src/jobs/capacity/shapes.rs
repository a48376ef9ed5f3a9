//! The input shapes that a search sweeps.

use accelrig_core::Context;
use accelrig_core::inputs::{MissingInput, Requests, ShapeOptions, is_named_as_length};
use accelrig_core::model::ModelFile;
use accelrig_feeds::{Dim, Error, Result};

use crate::jobs::batching;
use crate::jobs::prepared::{ModelUnderTest, PreparedModel};
use crate::options::CapacityOptions;

const MOST_SETTINGS: usize = 256;

/// A model to load, and the choices of `--dim` that it serves.
pub struct Shape {
    /// Each with its batch. There are several where the model takes batches of any size.
    pub choices: Vec<(Vec<String>, u64)>,
    /// For the largest batch.
    pub prepared: PreparedModel,
    pub requests: Requests,
}

/// The shapes that are the same work, in batches of different sizes.
pub struct WorkloadShapes {
    /// Those that are swept, and are not the batch.
    pub dims: Vec<String>,
    pub shapes: Vec<Shape>,
}

/// Every combination of the sizes that `--dim` lists.
pub fn workloads(
    options: &CapacityOptions,
    model: &ModelFile,
    under_test: &ModelUnderTest,
    context: &Context,
) -> Result<Vec<WorkloadShapes>> {
    let flags = &options.inputs.shapes;
    let count = flags.dim.iter().map(|flag| flag.split(',').count()).fold(1, usize::saturating_mul);
    if count.saturating_mul(options.streams.len() * options.devices.len()) > MOST_SETTINGS {
        return Err(Error::input(format!(
            "--dim, --streams and --threads make more than {MOST_SETTINGS} settings"
        )));
    }
    let mut choices = vec![Vec::new()];
    for flag in &flags.dim {
        let (name, sizes) = flag.split_at(flag.rfind('=').map_or(0, |at| at + 1));
        let extend = |dims: &Vec<String>| {
            sizes
                .split(',')
                .map(|size| [&dims[..], &[format!("{name}{}", size.trim())]].concat())
                .collect::<Vec<_>>()
        };
        choices = choices.iter().flat_map(extend).collect();
    }
    let mut workloads = Vec::<WorkloadShapes>::new();
    for dims in choices {
        let inputs = options.inputs.with_shapes(ShapeOptions::new(flags.input_shape.clone(), dims.clone()));
        let if_missing = if options.feed.is_empty() { MissingInput::Random } else { MissingInput::Refuse };
        let requests = Requests::new(model, &inputs, &options.feed, if_missing, context)?;
        requests.warn_of_steering(model, context);
        let prepared = under_test.prepare(&requests, options.request.anchor.as_deref(), inputs.seed)?;
        let (batch, anchor) = (prepared.setting.batch, prepared.anchor);
        if batch == 0 {
            return Err(Error::input("a batch of 0 holds no items; give --dim a size of at least 1"));
        }
        let batch_dim = prepared.batch_dims.get(anchor).and_then(Option::as_ref);
        let is_batch = |dim: &str| matches!((batch_dim, dim.rsplit_once('=')), (Some(Dim::Named(name)), Some((it, _))) if name == it.trim() && !is_named_as_length(name));
        let own = dims.iter().zip(&flags.dim).filter(|(dim, flag)| flag.contains(',') && !is_batch(dim));
        let own = Vec::from_iter(own.map(|it| it.0.clone()));
        let at = workloads.iter().position(|it| it.dims == own).unwrap_or(workloads.len());
        workloads.extend((at == workloads.len()).then_some(WorkloadShapes { dims: own, shapes: Vec::new() }));
        let is_open = options.batching.max_batch_delay.is_some()
            && !batching::runs_full(
                &options.batching,
                &prepared,
                &options.devices,
                options.verify.is_some(),
            )?;
        match workloads[at].shapes.first_mut().filter(|_| is_open) {
            Some(shape) => {
                shape.choices.push((dims, batch));
                if batch > shape.prepared.setting.batch {
                    (shape.prepared, shape.requests) = (prepared, requests);
                }
            }
            None => workloads[at].shapes.push(Shape { choices: vec![(dims, batch)], prepared, requests }),
        }
    }
    Ok(workloads)
}
