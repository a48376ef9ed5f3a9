//! Runs parts of a test in child processes, because AscendCL is found and initialised once a process.
//!
//! A child runs the same test again, skips everything but its own part, and exits.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::{Device, DeviceSpec, LoadOptions, Model, Source, ascend, conformance};
use accelrig_graph::OnnxModel;
use accelrig_testkit::ascend::Toolkit;
use accelrig_testkit::{PATIENCE, example, python};
use tempfile::TempDir;

const PART: &str = "ASCEND_TEST_PART";
const FOLDER: &str = "ASCEND_TEST_FOLDER";
/// Not 0, which a child that found no test to run would give.
const PART_PASSED: i32 = 42;

/// `y = x + x`, with any number of rows.
pub const TWICE: &str = "twice (float[rows,4] x) => (float[rows,4] y) { y = Add(x, x) }";

thread_local! {
    static PARTS_SEEN: Cell<usize> = const { Cell::new(0) };
}

pub struct Lab {
    pub folder: PathBuf,
    /// `None` in a child.
    parent: Option<(Toolkit, TempDir)>,
}

impl Lab {
    pub fn new(split: bool) -> Self {
        if let Some(folder) = std::env::var_os(FOLDER) {
            return Self { folder: folder.into(), parent: None };
        }
        let folder = tempfile::Builder::new().prefix("npu lab é").tempdir().unwrap();
        Self { folder: folder.path().into(), parent: Some((Toolkit::install(folder.path(), split), folder)) }
    }

    /// Does `work` in the parent only.
    pub fn outside(&self, work: impl FnOnce(&Toolkit)) {
        if let Some((toolkit, _)) = &self.parent {
            work(toolkit);
        }
    }

    /// A graph in ONNX's text syntax, saved by onnx itself with its weights in `<name>.data`.
    pub fn onnx(&self, name: &str, graph: &str) -> PathBuf {
        let path = self.folder.join(format!("{name}.onnx"));
        self.outside(|_| {
            let script = "import sys, onnx\n\
                from onnx.numpy_helper import from_array, to_array\n\
                model = onnx.parser.parse_model(sys.argv[1])\n\
                for it in model.graph.initializer: it.CopyFrom(from_array(to_array(it), it.name))\n\
                onnx.save(model, sys.argv[2], save_as_external_data=True, \
                    location=sys.argv[3], size_threshold=0)";
            let (text, data) = (python::onnx_text(graph), format!("{name}.data"));
            python::output(python::command(script).arg(text).arg(&path).arg(data));
        });
        path
    }

    pub fn om(&self, onnx: &Path, name: &str, flags: &[&str]) -> PathBuf {
        self.outside(|toolkit| drop(toolkit.compile(onnx, name, flags)));
        self.folder.join(format!("{name}.om"))
    }

    /// Runs `part` in a child, which must pass and break no rule.
    pub fn inside(&self, variables: &[(&str, &str)], part: impl FnOnce()) {
        self.unchecked(variables, || {
            part();
            ascend::shut_down();
        });
        self.outside(|toolkit| assert_eq!(toolkit.violations(), [""; 0], "with {variables:?}"));
    }

    /// Runs `part` in a child, which must pass.
    pub fn unchecked(&self, variables: &[(&str, &str)], part: impl FnOnce()) {
        let number = PARTS_SEEN.replace(PARTS_SEEN.get() + 1).to_string();
        let Some((toolkit, _)) = &self.parent else {
            if std::env::var(PART).unwrap() == number {
                part();
                std::process::exit(PART_PASSED);
            }
            return;
        };
        // The harness names a test's thread after the test.
        let test = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(std::env::current_exe().unwrap());
        child
            .args([&test, "--exact", "--nocapture"])
            .envs(toolkit.variables())
            .envs(variables.iter().copied());
        let output = child.env(PART, &number).env(FOLDER, &self.folder).output().unwrap();
        let complaints = String::from_utf8_lossy(&output.stderr);
        let status = output.status;
        assert!(status.code() == Some(PART_PASSED), "part {number}, {variables:?}, {status}: {complaints}");
    }
}

pub fn digits() -> PathBuf {
    example("digits.onnx")
}

pub fn onnx_model(path: &Path) -> Model {
    let graph = OnnxModel::open(path).unwrap();
    Model::new(Source::OnnxFile(path.into()), graph.inputs().unwrap(), graph.outputs().unwrap())
}

pub fn options(streams: usize, use_queues: bool) -> LoadOptions {
    let mut options = LoadOptions::default();
    (options.streams, options.inflight, options.use_queues) = (streams, conformance::SLOTS, use_queues);
    options
}

pub fn load(model: &Model, options: &LoadOptions) -> Result<Arc<dyn Device>> {
    accelrig_ffi::load(&DeviceSpec::Ascend(0), model, options).map(Arc::from)
}

pub fn on_cpu(onnx: &Path, inputs: &[Tensor]) -> Vec<Tensor> {
    let cpu = accelrig_ffi::load(&DeviceSpec::Cpu, &onnx_model(onnx), &LoadOptions::default()).unwrap();
    accelrig_ffi::run_once(&*cpu, inputs.to_vec()).unwrap()
}

pub fn largest_difference(a: &Tensor, b: &Tensor) -> f64 {
    assert_eq!(a.shape(), b.shape());
    a.values_f64().zip(b.values_f64()).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
}

/// On both feeding paths, with one and two streams, the model conforms and gives the CPU's outputs exactly.
pub fn conforms(model: &Model, onnx: &Path, samples: &[Vec<Tensor>]) {
    for (streams, use_queues) in [(1, false), (2, false), (1, true), (2, true)] {
        let device = load(model, &options(streams, use_queues)).unwrap();
        for check in conformance::check(&device, samples, PATIENCE) {
            assert_eq!(check.failure, None, "{}, {streams} streams, queues: {use_queues}", check.name);
        }
        for inputs in samples {
            assert_eq!(accelrig_ffi::run_once(&*device, inputs.clone()).unwrap(), on_cpu(onnx, inputs));
        }
    }
}
