//! Models and samples for the device tests.

use std::sync::Arc;
use std::time::Duration;

use accelrig_feeds::{DType, Dim, Tensor, TensorSpec};
use accelrig_ffi::{Device, LoadOptions, Model, Source, conformance};
use accelrig_testkit::python;

/// A graph in ONNX's text syntax, serialised by onnx itself.
pub fn onnx(graph: &str) -> Source {
    Source::OnnxBytes(Arc::new(python::onnx_bytes(graph)), None)
}

/// `y = x + x` on float32 [rows, 4], where `None` leaves the rows open.
pub fn doubling(rows: Option<usize>) -> Model {
    let size = rows.map_or("rows".into(), |rows| rows.to_string());
    let source = onnx(&format!("twice (float[{size},4] x) => (float[{size},4] y) {{ y = Add(x, x) }}"));
    let dims = Some(vec![rows.map_or(Dim::Unknown, Dim::Fixed), Dim::Fixed(4)]);
    let spec = |name: &str| vec![TensorSpec { name: name.into(), dtype: DType::F32, dims: dims.clone() }];
    Model::new(source, spec("x"), spec("y"))
}

/// A float32 [rows, 4] tensor that counts up from `first` in steps of `step`.
pub fn ramp(rows: usize, first: f32, step: f32) -> Tensor {
    accelrig_testkit::ramp(&[rows, 4], first, step)
}

/// One distinct sample for each number of rows.
pub fn samples(rows: [usize; 5]) -> Vec<Vec<Tensor>> {
    rows.iter().enumerate().map(|(index, &rows)| vec![ramp(rows, 10.0 * index as f32, 1.0)]).collect()
}

pub fn load(device: &str, model: &Model, streams: usize) -> Arc<dyn Device> {
    let mut options = LoadOptions::default();
    (options.streams, options.inflight) = (streams, conformance::SLOTS);
    accelrig_ffi::load(&device.parse().unwrap(), model, &options).unwrap().into()
}

pub fn failures(device: &Arc<dyn Device>, samples: &[Vec<Tensor>], timeout: Duration) -> Vec<String> {
    let checks = conformance::check(device, samples, timeout);
    checks.into_iter().filter_map(|check| Some(format!("{}: {}", check.name, check.failure?))).collect()
}
