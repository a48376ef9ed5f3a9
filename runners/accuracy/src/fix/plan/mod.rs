//! The three ways to mend a model. Each divides it into regions, and builds the model in which some are kept.

mod advice;
mod anchors;
mod convert;
mod repair;
mod restore;
mod widen;

use std::collections::BTreeSet;

use accelrig_core::Context;
use accelrig_core::names::quoted_list;
use accelrig_core::noise::has_16_bits;
use accelrig_feeds::{DType, Error, Result};
use accelrig_ffi::{DeviceSpec, Precision};
use accelrig_graph::OnnxModel;

use super::effects::Effects;
use super::regions::Region;
use super::result::{Method, Remedy};
use super::samples::Samples;
use super::survey::Survey;
pub use advice::advice;
use convert::{Convert, with_small_masks};
use repair::Repair;
pub use restore::Restore;
pub use widen::widened;

/// What is asked for.
pub enum Approach {
    Convert { dtype: DType, is_emulated: bool },
    Restore(OnnxModel),
    Repair,
}

pub enum Way {
    Convert(Convert),
    Restore(Restore),
    Repair(Repair),
}

pub struct Plan {
    /// The reference, perhaps with other masks.
    pub model: OnnxModel,
    pub survey: Survey,
    pub way: Way,
}

impl Approach {
    /// `precision` is the one that the user asks for, and `own` the one that the device computes in whatever the
    /// model's types. One that has only 16 bits gains nothing from float32 nodes.
    pub fn of(
        reference: &OnnxModel,
        target: Option<&OnnxModel>,
        precision: Option<Precision>,
        device: &DeviceSpec,
        own: Option<Precision>,
    ) -> Self {
        let target = target.filter(|it| it.sha256() != reference.sha256());
        let of_target =
            target.and_then(|it| it.float_type()).filter(|&it| Some(it) != reference.float_type());
        let wanted = precision.or(of_target.and_then(Precision::of)).filter(|&it| has_16_bits(it));
        match (target, wanted) {
            (Some(target), _) if target.is_quantised() || of_target.is_none() => {
                Self::Restore(target.clone())
            }
            (_, Some(wanted)) if !own.is_some_and(has_16_bits) => {
                let dtype = if wanted == Precision::F16 { DType::F16 } else { DType::BF16 };
                Self::Convert { dtype, is_emulated: *device == DeviceSpec::Cpu || own.is_some() }
            }
            _ => Self::Repair,
        }
    }
}

impl Plan {
    /// `surveyed` are the samples that show each tensor's range.
    pub fn new(approach: &Approach, samples: &Samples, surveyed: &[u64]) -> Result<Self> {
        let (model, surveyed) = match approach {
            Approach::Convert { .. } => (with_small_masks(samples, surveyed)?, surveyed),
            Approach::Restore(_) => (samples.reference.clone(), surveyed),
            Approach::Repair => (samples.reference.clone(), &surveyed[..1]),
        };
        let survey = Survey::new(&model, samples, surveyed)?;
        let way = match approach {
            &Approach::Convert { dtype, is_emulated } => {
                Way::Convert(Convert::new(&model, &survey, dtype, is_emulated))
            }
            Approach::Restore(target) => Way::Restore(Restore::new(&model, target.clone(), &survey)),
            Approach::Repair => Way::Repair(Repair::new(&model, &survey)),
        };
        Ok(Self { model, survey, way })
    }

    /// Refuses a plan that would change nothing, and warns of what it cannot reach.
    pub fn check(&self, context: &Context) -> Result<()> {
        let nodes = self.model.nodes();
        match &self.way {
            Way::Convert(Convert { dtype, regions, .. }) => {
                let passed = self.unconverted().into_iter().map(|it| &nodes[it]);
                let passed = passed.filter(|it| {
                    it.has_bodies() || self.survey.is_active(it) && self.survey.multiply_adds(it) > 0.0
                });
                let ops = BTreeSet::from_iter(passed.map(|it| it.op().to_owned()));
                let limit = format!(
                    "the operators {} stay float32: subgraphs are not converted, nor what opset {} lacks in {dtype}",
                    quoted_list(&ops),
                    self.model.opset()
                );
                match (regions.is_empty(), ops.is_empty()) {
                    (true, true) => {
                        return Err(Error::input(format!(
                            "the reference has no float32 node that opset {} has in {dtype}",
                            self.model.opset()
                        )));
                    }
                    (true, false) => {
                        return Err(Error::input(format!("nothing can be converted, since {limit}")));
                    }
                    (false, false) => context.warn(limit),
                    (false, true) => {}
                }
            }
            Way::Restore(Restore { regions, .. })
                if regions.iter().any(|it| 2 * it.nodes.len() > nodes.len().max(16)) =>
            {
                context.warn("the target has few of the reference's tensor names, so it can only be mended in large parts");
            }
            _ => {}
        }
        Ok(())
    }

