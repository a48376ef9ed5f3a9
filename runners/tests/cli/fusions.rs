//! The model as it ships: faults that exposing its tensors hides, and faults that it creates.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use accelrig::devices::{
    self, Availability, Backend, Capabilities, Device, DeviceSpec, LoadOptions, Model, Source,
};
use accelrig::feeds::Tensor;
use accelrig::options::{CompareOptions, DeviceOptions};
use accelrig::results::CulpritKind;
use accelrig::{Context, Observer, Result, jobs};
use accelrig_graph::OnnxModel;
use serde_json::json;

use crate::support::{Scratch, culprits, tensor, warns};

static LOADS: AtomicUsize = AtomicUsize::new(0);
/// The name scopes of the groups that are fused wrongly.
static SCOPES: Mutex<Vec<String>> = Mutex::new(Vec::new());
const GELU: [&str; 5] = ["Div", "Erf", "Add", "Mul", "Mul_1"];

/// The CPU, but a GELU of one of the scopes is 3% too large wherever all of it is there and no inner tensor is exposed.
struct Fusing;

impl Backend for Fusing {
    fn names(&self) -> &'static [&'static str] {
        &["fusing"]
    }

    fn parse(&self, name: &str, _: Option<&str>) -> std::result::Result<DeviceSpec, String> {
        Ok(DeviceSpec::Other(name.into()))
    }

    fn capabilities(&self, _: &DeviceSpec, _: &LoadOptions) -> Capabilities {
        Capabilities::default()
    }

    fn survey(&self) -> Vec<Availability> {
        Vec::new()
    }

    fn load(&self, _: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
        LOADS.fetch_add(1, Relaxed);
        let mut graph = match &model.source {
            Source::OnnxBytes(bytes, _) => OnnxModel::from_bytes(bytes.to_vec(), Path::new("part.onnx"))?,
            Source::OnnxFile(path) => OnnxModel::open(path)?,
            _ => unreachable!(),
        };
        for scope in SCOPES.lock().unwrap().iter() {
            let tensors = GELU.map(|node| format!("{scope}/{node}_output_0"));
            let is_exposed = tensors[..4].iter().any(|it| graph.output_names().contains(&it.as_str()));
            if !is_exposed && tensors.iter().all(|it| graph.producer(it).is_some()) {
                let half = graph.nodes()[graph.producer(&tensors[4]).unwrap()].inputs()[1].clone();
                graph = graph.with_weights(&[(&half, &Tensor::from_slice(&[], &[0.515_f32])?)])?;
            }
        }
        let mut model = model.clone();
        model.source = Source::OnnxBytes(Arc::new(graph.to_bytes()), None);
        devices::load(&DeviceSpec::Cpu, &model, options)
    }
}

/// Counts loads from the note that the search begins.
struct FromTheSearchOn;

impl Observer for FromTheSearchOn {
    fn note(&self, text: &str) {
        if text.contains("looking for the fusion") {
            LOADS.store(0, Relaxed);
        }
    }
}

#[test]
fn a_fusion_fault_in_minilm_is_located_in_twelve_compilations() {
    devices::register(&Fusing).unwrap();
    let scratch = Scratch::new();
    scratch.link_minilm("model.onnx");
    let scope = |layer| format!("/encoder/layer.{layer}/intermediate/intermediate_act_fn");
    for (layers, most_loads) in [(&[3][..], 12), (&[0, 1, 2, 3, 4, 5], 13)] {
        *SCOPES.lock().unwrap() = layers.iter().map(scope).collect();
        let mut options = CompareOptions::new(scratch.path("model.onnx"), scratch.path("model.onnx"));
        options.device = DeviceOptions::named("fusing").unwrap();
        options.inputs.shapes.dim = vec!["sequence_length=8".into()];
        let report =
            jobs::compare(&options, &Context::default().with_observer(Arc::new(FromTheSearchOn))).unwrap();
        let [culprit] = &report.culprits[..] else { panic!("{report}") };
        assert!(
            layers.iter().any(|layer| culprit.nodes == GELU.map(|node| format!("{}/{node}", scope(layer)))),
            "{report}"
        );
        assert!(culprit.kind == CulpritKind::Fusion && (culprit.local_error - 0.03).abs() < 1e-4);
        assert!(
            culprit.reason.contains("Gelu")
                && culprit.reason.contains("the 6 such groups") == (layers.len() > 1)
        );
        assert!((1..=most_loads).contains(&LOADS.load(Relaxed)), "{}", culprit.reason);
    }
}

#[test]
fn a_real_fusion_fault_has_a_case_that_reproduces_it() {
    // ONNX Runtime merges two quantisers in a row, which drops the round trip through the coarse grid.
    let scratch = Scratch::with_model(
        "g (float[64] x) => (float[64] y) <float fine = {0.00411}, float coarse = {0.4567}, uint8 zero = {0}> {
            s = Sin(x) a = QuantizeLinear(s, fine, zero) b = DequantizeLinear(a, fine, zero)
            c = QuantizeLinear(b, coarse, zero) d = DequantizeLinear(c, coarse, zero) e = Exp(d) y = Sqrt(e) }",
        "",
    );
    let report = scratch.compare("m.onnx m.onnx --repro cases", 1);
    assert!(warns(&report, "exposing every layer changes output 'y'"));
    let culprit = &report["culprits"][0];
    assert_eq!(
        json!([culprit["kind"], culprit["reproduces"], report["outputs"][0]["status"]]),
        json!(["fusion", true, "fail"])
    );
    assert!(
        culprit["nodes"].as_array().unwrap().iter().all(|it| it.as_str().unwrap().contains("uantizeLinear"))
    );
    let case = culprit["repro"].as_str().unwrap();
    scratch.compare(&format!("{case}/test_data_set_0 {case}/model.onnx"), 1);
    // The reference of a check is not optimised, so it does not share the fault.
    scratch.run("bench-queues m.onnx --verify --max_rel_l2 0.01").exits(1);

    scratch.run("offline-dump --model_path m.onnx").succeeds().remarks("exposing every layer");
    let report = scratch.compare("m.onnx output", 1);
    assert!(tensor(&report, "y (whole model)")["status"] == "fail" && warns(&report, "on the device itself"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_overflow_that_only_exposing_creates_is_a_note() {
    let scratch = Scratch::with_model(
        "<ir_version: 9, opset_import: [\"\": 17]> g (float[1,4,64] x) => (float[1,4,64] y) <float two = {2}, float tiny = {1e-5}> {
            mean = ReduceMean<axes=[-1]>(x) c = Sub(x, mean) [square] s = Pow(c, two) v = ReduceMean<axes=[-1]>(s)
            p = Add(v, tiny) d = Sqrt(p) n = Div(c, d) scaled = Mul(n, gain) y = Add(scaled, shift) }",
        "
        model, x = onnx.load('m.onnx'), np.random.default_rng(0).normal(size=(1, 4, 64)).astype('f')
        model.graph.initializer.extend(numpy_helper.from_array(it, name) for name, it in dict(gain=x[0, 1] / 9 + 1, shift=x[0, 2]).items())
        x[0, 0, 0] = 1000
        onnx.save(model, 'm.onnx'), np.save('x.npy', x)
        ",
    );
    let report = scratch.compare("m.onnx m.onnx --device ort:qnn --input_data x.npy", 0);
    assert!(
        culprits(&report).is_empty()
            && warns(&report, "'square' (Pow) is wrong only while its tensors are exposed")
    );
}
