//! ONNX models, through the stand-in poprt.

use std::sync::Arc;

use accelrig_feeds::{DType, Dim, Fault, Tensor, TensorSpec};
use accelrig_ffi::{Model, Precision, Source, run_once};
use accelrig_testkit::ipu::Sdk;
use accelrig_testkit::{assert_fails, python};

use crate::support::*;

fn compilations() -> Vec<String> {
    let log = std::fs::read_to_string(std::env::var_os("DOUBLE_IPU_COMPILATIONS").unwrap());
    log.unwrap_or_default().lines().map(String::from).collect()
}

#[test]
fn the_example_model_is_compiled_once_a_setting_and_types_are_converted() {
    let pixels =
        |batch| Tensor::from_f64(DType::F32, &[batch, 1, 28, 28], (0..).map(|at| f64::from(at % 7) / 7.0));
    with_shim(&[&[]], |sdk, _| {
        let expected = reference_answer(pixels(2).unwrap());
        // Only this test leaves executables in the cache. Others may be at work in its hidden entries.
        for entry in sdk.root.join("cache/compiled").read_dir().into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with("poprt-") {
                std::fs::remove_dir_all(entry.path()).unwrap();
            }
        }
        let run = |batch, precision| {
            let mut options = options(true);
            options.precision = precision;
            let device = load("ipu", &digits(batch), &options).unwrap();
            assert_eq!(device.info().precision, precision.unwrap_or(Precision::F32));
            assert_eq!(device.info().warnings, [""; 0]);
            let output = run_once(&*device, vec![pixels(batch).unwrap()]).unwrap().remove(0);
            assert_eq!((output.dtype(), output.shape()), (DType::F32, &[batch, 10][..]));
            output
                .values_f64()
                .zip(&expected)
                .map(|(found, wanted)| (found - wanted).abs())
                .fold(0.0, f64::max)
        };
        assert!(run(2, None) < 1e-6 && run(2, Some(Precision::F32)) < 1e-6);
        assert_eq!(compilations().len(), 1);
        assert!(run(1, None) < 1e-6);
        assert!((1e-6..1e-2).contains(&run(2, Some(Precision::F16))));
        let calls = compilations();
        assert!(calls.len() == 3 && calls[2].contains(r#""fp16", "--input_shape", "image=2,1,28,28""#));
        assert_integers_go_by_value(sdk);
    });
}

/// ONNX Runtime's own answer, from Python.
fn reference_answer(image: Tensor) -> Vec<f64> {
    let Source::OnnxFile(path) = digits(2).source else { unreachable!() };
    let script = "import sys, json, numpy, onnxruntime; \
        image = numpy.float32(json.loads(sys.argv[2])).reshape(2, 1, 28, 28); \
        print(*onnxruntime.InferenceSession(sys.argv[1]).run(None, {'image': image})[0].ravel().tolist())";
    let image = format!("{:?}", image.values_f64().collect::<Vec<_>>());
    let printed = python::output(python::command(script).arg(path).arg(image));
    let values: Vec<_> =
        String::from_utf8(printed).unwrap().split_whitespace().map(|it| it.parse().unwrap()).collect();
    assert_eq!(values.len(), 20);
    values
}

fn assert_integers_go_by_value(sdk: &Sdk) {
    let file =
        onnx(sdk, "ids (int64[n] x, int64 k) => (int64[n] y, int64[n] z) { y = Mul(x, k) z = Neg(x) }");
    let source = Source::OnnxBytes(Arc::new(std::fs::read(file).unwrap()), None);
    let inputs = vec![TensorSpec::fixed("x", DType::I64, &[2]), TensorSpec::fixed("k", DType::I64, &[])];
    let open = TensorSpec { name: "z".into(), dtype: DType::I64, dims: None };
    let model = Model::new(source, inputs, vec![TensorSpec::fixed("y", DType::I64, &[2]), open]);
    let device = load("ipu", &model, &options(false)).unwrap();
    let request =
        |x: i64| vec![Tensor::from_slice(&[2], &[x, -3]).unwrap(), Tensor::from_slice(&[], &[5i64]).unwrap()];
    assert_fails(run_once(&*device, request(1 << 31)), Fault::Input, r#"takes input "x" as int32"#);
    let expected =
        [Tensor::from_slice(&[2], &[35i64, -15]).unwrap(), Tensor::from_slice(&[2], &[-7i32, 3]).unwrap()];
    assert_eq!(run_once(&*device, request(7)).unwrap(), expected);
}

#[test]
fn what_cannot_be_compiled_is_refused() {
    let cases: [Variables; 3] =
        [&[("DOUBLE_IPU_FAIL", "compile")], &[("ACCELRIG_POPRT_FLAGS", "--precision fp16")], &[]];
    with_shim(&cases, |_, case| {
        let (mut model, mut options) = (digits(3), options(true));
        match case {
            0 => drop(assert_fails(
                load("ipu", &model, &options),
                Fault::System,
                "injected failure in compile",
            )),
            1 => drop(assert_fails(load("ipu", &model, &options), Fault::Input, "holds --precision")),
            _ => {
                model.inputs[0].dims = Some(vec![Dim::Named("batch".into())]);
                assert_fails(load("ipu", &model, &options), Fault::Input, "needs fixed shapes");
                (model, options.precision) = (digits(3), Some(Precision::BF16));
                assert_fails(load("ipu", &model, &options), Fault::System, "cannot run this model in bf16");
                (model.precision, options.precision) = (Precision::F16, Some(Precision::F32));
                assert_fails(load("ipu", &model, &options), Fault::System, "pass --precision f16");
            }
        }
    });
}