    pub fn method(&self) -> Method {
        match self.way {
            Way::Convert(_) => Method::Convert,
            Way::Restore(_) => Method::Restore,
            Way::Repair(_) => Method::Repair,
        }
    }

    pub fn regions(&self) -> &[Region] {
        match &self.way {
            Way::Convert(Convert { regions, .. })
            | Way::Restore(Restore { regions, .. })
            | Way::Repair(Repair { regions, .. }) => regions,
        }
    }

    pub fn is_emulated(&self) -> bool {
        matches!(self.way, Way::Convert(Convert { is_emulated: true, .. }))
    }

    pub fn remedy(&self, region: usize) -> Remedy {
        if let Way::Repair(repair) = &self.way { repair.remedies[region] } else { Remedy::Float32 }
    }

    /// Why a node is kept whatever the limit.
    pub fn required(&self, node: usize) -> Option<&String> {
        if let Way::Convert(convert) = &self.way { convert.required.get(&node) } else { None }
    }

    /// Those of the regions that are `kept`, and those that must be.
    pub fn kept_nodes(&self, kept: &[usize]) -> BTreeSet<usize> {
        let required = (0..self.model.nodes().len()).filter(|&it| self.required(it).is_some());
        kept.iter().flat_map(|&it| self.regions()[it].nodes.iter().copied()).chain(required).collect()
    }

    /// The float nodes that a conversion passes over.
    pub fn unconverted(&self) -> BTreeSet<usize> {
        let Way::Convert(convert) = &self.way else { return BTreeSet::new() };
        let converted = convert.nodes(&[], true);
        let is_float = |name: &String| self.survey.is_float32(name) && !self.model.is_weight(name);
        let nodes = self.model.nodes().iter().enumerate().filter(|it| it.1.outputs().iter().any(is_float));
        nodes.map(|it| it.0).filter(|it| !converted.contains(it)).collect()
    }

    /// The part of all products' multiply-adds that is in `nodes`.
    pub fn work(&self, nodes: impl IntoIterator<Item = usize>) -> f64 {
        let work = |node: usize| self.survey.multiply_adds(&self.model.nodes()[node]);
        nodes.into_iter().map(work).fold(0.0, |a, b| a + b)
            / (0..self.model.nodes().len()).map(work).sum::<f64>().max(1.0)
    }

    /// With `kept` as `None`, not even the nodes that overflow are kept.
    pub fn build(&self, kept: Option<&[usize]>, is_emulated: bool) -> Result<OnnxModel> {
        let (is_blind, kept) = (kept.is_none(), kept.unwrap_or_default());
        match &self.way {
            Way::Convert(convert) => {
                let floats = |name: &str| self.survey.is_float32(name);
                convert.apply(&self.model, &floats, &convert.nodes(kept, is_blind), is_emulated)
            }
            Way::Restore(restore) if kept.is_empty() => Ok(restore.target.clone()),
            Way::Restore(restore) => restore.build(&self.model, kept),
            Way::Repair(_) if kept.is_empty() => Ok(self.model.clone()),
            Way::Repair(repair) => repair.build(&self.model, &self.survey, kept),
        }
    }

    /// Each region's, in the model that keeps none.
    pub fn effects(&self, effects: &Effects) -> Result<Vec<f64>> {
        let regions = Vec::from_iter(self.regions());
        match &self.way {
            Way::Convert(convert) => convert.effects(effects, &regions, false),
            Way::Restore(restore) => effects.of(&restore.target, &regions, &|probe, _| Ok(probe.clone())),
            Way::Repair(repair) => repair.effects(&self.model, effects),
        }
    }
}
