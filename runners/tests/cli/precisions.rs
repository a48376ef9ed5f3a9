//! What reduced precision and quantisation explain, and what they do not.

use serde_json::json;

use crate::support::{Scratch, culprits, tensor, warns};

/// Rewrites the dump of `network` as a bfloat16 device would have written it, with `w2` changed first.
const IN_BFLOAT16: &str = "
from ml_dtypes import bfloat16
def in_bfloat16(change):
    narrow = lambda it: it.astype(bfloat16).astype('float32')
    w1, w2, w3 = (narrow(numpy_helper.to_array(it)) for it in onnx.load('m.onnx').graph.initializer)
    value = narrow(np.load('x.npy'))
    layers = [lambda it: it @ w1, lambda it: it.clip(0), lambda it: it @ change(w2), np.tanh, lambda it: it @ w3]
    for path, layer in zip(dumped('output').values(), layers):
        np.save(path, value := narrow(layer(value)))
";

fn with_network(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.python(
        "network('m.onnx')\nnp.save('x.npy', np.random.default_rng(1).normal(size=(64, 32)).astype('f'))",
    );
    scratch.python(script);
    scratch
}

#[test]
fn precision_is_recorded_given_or_inferred() {
    let scratch = with_network("");
    scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
    scratch.python(&format!("{IN_BFLOAT16}in_bfloat16(lambda w: w)"));
    assert_eq!(culprits(&scratch.compare("m.onnx output", 1)), ["A", "C", "D", "Y"]);
    scratch.compare("m.onnx output --precision bf16", 0);
    scratch.run(r#"sed -i 's/"f32"/"bf16"/' output/*/manifest.json"#).succeeds();
    assert_eq!(scratch.compare("m.onnx output", 0)["warnings"], json!([]));
    scratch.run("cp -R output bare; rm bare/*/manifest.json").succeeds();
    assert!(warns(&scratch.compare("m.onnx bare --input_data x.npy", 0), "look like bf16"));

    // One wrong element stays within bfloat16's relative L2, but not within its other limits.
    scratch
        .python(&format!("{IN_BFLOAT16}in_bfloat16(lambda w: w + np.float32(0.06) * (ramp(32, 32) == 67))"));
    let report = scratch.compare("m.onnx output", 1);
    assert_eq!(culprits(&report), ["C"]);
    assert!(report["culprits"][0]["local_error"].as_f64().unwrap() < 0.012);
}

#[test]
fn precision_is_inferred_where_only_the_operands_of_products_are_rounded() {
    let scratch = with_network("");
    scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
    for (dtype, factor, precision, blamed) in [
        ("bfloat16", 1.0, "bf16", &[][..]),
        ("float16", 1.0, "f16", &[]),
        ("bfloat16", 1.03, "bf16", &["C"]),
        // Faults as small as bfloat16's noise do not pass for it.
        ("float32", 1.003, "f32", &["C"]),
        ("bfloat16 float32 float32", 1.0, "f32", &["A"]),
    ] {
        scratch.python(&format!(
            "
import ml_dtypes
dtypes = iter('{dtype}'.split() * 3)
product = lambda a, b: a.astype(dtype := next(dtypes)).astype('f') @ b.astype(dtype).astype('f')
w1, w2, w3 = (numpy_helper.to_array(it) for it in onnx.load('m.onnx').graph.initializer)
c = product(b := (a := product(np.load('x.npy'), w1)).clip(0), w2) * np.float32({factor})
for path, value in zip(dumped('output').values(), [a, b, c, np.tanh(c), product(np.tanh(c), w3)]):
    np.save(path, value)"
        ));
        scratch.run("rm -rf bare; cp -R output bare; rm bare/*/manifest.json").succeeds();
        let report = scratch.compare("m.onnx bare --input_data x.npy", blamed.len() as i32);
        assert!(warns(&report, &format!("look like {precision}")), "{dtype}: {}", report["warnings"]);
        assert_eq!(culprits(&report), blamed);
    }
}

#[test]
fn a_small_error_of_scale_shows_through_larger_noise() {
    let scratch = Scratch::with_model(
        "g (float[64,64] x, float[64,64] mean) => (float[64,64] y) { y = Sub(x, mean) }",
        "x = np.random.default_rng(0).normal(4, 1, (64, 64)).astype('f')
np.savez('x.npz', x=x, mean=np.full_like(x, 4.01))",
    );
    scratch.run("offline-dump --model_path m.onnx --input_data x.npz").succeeds();
    for (dtype, precision, fault) in [("float16", "f16", 1.003), ("bfloat16", "bf16", 1.015)] {
        for (factor, code) in [(1.0, 0), (fault, 1)] {
            scratch.python(&format!(
                "import ml_dtypes
narrow = lambda it: it.astype('{dtype}').astype('f')
x, mean = map(narrow, np.load('x.npz').values())
edit_tensor('output', 'y', lambda _: narrow((x - mean) * {factor}))"
            ));
            let report = scratch.compare(&format!("m.onnx output --precision {precision}"), code);
            assert_eq!(culprits(&report).len(), code as usize, "{factor} in {dtype}");
        }
    }
}

#[test]
fn bfloat16_on_openvino_is_clean_or_refused() {
    let scratch = with_network("");
    // On plain AVX-512, OpenVINO computes in bfloat16 without listing it as a capability.
    let used = scratch.python(
        "
        import openvino
        compiled = openvino.Core().compile_model('m.onnx', 'CPU', {'INFERENCE_PRECISION_HINT': 'bf16'})
        print(compiled.get_property('INFERENCE_PRECISION_HINT').get_type_name())
        ",
    );
    let arguments = "m.onnx m.onnx --device openvino --precision bf16 --input_data x.npy";
    if used == "bf16" {
        assert_eq!(scratch.compare(arguments, 0)["target"]["precision"], "bf16");
    } else {
        scratch.run(&format!("compare {arguments}")).fails(3, &["bf16"]);
    }
}

#[test]
fn a_float16_conversion_is_clean_until_it_overflows() {
    let scratch = with_network(
        "
        edit_model('m.onnx', 'large.onnx', w1=lambda w: w * 300, w2=lambda w: w * 300)
        for name in ['m', 'large']:
            to_float16(f'{name}.onnx', f'{name}16.onnx')
        ",
    );
    assert_eq!(scratch.compare("m.onnx m16.onnx --input_data x.npy", 0)["replayed"], 5);
    let report = scratch.compare("large.onnx large16.onnx --input_data x.npy", 1);
    assert_eq!(culprits(&report), ["C"]);
    assert!(report["culprits"][0]["reason"].as_str().unwrap().contains("overflows float16"));
    // An operator is not at fault where only a wrong operand drives it out of range.
    scratch.python("edit_model('m.onnx', 'bad.onnx', w1=lambda w: w * 1e4, w2=lambda w: w * 10)\nedit_model('m.onnx', 'm.onnx', w2=lambda w: w * 10)\nto_float16('bad.onnx', 'bad.onnx')");
    let report = scratch.compare("m.onnx bad.onnx --input_data x.npy", 1);
    assert!(culprits(&report) == ["A"] && tensor(&report, "c")["target_inf"] != 0, "{report}");
}

#[test]
fn masks_and_epsilons_beyond_float16_are_no_fault_and_hide_none() {
    let scratch = Scratch::with_model(
        "g (float[4,8] x, float[8] is_padding) => (float[4,8] y) <float[8] gain = {9, 8, 9, 7, 9, 8, 9, 7}> {
            lowest = Constant<value = float {-3.4028235e38}>() epsilon = Constant<value = float {1e-12}>()
            scores = Mul(x, gain) mask = Mul(is_padding, lowest) masked = Add(scores, mask)
            weights = Softmax(masked) y = Add(weights, epsilon) }",
        "
        np.savez('x.npz', x=-3 * np.abs(np.cos(ramp(4, 8))), is_padding=np.float32(ramp(8) > 4))
        def save(source, path, end):
            to_float16(source, path, max_finite_val=end)
        save('m.onnx', 'full.onnx', 65504), save('m.onnx', 'short.onnx', 1e4), save('m.onnx', 'leaky.onnx', 100)
        edit_model('m.onnx', 'bad.onnx', gain=lambda it: it * np.float32(1.001)), save('bad.onnx', 'bad.onnx', 1e4)
        ",
    );
    for target in ["full", "short"] {
        let report = scratch.compare(&format!("m.onnx {target}.onnx --input_data x.npz"), 0);
        assert_eq!(report["inherited"], 4, "{target}");
        assert_eq!(tensor(&report, "masked")["target_inf"] != 0, target == "full");
    }
    assert!(culprits(&scratch.compare("m.onnx leaky.onnx --input_data x.npz", 1)).contains(&"Constant_0"));
    // Too small for the replay, and behind the converter's cast of the input.
    assert_eq!(culprits(&scratch.compare("m.onnx bad.onnx --input_data x.npz", 1)), ["Mul_2"]);

    // A device hands float16 over as float32, in which a mask of -1e4 would swamp the wrong scores beside it.
    scratch.run("offline-dump --model_path short.onnx --input_data x.npz; rm -r output/*/model").succeeds();
    scratch.python("edit_tensor('output', 'masked', lambda it: np.float32(it + 0.5 * (it > -1e3)))");
    assert_eq!(culprits(&scratch.compare("m.onnx output --precision f16", 1)), ["Add_4"]);
}

