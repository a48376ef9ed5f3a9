//! The input shapes that a search sweeps.

use accelrig_core::Context;
use accelrig_core::inputs::{MissingInput, Requests, ShapeOptions};
use accelrig_core::model::ModelFile;
use accelrig_feeds::{Error, Result};

use crate::jobs::prepared::{ModelUnderTest, PreparedModel};
use crate::options::CapacityOptions;

const MOST_SETTINGS: usize = 256;

/// One choice of `--dim`.
pub struct Shape {
    pub dims: Vec<String>,
    pub prepared: PreparedModel,
    pub requests: Requests,
}

/// Every combination of the sizes that `--dim` lists.
pub fn shapes(
    options: &CapacityOptions,
    model: &ModelFile,
    under_test: &ModelUnderTest,
    context: &Context,
) -> Result<Vec<Shape>> {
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
    let shape = |dims: Vec<String>| {
        let inputs = options.inputs.with_shapes(ShapeOptions::new(flags.input_shape.clone(), dims.clone()));
        let if_missing = if options.feed.is_empty() { MissingInput::Random } else { MissingInput::Refuse };
        let requests = Requests::new(model, &inputs, &options.feed, if_missing, context)?;
        let prepared = under_test.prepare(&requests, options.request.anchor.as_deref(), inputs.seed)?;
        match prepared.setting.batch {
            0 => Err(Error::input("a batch of 0 holds no items; give --dim a size of at least 1")),
            _ => Ok(Shape { dims, prepared, requests }),
        }
    };
    choices.into_iter().map(shape).collect()
}
