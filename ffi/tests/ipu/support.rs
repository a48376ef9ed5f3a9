//! Models, samples, and running a test in a process that has the double's variables.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use accelrig_feeds::{DType, Result, Tensor, TensorSpec};
use accelrig_ffi::{Device, LoadOptions, Model, Source, conformance, ipu, run_once};
use accelrig_testkit::ipu::{Edition, Sdk};
use accelrig_testkit::{PATIENCE, example, python};

pub const BOTH_PATHS: [bool; 2] = [true, false];
const CASE: &str = "IPU_TEST_CASE";

pub type Variables<'a> = &'a [(&'a str, &'a str)];

pub fn is_child() -> bool {
    std::env::var_os(CASE).is_some()
}

/// Runs the calling test again in a child process for each set of variables. There `body` runs, with the
/// number of the set; here the children must pass, and break no rule of the double.
pub fn in_children(edition: Edition, cases: &[Variables], body: impl Fn(&Sdk, usize)) {
    let sdk = Sdk::install_edition(edition);
    if let Ok(case) = std::env::var(CASE) {
        return body(&sdk, case.parse().unwrap());
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let child = |case: usize| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", &test, "--nocapture"]).envs(sdk.env()).env(CASE, case.to_string());
        child.env("ACCELRIG_CACHE", sdk.root.join("cache")).env_remove("CXX");
        let output = child.envs(cases[case].iter().copied()).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.contains("1 passed"), "{:?}: {text}", cases[case]);
    };
    std::thread::scope(|scope| (0..cases.len()).for_each(|case| drop(scope.spawn(move || child(case)))));
    assert_eq!(sdk.violations(), [""; 0]);
}

/// Like [`in_children`], with the full double and its shim set up.
pub fn with_shim(cases: &[Variables], body: impl Fn(&Sdk, usize)) {
    in_children(Edition::Full, cases, |sdk, case| {
        ipu::set_up().unwrap();
        body(sdk, case);
    });
}

/// A file made by onnx itself, from a graph in its text syntax.
pub fn onnx(sdk: &Sdk, graph: &str) -> PathBuf {
    let path = sdk.scratch.join("a model.onnx");
    std::fs::write(&path, python::onnx_bytes(graph)).unwrap();
    path
}

/// Two inputs and two outputs, so that a mix-up of anchors shows.
const SUM_AND_DIFFERENCE: &str = "pair (float[n,2] a, float[n,2] b) => (float[n,2] sum, float[n,2] gap) { sum = Add(a, b) gap = Sub(a, b) }";

/// The executable of [`SUM_AND_DIFFERENCE`], with one row a replica. Kept with the double, to save time.
pub fn executable(sdk: &Sdk, iterations: usize, replicas: usize) -> PathBuf {
    let path = sdk.root.join(format!("pair-{iterations}-{replicas}.popef"));
    let lock = std::fs::File::create(path.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !path.exists() {
        let variables = [("DOUBLE_IPU_REPLICAS", &*replicas.to_string())];
        std::fs::rename(export(sdk, iterations, &variables), &path).unwrap();
    }
    path
}

/// Compiles [`SUM_AND_DIFFERENCE`] into the scratch folder.
pub fn export(sdk: &Sdk, iterations: usize, variables: Variables) -> PathBuf {
    let flags = ["--input_shape", "a=1,2", "b=1,2", "--batches_per_step", &iterations.to_string()];
    sdk.compile(&onnx(sdk, SUM_AND_DIFFERENCE), "pair.popef", &flags, variables)
}

pub fn pair(sdk: &Sdk, iterations: usize, replicas: usize) -> Model {
    ipu::describe(&[executable(sdk, iterations, replicas)]).unwrap()
}

pub fn ramp(rows: usize, first: f32, step: f32) -> Tensor {
    accelrig_testkit::ramp(&[rows, 2], first, step)
}

pub fn sample(rows: usize, first: f32) -> Vec<Tensor> {
    vec![ramp(rows, first, 3.0), ramp(rows, 1.0, 1.0)]
}

pub fn answer(rows: usize, first: f32) -> Vec<Tensor> {
    vec![ramp(rows, first + 1.0, 4.0), ramp(rows, first - 1.0, 2.0)]
}

pub fn options(use_queues: bool) -> LoadOptions {
    let mut options = LoadOptions::default();
    (options.use_queues, options.inflight, options.timeout) = (use_queues, conformance::SLOTS, PATIENCE);
    options
}

pub fn load(device: &str, model: &Model, options: &LoadOptions) -> Result<Arc<dyn Device>> {
    accelrig_ffi::load(&device.parse().unwrap(), model, options).map(Arc::from)
}

/// The conformance suite and true outputs, on a model from [`pair`].
pub fn examine(model: &Model, rows: usize, use_queues: bool) {
    let device = load("ipu", model, &options(use_queues)).unwrap();
    let samples: Vec<_> = (1..6).map(|index| sample(rows, 10.0 * index as f32)).collect();
    let checks = conformance::check(&device, &samples, PATIENCE);
    assert!(
        checks.len() > 1 && checks.iter().all(|check| check.failure.is_none()),
        "{use_queues}: {checks:?}"
    );
    assert_eq!(run_once(&*device, sample(rows, 7.0)).unwrap(), answer(rows, 7.0));
    // The suite's threads may hold the device a moment longer, and it must be closed before the exit.
    while Arc::strong_count(&device) > 1 {
        std::thread::yield_now();
    }
}

pub fn digits(batch: usize) -> Model {
    let input = TensorSpec::fixed("image", DType::F32, &[batch, 1, 28, 28]);
    Model::new(
        Source::OnnxFile(example("digits.onnx")),
        vec![input],
        vec![TensorSpec::fixed("probabilities", DType::F32, &[batch, 10])],
    )
}