#[test]
fn a_large_constant_may_be_clamped_but_not_shrunk() {
    let scratch = Scratch::with_model(
        "g (float[2] x) => (float[2] y) <float[2] w = {60000, 1}> { y = PRelu(x, w) }",
        "
        np.save('x.npy', np.float32([0.3, -0.7]))
        for name, value in [('clamped', 1e4), ('shrunk', 12000)]:
            edit_model('m.onnx', f'{name}.onnx', w=lambda _: np.float32([value, 1]))
            to_float16(f'{name}.onnx', f'{name}.onnx')
        ",
    );
    scratch.compare("m.onnx clamped.onnx --input_data x.npy", 0);
    assert_eq!(culprits(&scratch.compare("m.onnx shrunk.onnx --input_data x.npy", 1)), ["PRelu_0"]);
}

#[test]
fn casts_between_two_float32_tensors_count_as_their_precision() {
    let scratch = Scratch::with_model(
        "g (float[64] x) => (float[64] y) { y = Tanh(x) }",
        "to_float16('m.onnx', 'half.onnx')",
    );
    assert!(tensor(&scratch.compare("m.onnx half.onnx", 0), "y")["local_error"].as_f64().unwrap() > 1e-5);
}

#[test]
fn a_change_under_the_noise_of_float16_is_found_in_a_converted_model() {
    let model = |alpha, op| {
        format!(
            "g (float[4,8] x) => (float[4,8] y) <float small = {{1e-5}}> {{
            a = LeakyRelu<alpha={alpha}>(x) b = Cos(a) [shift] y = {op}(b, small) }}"
        )
    };
    let scratch = Scratch::with_model(
        &model(0.01, "Add"),
        &format!(
            "save_model('bad.onnx', {:?})\nto_float16('bad.onnx', 'bad.onnx'), to_float16('m.onnx', 'good.onnx')",
            model(0.0101, "Sub")
        ),
    );
    scratch.compare("m.onnx good.onnx", 0);
    assert_eq!(culprits(&scratch.compare("m.onnx bad.onnx", 1)), ["LeakyRelu_0", "shift"]);
}

