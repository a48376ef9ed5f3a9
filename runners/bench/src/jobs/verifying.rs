//! What `--verify` changes in a benchmark or a capacity search.

use std::sync::Arc;

use accelrig_core::Context;
use accelrig_core::inputs::Requests;
use accelrig_core::model::ModelFile;
use accelrig_feeds::Result;
use accelrig_ffi::Device;

use super::prepared::PreparedModel;
use crate::load::Workload;
use crate::measure::Samples;
use crate::options::VerifyOptions;
use crate::result::RunInfo;
use crate::verify::{Check, Pool, Reference, Verifier};

pub fn reference(
    model: &ModelFile,
    options: Option<&VerifyOptions>,
    context: &Context,
) -> Result<Option<Reference>> {
    options.map(|options| Reference::new(model, options.reference.as_deref(), context)).transpose()
}

/// The samples, which are those of a pool if there is a `reference`. `batches` are formed from single items. Each
/// device has `inflight` slots, and runs between `fewest` and `most` requests.
pub fn samples(
    (mut requests, batches): (Requests, Option<Workload>),
    prepared: &PreparedModel,
    reference: Option<Reference>,
    (inflight, [fewest, most]): (usize, [u64; 2]),
    context: &Context,
) -> Result<(Arc<Samples>, Option<Arc<Pool>>)> {
    let (samples, pool) = match (batches, reference) {
        (None, None) => (Samples::cycled(requests, prepared.anchor, most, context)?, None),
        (Some(workload), None) => (Samples::held(requests, prepared.anchor, workload), None),
        (None, Some(reference)) => {
            let pool = Pool::compute(reference, &mut requests, inflight, fewest, context)?;
            (Samples::pooled(requests, prepared.anchor, &pool.requests)?, Some(pool))
        }
        (Some(mut workload), Some(reference)) => {
            workload.is_shuffled = true;
            let mut batch = |number| Ok(std::mem::take(&mut workload.batch(number)?.inputs));
            let pool = Pool::of(reference, (None, &mut batch, &prepared.guesses), inflight, fewest, context)?;
            workload.batches.iter_mut().for_each(|it| it.pooled = Some(pool.samples as u64));
            (Samples::held(requests, prepared.anchor, workload), Some(pool))
        }
    };
    Ok((Arc::new(samples), pool.map(Arc::new)))
}

/// Adds what it cannot catch to the warnings of `setting`.
pub fn verifier(
    pool: &Arc<Pool>,
    device: &dyn Device,
    setting: &mut RunInfo,
    options: &VerifyOptions,
    inflight: usize,
) -> Arc<Verifier> {
    let mut verifier = Verifier::new(pool.clone(), device.info().precision, setting.quantised, &options.rule);
    verifier.evidence.set_device(device.info());
    setting.warnings.extend(verifier.warnings(inflight));
    Arc::new(verifier)
}

/// A mismatch that cannot be saved is still a mismatch, so that is only a warning.
pub fn verdict(verifier: &Verifier, options: &VerifyOptions, warnings: &mut Vec<String>) -> Check {
    let saved = verifier.save_failure(&options.mismatch_dir).unwrap_or_else(|error| {
        warnings.push(format!("the mismatch was not saved: {error}"));
        None
    });
    Check { saved: Vec::from_iter(saved.map(|folder| folder.display().to_string())), ..verifier.result() }
}
