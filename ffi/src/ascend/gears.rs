//! Gears: the listed shapes that a model was compiled for.

use accelrig_feeds::{Error, Result, Tensor};

use super::bindings as c;
use super::context::Handle;
use super::library::{Library, acl};
use super::loaded::{LoadedModel, NO_DIMS, Port, sizes};

/// The gear queries take an input index, but ignore it.
const ANY_INPUT: usize = usize::MAX;
/// atc allows 100.
const MAX_GEARS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Batch,
    ImageSize,
    Dims,
}

pub struct Gears {
    /// The hidden input through which a gear is chosen.
    pub selector: Port,
    kind: Kind,
    /// A batch, a height and width, or every dimension of every input.
    choices: Vec<Vec<usize>>,
}

impl Gears {
    pub fn read(library: &Library, model: LoadedModel, selector: Port) -> Result<Self> {
        let (description, mut count) = (model.description.ptr(), 0);
        let mut batches = c::aclmdlBatch { batchCount: 0, batch: [0; 128] };
        let mut images = c::aclmdlHW { hwCount: 0, hw: [[0; 2]; 128] };
        // SAFETY: the description is live, and each call gets room for as many gears as it may write.
        let (kind, choices) = unsafe {
            acl!(library, aclmdlGetDynamicBatch(description, &mut batches))?;
            acl!(library, aclmdlGetDynamicHW(description, ANY_INPUT, &mut images))?;
            if batches.batchCount > 0 {
                let batches = batches.batch.iter().take(batches.batchCount);
                (Kind::Batch, batches.map(|&batch| vec![batch as usize]).collect())
            } else if images.hwCount > 0 {
                let images = images.hw.iter().take(images.hwCount);
                (Kind::ImageSize, images.map(|sides| sides.map(|side| side as usize).into()).collect())
            } else {
                acl!(library, aclmdlGetInputDynamicGearCount(description, ANY_INPUT, &mut count))?;
                if !(1..=MAX_GEARS).contains(&count) {
                    return Err(Error::input(format!("the model takes a gear, but lists {count} of them")));
                }
                let mut gears = vec![NO_DIMS; count];
                acl!(library, aclmdlGetInputDynamicDims(description, ANY_INPUT, gears.as_mut_ptr(), count))?;
                let choice = |gear| sizes(gear).iter().map(|&size| size as usize).collect();
                (Kind::Dims, gears.iter().map(choice).collect())
            }
        };
        Ok(Self { selector, kind, choices })
    }

    /// The gear for these inputs, which are in the offline model's order.
    pub fn find<'a>(&self, inputs: impl Iterator<Item = (&'a Port, &'a Tensor)> + Clone) -> Result<&[usize]> {
        let fits = |gear: &&Vec<usize>| match self.kind {
            Kind::Dims => inputs.clone().flat_map(|(_, tensor)| tensor.shape()).eq(gear.iter()),
            _ => inputs.clone().all(|(port, tensor)| {
                let axes = port.spec.dims.iter().flatten().zip(tensor.shape());
                let mut open = axes.filter(|(dim, _)| dim.fixed().is_none()).map(|(_, size)| size).peekable();
                open.peek().is_none() || open.eq(gear.iter())
            }),
        };
        self.choices.iter().find(fits).map(Vec::as_slice).ok_or_else(|| {
            let shapes: Vec<_> = inputs.clone().map(|(_, tensor)| tensor.shape()).collect();
            let kind = match self.kind {
                Kind::Batch => "batch sizes",
                Kind::ImageSize => "image sizes",
                Kind::Dims => "dimensions",
            };
            Error::input(format!(
                "inputs of shapes {shapes:?} fit none of the model's {kind}, {:?}",
                self.choices
            ))
            .advice("pass one of those with --input_shape")
        })
    }

    /// Needed before each run. The model's description then gives this gear's output shapes.
    pub fn select(
        &self,
        library: &Library,
        model: LoadedModel,
        inputs: Handle,
        gear: &[usize],
    ) -> Result<()> {
        let (id, inputs, index) = (model.id, inputs.ptr(), self.selector.index);
        // SAFETY: the dataset is live and idle, and has a buffer at the selector's index.
        unsafe {
            match self.kind {
                Kind::Batch => acl!(library, aclmdlSetDynamicBatchSize(id, inputs, index, gear[0] as u64)),
                Kind::ImageSize => {
                    acl!(library, aclmdlSetDynamicHWSize(id, inputs, index, gear[0] as u64, gear[1] as u64))
                }
                Kind::Dims => {
                    let mut dims = c::aclmdlIODims { dimCount: gear.len(), ..NO_DIMS };
                    dims.dims.iter_mut().zip(gear).for_each(|(dim, &size)| *dim = size as i64);
                    acl!(library, aclmdlSetInputDynamicDims(id, inputs, index, &dims))
                }
            }
        }
    }
}