#[test]
fn infinite_and_largest_values_still_mask_in_16_bits() {
    for (mask, precision, stored) in [
        ("-np.inf", "f16", "-65504"),
        ("np.finfo('f').max", "bf16", "np.inf"),
        ("-np.inf", "bf16", "-3.39e38"),
    ] {
        let scratch = Scratch::with_model(
            "g (float[3] x, float[3] mask) => (float[3] y) { masked = Add(x, mask) y = Tanh(masked) }",
            &format!("np.savez('x.npz', x=np.float32([1, 2, 3]), mask=np.float32([0, 0, {mask}]))"),
        );
        scratch.run("offline-dump --model_path m.onnx --input_data x.npz").succeeds();
        for (second, code) in [(2, 0), (3, 1)] {
            scratch.python(&format!(
                "edit_tensor('output', 'masked', lambda _: np.float32([1, {second}, {stored}]))"
            ));
            let report = scratch.compare(&format!("m.onnx output --precision {precision}"), code);
            assert_eq!(culprits(&report).contains(&"Add_0"), code == 1, "{mask} in {precision}");
        }
    }
}

#[test]
fn scores_that_are_all_masked_excuse_no_softmax() {
    for (mask, precision) in [(-65504, "f16"), (-9984, "bf16")] {
        let scratch = Scratch::with_model(
            "g (float[8,16] x) => (float[8,16] y) { y = Softmax(x) }",
            &format!("np.save('x.npy', np.full((8, 16), {mask}, 'f'))"),
        );
        scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
        let arguments = format!("m.onnx output --precision {precision}");
        scratch.compare(&arguments, 0);
        scratch.python("edit_tensor('output', 'y', lambda y: 2 * y)");
        assert_eq!(culprits(&scratch.compare(&arguments, 1)), ["Softmax_0"], "{mask}");
    }
}

