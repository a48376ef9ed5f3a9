//! atc: the cache, precision, and the JSON listing.

use std::fs;
use std::sync::Arc;

use accelrig_feeds::{DType, Fault, Tensor, TensorSpec};
use accelrig_ffi::{Precision, Source, ascend, cache_folder, run_once};
use accelrig_testkit::ascend::FAIL;
use accelrig_testkit::{PATIENCE, assert_fails, ramp};

use crate::lab::*;

const SHIFT: &str = "shift (float[n] x) => (float[n] y) <float[1] w = {1}> { y = Add(x, w) }";

fn runs_are(lab: &Lab, count: usize) {
    lab.outside(|toolkit| assert_eq!(toolkit.atc_runs().len(), count, "{:?}", toolkit.atc_runs()));
}

#[test]
fn a_model_is_compiled_once_for_each_content_and_setting() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("shift", SHIFT);
    let shift_of = |model: &_| {
        let outputs =
            run_once(&*load(model, &options(1, false)).unwrap(), vec![ramp(&[2], 0.0, 0.0)]).unwrap();
        outputs[0].values_f64().next().unwrap()
    };
    lab.inside(&[], || {
        let compile = || ascend::compiled(&onnx_model(&onnx), &options(1, false)).unwrap();
        let files =
            std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(compile)).map(|it| it.join().unwrap()));
        assert!(files.iter().all(|file| *file == files[0] && file.is_file()));
    });
    lab.inside(&[], || assert_eq!(shift_of(&onnx_model(&onnx)), 1.0));
    runs_are(&lab, 1);

    // Only the external weights change, and the model now comes from memory.
    lab.outside(|_| fs::write(lab.folder.join("shift.data"), 5_f32.to_le_bytes()).unwrap());
    lab.inside(&[], || {
        let mut model = onnx_model(&onnx);
        model.source = Source::OnnxBytes(Arc::new(fs::read(&onnx).unwrap()), Some(lab.folder.clone()));
        assert_eq!([shift_of(&model), shift_of(&onnx_model(&onnx))], [5.0; 2]);
        model.inputs = vec![TensorSpec::fixed("x", DType::F32, &[2])];
        assert_eq!(shift_of(&model), 5.0);
    });
    runs_are(&lab, 3);
}

#[test]
fn a_failed_or_killed_compilation_leaves_nothing_in_the_way() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("shift", SHIFT);
    let compile = || ascend::compiled(&onnx_model(&onnx), &options(1, false));
    let cached = || {
        let files = cache_folder().unwrap().join("compiled").read_dir().unwrap().map(|it| it.unwrap().path());
        files.filter(|file| file.extension().is_none_or(|it| it != "lock")).collect::<Vec<_>>()
    };
    lab.inside(&[(FAIL, "atc")], || {
        assert_fails(compile(), Fault::System, "atc failed (exit status: 255): E10001: planted failure");
        assert!(cached().is_empty());
    });

    let (atc, aside) = (lab.folder.join("cann/bin/atc"), lab.folder.join("atc"));
    lab.outside(|_| fs::rename(&atc, &aside).unwrap());
    lab.inside(&[], || {
        assert_fails(compile(), Fault::System, "pass an .om, or install CANN");
        assert!(!ascend::model_json(&onnx, &lab.folder.join("model.json")).unwrap());
    });
    lab.outside(|_| fs::rename(&aside, &atc).unwrap());

    lab.inside(&[], || {
        // What a kill leaves: no result, and half of one in the staging folder.
        let om = compile().unwrap();
        let entry = om.parent().unwrap();
        let staging =
            entry.with_file_name(format!(".{}.partialAbC123", entry.file_name().unwrap().display()));
        let work = staging.join("scratch/work");
        fs::create_dir_all(&work).unwrap();
        fs::write(work.join("a.om"), "IMOD").unwrap();
        fs::remove_file(&om).unwrap();
        ascend::describe(&compile().unwrap(), 0, PATIENCE).unwrap();
        assert_eq!(cached(), [entry]);
    });
}

