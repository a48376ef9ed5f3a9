//! Models of fixed shape.

use std::sync::Mutex;

use accelrig_feeds::{DType, Fault, Tensor, TensorSpec};
use accelrig_ffi::{DeviceSpec, FedBy, Feeder, Precision, Slot, ascend, run_once};
use accelrig_testkit::{PATIENCE, assert_fails, ramp};

use crate::lab::*;

const PAIR: &str =
    "pair (float[2,4] a, float[2,4] b, int64 n) => (float[2,4] less, float[2,4] more, int64 m) {
    less = Sub(a, b) more = Add(a, b) m = Neg(n) }";

fn pair_inputs(first: f32) -> Vec<Tensor> {
    let count = Tensor::from_slice(&[], &[(1_i64 << 60) + first as i64]).unwrap();
    vec![ramp(&[2, 4], first, 3.0), ramp(&[2, 4], 1.0, 1.0), count]
}

#[test]
fn both_library_forms_conform_and_compute() {
    for (split, library) in [(false, "libascendcl.so"), (true, "libacl_rt.so")] {
        let lab = Lab::new(split);
        let onnx = lab.onnx("pair", PAIR);
        lab.inside(&[], || {
            let model = onnx_model(&onnx);
            conforms(&model, &onnx, &[0.0, 50.0, 100.0, 200.0, 400.0].map(pair_inputs));
            let info = load(&model, &options(2, false)).unwrap().info().clone();
            assert_eq!((info.name.as_str(), info.streams, info.fed_by), ("ascend:0", 2, FedBy::Runtime));
            assert_eq!(info.hardware.unwrap(), "Ascend310P3");
            assert!(info.library.unwrap().ends_with(library));
        });
    }
}

#[test]
fn only_the_callback_path_uses_callbacks() {
    for use_queues in [false, true] {
        let lab = Lab::new(false);
        lab.inside(&[], || {
            let device = load(&onnx_model(&digits()), &options(1, use_queues)).unwrap();
            let inputs = vec![ramp(&[3, 1, 28, 28], 0.0, 4e-4)];
            let found = run_once(&*device, inputs.clone()).unwrap();
            let difference = largest_difference(&found[0], &on_cpu(&digits(), &inputs)[0]);
            assert!(0.0 < difference && difference < 5e-3, "{difference}");
        });
        lab.outside(|toolkit| {
            assert_eq!(toolkit.functions_called().contains(&"aclrtLaunchCallback".into()), !use_queues);
        });
    }
}

/// Like a benchmark's feeder, it has nothing for a pull until a slot has come back.
struct Relay {
    free: Mutex<Vec<Box<Slot>>>,
    computed_ns: Mutex<Vec<u64>>,
}

impl Feeder for Relay {
    fn pull(&self) -> Option<Box<Slot>> {
        self.free.lock().unwrap().pop().filter(|_| self.computed_ns.lock().unwrap().len() < 20)
    }

    fn try_pull(&self) -> Option<Box<Slot>> {
        self.pull()
    }

    fn complete(&self, slot: Box<Slot>) {
        let stages = slot.stages.filter(|it| it.copy_in_ns > 0 && it.copy_out_ns > 0);
        let fits = |it: &accelrig_ffi::Stages| it.compute_ns <= slot.finished_at - slot.started_at;
        self.computed_ns.lock().unwrap().push(stages.filter(fits).map_or(0, |it| it.compute_ns));
        self.free.lock().unwrap().push(slot);
    }
}

#[test]
fn every_request_has_its_stages_and_slots_may_outlive_the_device() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("pair", PAIR);
    lab.inside(&[], || {
        for use_queues in [false, true] {
            let device = load(&onnx_model(&onnx), &options(2, use_queues)).unwrap();
            let mut slots: Vec<_> = (0..4).map(|index| Slot::new(index, pair_inputs(1.0))).collect();
            slots.iter_mut().for_each(|slot| device.bind(slot).unwrap());
            let mut late = slots.pop().unwrap();
            let relay = Relay { free: Mutex::new(slots), computed_ns: Mutex::default() };
            device.serve(&relay);
            let computed_ns = relay.computed_ns.into_inner().unwrap();
            // The double's kernel sleeps for 200 us, so this bound holds on any machine.
            assert!(computed_ns.len() >= 20 && computed_ns.iter().all(|&ns| ns > 199_000), "{computed_ns:?}");
            drop(device);
            late.inputs.clear();
            std::thread::spawn(move || drop(late)).join().unwrap();
        }
    });
}

