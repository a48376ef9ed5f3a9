//! Tries a plugin on one small product. No provider tells what it computes in, and most ignore a bad option
//! with no more than a line in the log.

use std::sync::Arc;

use accelrig_feeds::{DType, Error, Result, TemporaryFolder, Tensor, TensorSpec};
use accelrig_graph::OnnxModel;
use serde::{Deserialize, Serialize};

use super::Target;
use crate::adapter::Workers;
use crate::onnxruntime::log;
use crate::onnxruntime::request::Sessions;
use crate::{DeviceInfo, Model, Precision, Source, run_once};

const ROWS: usize = 16;
const DEPTH: usize = 64;
const COLUMNS: usize = 32;

/// How providers speak of an option that they will not follow.
const REJECTIONS: [&str; 5] = ["invalid", "not valid", "unrecognized", "is ignored", "failed to parse"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ProbeResult {
    /// Whether the plugin made a session at all.
    pub starts: bool,
    /// `None` if the plugin did not compute the product.
    pub precision: Option<Precision>,
    /// Of its compiler; `None` if it wrote no compiled form.
    pub sdk_version: Option<String>,
    /// The user's options of which the plugin's library has no trace.
    pub unknown_options: Vec<String>,
}

/// The model, its input and its weight.
pub fn product() -> Result<(Model, Tensor, Tensor)> {
    let [x, w] = [[ROWS, DEPTH], [DEPTH, COLUMNS]].map(|shape| {
        Tensor::from_f64(DType::F32, &shape, (shape[0]..).map(|at| (at as f64 * at as f64).sin()))
    });
    let (x, w) = (x?, w?);
    let spec = |name, shape: &[usize]| TensorSpec::fixed(name, DType::F32, shape);
    let (inputs, output) = ([spec("x", x.shape()), spec("w", w.shape())], spec("y", &[ROWS, COLUMNS]));
    let graph = OnnxModel::of_one_operator("accelrig_probe", "MatMul", &inputs, &output)?
        .with_weights(&[("w", &w)])?;
    let model =
        Model::new(Source::OnnxBytes(Arc::new(graph.to_bytes()), None), inputs[..1].into(), vec![output]);
    Ok((model, x, w))
}

/// Fails only for a refused option. What else keeps the product from running may not keep the user's model from it.
pub fn probe(target: &Target) -> Result<ProbeResult> {
    let (model, x, w) = product()?;
    let folder = TemporaryFolder::new()?;
    let file = folder.path().join("probe.onnx");
    let export = target.compiles().then_some((file.as_path(), true));
    let (session, log) = log::capture(|| target.session(&model.source, export));
    let given = &target.options.provider_options;
    let rejects = |text: &str| REJECTIONS.iter().any(|words| text.to_lowercase().contains(words));
    if let Some(complaint) = log
        .iter()
        .find(|entry| !given.is_empty() && (session.is_ok() || !entry.is_error) && rejects(&entry.text))
    {
        let cause = format!("--provider_option: {} would not follow it: {}", target.name, complaint.text);
        return Err(Error::input(cause));
    }

    let measure = |session| {
        target.plugin.api.placement(&session).ok().filter(|placement| !placement.on_device.is_empty())?;
        let device = Workers {
            info: DeviceInfo::new("", "", 1),
            runtime: Sessions::new(vec![session], &model, false).ok()?,
        };
        precision_by_error(relative_error(&x, &w, &run_once(&device, vec![x.clone()]).ok()?[0]))
    };
    let library =
        if given.is_empty() { Vec::new() } else { std::fs::read(&target.plugin.path).unwrap_or_default() };
    let is_unknown = |key: &&String| memchr::memmem::find(&library, format!("{key}\0").as_bytes()).is_none();
    Ok(ProbeResult {
        starts: session.is_ok(),
        precision: session.ok().filter(|_| target.compiles()).and_then(measure),
        sdk_version: OnnxModel::open(&file)
            .ok()
            .and_then(|compiled| Some(compiled.ep_context().ok()??.sdk_version)),
        unknown_options: given.keys().filter(is_unknown).cloned().collect(),
    })
}

fn relative_error(x: &Tensor, w: &Tensor, found: &Tensor) -> f64 {
    let [x, w] = [x, w].map(|tensor| Vec::from_iter(tensor.values_f64()));
    let exact = |at: usize| {
        (0..DEPTH).map(|k| x[at / COLUMNS * DEPTH + k] * w[k * COLUMNS + at % COLUMNS]).sum::<f64>()
    };
    let error: f64 = found.values_f64().enumerate().map(|(at, value)| (value - exact(at)).powi(2)).sum();
    (error / (0..ROWS * COLUMNS).map(|at| exact(at).powi(2)).sum::<f64>()).sqrt()
}

/// Rounding the operands and the result gives about 3e-4 in float16 and 2.5e-3 in bfloat16; sums that are kept in
/// float16 give about 1e-3.
fn precision_by_error(error: f64) -> Option<Precision> {
    match error {
        ..1e-5 => Some(Precision::F32),
        1e-5..1.5e-3 => Some(Precision::F16),
        1.5e-3..2e-2 => Some(Precision::BF16),
        _ => None,
    }
}
