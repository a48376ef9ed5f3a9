//! What `--verify` changes in a benchmark or a capacity search.

use std::sync::Arc;

use accelrig_core::Context;
use accelrig_core::inputs::Requests;
use accelrig_core::model::ModelFile;
use accelrig_feeds::Result;
use accelrig_ffi::Device;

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

pub fn samples(
    requests: Requests,
    anchor: usize,
    pool: Option<&Pool>,
    needed: u64,
    context: &Context,
) -> Result<Samples> {
    match pool {
        Some(pool) => Samples::pooled(requests, anchor, &pool.requests),
        None => Samples::cycled(requests, anchor, needed, context),
    }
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