#[test]
fn tensors_are_matched_by_name_and_checked() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("pair", PAIR);
    let (om, nameless) =
        (lab.om(&onnx, "pair", &[]), lab.om(&onnx, "nameless", &["--out_nodes=Sub_0:0;Add_1:0;Neg_2:0"]));
    lab.inside(&[], || {
        let (options, expected) = (options(1, false), on_cpu(&onnx, &pair_inputs(7.0)));
        let described = ascend::describe(&om, 1, PATIENCE).unwrap();
        let mut declared = onnx_model(&onnx);
        assert_eq!(described.inputs, declared.inputs);
        assert!(described.outputs.iter().rev().eq(&declared.outputs));

        let (mut model, mut inputs) = (described.clone(), pair_inputs(7.0));
        model.inputs.rotate_left(1);
        inputs.rotate_left(1);
        model.outputs = vec![TensorSpec::fixed("less", DType::F32, &[1, 2, 4])];
        let found = run_once(&*load(&model, &options).unwrap(), inputs).unwrap();
        assert_eq!((found[0].shape(), found[0].bytes()), (&[1, 2, 4][..], expected[0].bytes()));

        declared.source = ascend::describe(&nameless, 0, PATIENCE).unwrap().source;
        let device = load(&declared, &options).unwrap();
        assert_eq!(run_once(&*device, pair_inputs(7.0)).unwrap(), expected);
        assert!(device.info().warnings[0].contains("matched by order"));

        let altered = |alter: fn(&mut accelrig_ffi::Model), words| {
            let mut model = described.clone();
            alter(&mut model);
            assert_fails(load(&model, &options), Fault::Input, words);
        };
        altered(|it| it.inputs[0].name = "A".into(), r#"takes the inputs ["a", "b", "n"]"#);
        altered(|it| it.outputs[1].name = "most".into(), r#"no output "most""#);
        altered(|it| it.inputs[2].dtype = DType::F64, r#""n" is int64 [] in the offline model, not float64"#);
        altered(|it| it.outputs[1] = TensorSpec::fixed("more", DType::F32, &[4, 2]), "not float32 [4, 2]");
        let mut transposed = pair_inputs(0.0);
        transposed[1] = ramp(&[4, 2], 0.0, 1.0);
        assert_fails(run_once(&*device, transposed), Fault::Input, r#""b" is float32 [2, 4]"#);
        assert_fails(run_once(&*device, Vec::new()), Fault::System, "not as many");
    });
}

#[test]
fn an_aipp_model_takes_image_bytes() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("image", "image (float[1,3,1,2] x) => (float[1,3,1,2] y) { y = Neg(x) }");
    let [fixed, dynamic] = ["static", "dynamic"].map(|mode| {
        let file = lab.folder.join("aipp.cfg");
        let settings =
            format!("aipp_op {{\naipp_mode: {mode}\ninput_format: RGB888_U8\nvar_reci_chn_0: 0.5\n}}");
        lab.outside(|_| std::fs::write(&file, settings).unwrap());
        lab.om(&onnx, mode, &[&format!("--insert_op_conf={}", file.display())])
    });
    lab.inside(&[], || {
        let model = ascend::describe(&fixed, 0, PATIENCE).unwrap();
        assert_eq!(model.inputs, [TensorSpec::fixed("x", DType::U8, &[1, 1, 2, 3])]);
        let device = accelrig_ffi::load(&DeviceSpec::Ascend(1), &model, &options(1, false)).unwrap();
        let pixels = Tensor::from_slice(&[1, 1, 2, 3], &[2_u8, 6, 10, 4, 8, 12]).unwrap();
        assert_eq!(run_once(&*device, vec![pixels]).unwrap(), [ramp(&[1, 3, 1, 2], -1.0, -1.0)]);
        assert_eq!(device.info().precision, Precision::F16);
        assert_fails(ascend::describe(&dynamic, 0, PATIENCE), Fault::Input, "dynamic AIPP");
    });
}
