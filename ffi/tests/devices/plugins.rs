//! Qualcomm's plugin, on its simulator.

#![cfg(target_arch = "x86_64")]

use accelrig_feeds::{DType, Tensor, TensorSpec};
use accelrig_ffi::{Model, Precision, Site, run_once};
use accelrig_testkit::PATIENCE;

use crate::support::{doubling, failures, load, onnx, samples};

#[test]
fn the_simulator_conforms() {
    for streams in [1, 2] {
        let device = load("ort:qnn", &doubling(Some(2)), streams);
        assert_eq!(failures(&device, &samples([2; 5]), PATIENCE), [""; 0], "{streams} streams");
        let info = device.info();
        assert_eq!((info.simulated, info.nodes_on_cpu, info.precision), (true, Some(0), Precision::F16));
    }
}

#[test]
fn the_reference_stays_on_the_cpu_beside_a_registered_plugin() {
    // Float16 has no value so near to 1.
    let nearly = |value: f32| Tensor::from_slice(&[2, 4], &[value * (1.0 + 1e-5); 8]).unwrap();
    let (model, input) = (doubling(Some(2)), vec![nearly(1.0)]);
    let npu = load("ort:qnn", &model, 1);
    assert_ne!(run_once(&*npu, input.clone()).unwrap(), [nearly(2.0)]);
    assert_eq!(run_once(&*load("cpu", &model, 1), input).unwrap(), [nearly(2.0)]);
}

#[test]
fn each_node_is_placed_even_if_it_has_no_name() {
    let source = onnx(
        "g (float[N,4] x) => (float[N,4] y) {
            size = Shape(x) ones = ConstantOfShape<value = float[1] {1}>(size) a = Add(x, ones) y = Erf(a) }",
    );
    let spec = |name| vec![TensorSpec::fixed(name, DType::F32, &[2, 4])];
    let device = load("ort:qnn", &Model::new(source, spec("x"), spec("y")), 1);
    let (info, placement) = (device.info(), device.info().placement.as_ref().unwrap());
    let sites = ["Shape_0", "Add_2", "Erf_3"].map(|node| placement.site_of(node));
    assert_eq!((sites, info.nodes_on_cpu), ([Site::Removed, Site::Device, Site::Cpu], Some(1)));
    assert!(info.warnings[0].ends_with("run on the CPU: Erf"), "{:?}", info.warnings);
}