#[test]
fn the_precision_that_is_reported_is_the_one_in_use() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("shift", SHIFT);
    let compiled =
        |name, mode| lab.om(&onnx, name, &["--input_shape=x:1", &format!("--precision_mode={mode}")]);
    let (half, kept) = (compiled("half", "force_fp16"), compiled("kept", "must_keep_origin_dtype"));
    let mixed = compiled("mixed", "force_fp32");
    lab.inside(&[], || {
        let observe = |model: &_, asked| {
            let mut options = options(1, false);
            options.precision = asked;
            let device = load(model, &options)?;
            let outputs = run_once(&*device, vec![Tensor::from_slice(&[1], &[2048_f32])?])?;
            Ok((
                device.info().precision,
                outputs[0].values_f64().next().unwrap(),
                device.info().warnings.len(),
            ))
        };
        let (model, describe) = (onnx_model(&onnx), |om| ascend::describe(om, 0, PATIENCE).unwrap());
        // Float16 has no 2049.
        assert_eq!(observe(&model, None).unwrap(), (Precision::F16, 2048.0, 1));
        assert_eq!(observe(&model, Some(Precision::F16)).unwrap(), (Precision::F16, 2048.0, 0));
        assert_eq!(observe(&model, Some(Precision::F32)).unwrap(), (Precision::F32, 2049.0, 0));
        assert_eq!(observe(&describe(&half), None).unwrap(), (Precision::F16, 2048.0, 0));
        assert_eq!(observe(&describe(&kept), None).unwrap(), (Precision::F32, 2049.0, 0));
        assert_eq!(observe(&describe(&mixed), None).unwrap(), (Precision::F16, 2048.0, 1));
        assert_fails(
            observe(&model, Some(Precision::BF16)),
            Fault::System,
            "cannot compile a model of f32 to bf16",
        );
        assert_fails(
            observe(&describe(&half), Some(Precision::F32)),
            Fault::System,
            "it would compute in f16",
        );
    });
}

#[test]
fn the_listing_shows_fusion_unless_it_is_switched_off() {
    let lab = Lab::new(false);
    lab.inside(&[], || {
        let folder = lab.folder.join("listing");
        let fused_groups = |optimise| {
            let (mut options, json) = (options(1, false), folder.join("model.json"));
            options.optimise = optimise;
            let om = ascend::compiled(&onnx_model(&digits()), &options).unwrap();
            assert!(ascend::model_json(&om, &json).unwrap());
            fs::read_to_string(json).unwrap().matches(r#"Conv","/block"#).count()
        };
        assert_eq!([fused_groups(true), fused_groups(false)], [2, 0]);
        assert_fails(
            ascend::model_json(&digits(), &folder.join("bad.json")),
            Fault::System,
            "Not an offline model",
        );
        assert_eq!(folder.read_dir().unwrap().count(), 1);
    });
}

#[test]
fn an_open_rank_is_refused_before_atc_can_misread_it() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("sum", "sum (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }");
    lab.inside(&[], || {
        // Beside a fixed shape atc fails, and beside an open one it compiles for rank 1.
        let open = onnx_model(&onnx).inputs[0].clone();
        for first in [TensorSpec::fixed("a", DType::F32, &[2]), open] {
            let mut model = onnx_model(&onnx);
            model.inputs[0] = first;
            model.inputs[1].dims = None;
            assert_fails(ascend::compiled(&model, &options(1, false)), Fault::Input, "the rank of \"b\"");
        }
    });
    runs_are(&lab, 0);
}

#[test]
fn an_empty_input_is_compiled() {
    let lab = Lab::new(false);
    let onnx =
        lab.onnx("joined", "joined (float[n] a, float[m] b) => (float[k] y) { y = Concat<axis=0>(a, b) }");
    lab.inside(&[], || {
        let mut model = onnx_model(&onnx);
        model.inputs =
            vec![TensorSpec::fixed("a", DType::F32, &[0]), TensorSpec::fixed("b", DType::F32, &[2])];
        let inputs = vec![ramp(&[0], 0.0, 0.0), ramp(&[2], 3.0, 1.0)];
        let outputs = run_once(&*load(&model, &options(1, false)).unwrap(), inputs).unwrap();
        assert_eq!(outputs, [ramp(&[2], 3.0, 1.0)]);
    });
}
