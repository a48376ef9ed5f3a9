//! The ranking alone, for a comparison that fails with no culprit.

use accelrig_core::Context;
use accelrig_core::inputs::Requests;
use accelrig_feeds::Result;
use accelrig_graph::OnnxModel;

use super::effects::Effects;
use super::plan::{Approach, Plan};
use super::samples::Samples;
use super::session::Runtime;
use crate::compare::Effect;

const MOST_LISTED: usize = 10;
/// The ranking runs the reference once for each region. This is some ten seconds of that on two cores.
const MOST_MULTIPLY_ADDS: f64 = 5e11;

/// On the first sample. Empty if that would take long.
pub fn largest_effects(
    reference: &OnnxModel,
    approach: &Approach,
    requests: Requests,
    device: &Runtime,
    context: &Context,
) -> Result<Vec<Effect>> {
    let plain = Runtime::plain(reference);
    let samples = Samples::new(reference, requests, context)?;
    let plan = Plan::new(approach, &samples, &[0])?;
    let work = Vec::from_iter(reference.nodes().iter().map(|node| plan.survey.multiply_adds(node)));
    if work.iter().sum::<f64>() * work.iter().filter(|&&it| it > 0.0).count() as f64 > MOST_MULTIPLY_ADDS {
        context.note("`accelrig fix` ranks the operators by their effect on the outputs");
        return Ok(Vec::new());
    }
    let (exact, survey, check) = (&plan.model, &plan.survey, &|| context.check_cancelled());
    let runtime = if plan.is_emulated() { &plain } else { device };
    let effects = Effects { samples: &samples, exact, survey, runtime, chosen: &[0], check };
    let measured = plan.effects(&effects)?;
    let mut ranked = Vec::from_iter(plan.regions().iter().zip(measured).filter(|it| it.1 > 0.0));
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let listed = ranked.into_iter().take(MOST_LISTED).map(|(region, effect)| {
        let nodes = region.nodes.iter().map(|&it| &plan.model.nodes()[it]);
        let (nodes, ops) = nodes.map(|it| (it.name().to_owned(), it.op().to_owned())).unzip();
        Effect { nodes, ops, effect }
    });
    Ok(listed.collect())
}