#[test]
fn bfloat16_does_not_excuse_a_cast_that_rounds() {
    let scratch = Scratch::with_model(
        "g (float[2] x) => (int64[2] y) { y = Cast<to=7>(x) }",
        "np.save('x.npy', np.float32([40.5, 50.5]))",
    );
    scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
    scratch.python("edit_tensor('output', 'y', lambda y: y + 1)");
    assert_eq!(culprits(&scratch.compare("m.onnx output --precision bf16", 1)), ["Cast_0"]);
}

#[test]
fn quantisation_is_loss_and_a_fault_within_it_is_a_culprit() {
    let scratch = with_network(
        "
        os.environ['ORT_DISABLE_TELEMETRY'] = '1'
        from onnxruntime.quantization import quantize_dynamic, quantize_static
        class Reader:
            def __init__(self):
                self.left = [{'x': np.load('x.npy')}]
            def get_next(self):
                return self.left.pop() if self.left else None
        edit_model('m.onnx', 'bad.onnx', w2=lambda w: w * 1.2)
        for name in ['m', 'bad']:
            quantize_dynamic(f'{name}.onnx', f'{name}_dynamic.onnx', reduce_range=True)
            quantize_static(f'{name}.onnx', f'{name}_static.onnx', Reader(), reduce_range=True)
        ",
    );
    for kind in ["dynamic", "static"] {
        let flags = "--input_data x.npy --max_rel_l2 0.1";
        let report = scratch.compare(&format!("m.onnx m_{kind}.onnx {flags}"), 0);
        assert!(report["quantisation_loss"].as_array().unwrap().len() >= 3, "{kind}");
        assert_eq!(
            culprits(&scratch.compare(&format!("m.onnx bad_{kind}.onnx {flags}"), 1)),
            ["C"],
            "{kind}"
        );
        scratch.compare(&format!("m_{kind}.onnx m_{kind}.onnx {flags}"), 0);
    }
}

#[test]
fn a_quantiser_inherits_noise() {
    let scratch = Scratch::with_model(
        "g (float[2] x) => (uint8[2] y) <float step = {1}, uint8 zero = {0}> { a = Abs(x) y = QuantizeLinear(a, step, zero) }",
        "np.save('x.npy', np.float32([2.5, 7]))",
    );
    scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
    scratch.python("edit_tensor('output', 'a', lambda a: a + np.float32(5e-7))\nedit_tensor('output', 'y', lambda _: np.uint8([3, 7]))");
    assert_eq!(scratch.compare("m.onnx output", 0)["inherited"], 1);
    scratch.python("edit_tensor('output', 'y', lambda _: np.uint8([3, 9]))");
    assert_eq!(culprits(&scratch.compare("m.onnx output", 1)), ["QuantizeLinear_1"]);
}
