//! The input shapes that a search sweeps.

use accelrig_feeds::{Error, Result};

use crate::cli::{CapacityArgs, InputArgs, ShapeArgs};
use crate::commands::session::{Shaped, Subject};
use crate::inputs::{Requests, Unfed};
use crate::model::ModelFile;

const MOST_SETTINGS: usize = 256;

/// One choice of `--dim`.
pub struct Shape {
    pub dims: Vec<String>,
    pub shaped: Shaped,
    pub requests: Requests,
}

/// Every combination of the sizes that `--dim` lists.
pub fn shapes(args: &CapacityArgs, model: &ModelFile, subject: &Subject) -> Result<Vec<Shape>> {
    let flags = &args.inputs.shapes;
    let count = flags.dim.iter().map(|flag| flag.split(',').count()).fold(1, usize::saturating_mul);
    if count.saturating_mul(args.streams.len() * args.device.each().len()) > MOST_SETTINGS {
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
        let shapes = ShapeArgs { dim: dims.clone(), ..flags.clone() };
        let inputs = InputArgs { shapes, input_data: args.inputs.input_data.clone(), seed: args.inputs.seed };
        let unfed = if args.feed.is_empty() { Unfed::Random } else { Unfed::Refuse };
        let requests = Requests::new(model, &inputs, &args.feed, unfed)?;
        let shaped = subject.shaped(&requests, args.anchor.as_deref(), inputs.seed)?;
        match shaped.setting.batch {
            0 => Err(Error::input("a batch of 0 holds no items; give --dim a size of at least 1")),
            _ => Ok(Shape { dims, shaped, requests }),
        }
    };
    choices.into_iter().map(shape).collect()
}
