//! Applies the rule to one pair of tensors.

use accelrig_core::metrics::{self, Metrics, Options};
use accelrig_feeds::{DType, Result, Tensor};

use super::{Row, Settings, Status};

impl Row {
    /// Applies the rule. `measure` is only called for equal shapes.
    pub fn judged(
        mut self,
        sides: [(DType, &[usize]); 2],
        settings: &Settings,
        measure: impl FnOnce(&Options) -> Result<Metrics>,
    ) -> Result<Self> {
        self.dtypes = sides.map(|(dtype, _)| Some(dtype.to_string()));
        self.shapes = sides.map(|(_, shape)| Some(shape.to_vec()));
        let [(_, wanted), (_, found)] = sides;
        (self.reason, self.metrics) = if wanted == found {
            // A huge array that no model is known to output is no set of class scores, and ranking it is slow.
            let top_k =
                self.is_output && (self.node.is_some() || wanted.iter().product::<usize>() <= 1 << 22);
            let metrics = measure(&Options { top_k, ..settings.options })?;
            (settings.rule.failure(&metrics), Some(Box::new(metrics)))
        } else {
            (Some(format!("the shape is {found:?}, not {wanted:?}")), None)
        };
        self.status = if self.reason.is_some() { Status::Fail } else { Status::Pass };
        Ok(self)
    }

    pub fn judged_in_memory(self, reference: &Tensor, target: &Tensor, settings: &Settings) -> Result<Self> {
        let sides = [reference, target].map(|tensor| (tensor.dtype(), tensor.shape()));
        self.judged(sides, settings, |options| Ok(metrics::measure(reference, target, options)))
    }
}
