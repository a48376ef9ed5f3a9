//! Replay names the operator at fault, says why, and blames no other.

use serde_json::{Value, json};

use crate::support::{Scratch, culprits, tensor};

fn reason(report: &Value) -> &str {
    report["culprits"][0]["reason"].as_str().unwrap()
}

/// Dumps `m.onnx` into `output`.
fn dump(scratch: &Scratch, flags: &str) {
    scratch.run(&format!("rm -rf output; offline-dump --model_path m.onnx {flags}")).succeeds();
}

#[test]
fn each_planted_fault_is_named_and_no_bystander() {
    let scratch = Scratch::new();
    scratch.python(
        "
        network('m.onnx')
        network('leaky.onnx', 'LeakyRelu')
        edit_model('leaky.onnx', 'bad.onnx', w1=lambda w: w * 1.01, w3=lambda w: w + np.float32(ramp(32, 32) == 67))
        ",
    );
    let report = scratch.compare("m.onnx bad.onnx --dim N=8", 1);
    assert_eq!(culprits(&report), ["A", "B", "Y"]);
    let run = scratch.run("compare m.onnx bad.onnx --dim N=8");
    run.exits(1).prints("scaled by 1.01").prints("1 of 1024 elements), most at [2, 3]").prints("LeakyRelu");
    // With the target's model gone, only the replay can tell.
    scratch.run("offline-dump --model_path bad.onnx --dim N=8; rm -r output/*/model").succeeds();
    assert_eq!(culprits(&scratch.compare("m.onnx output", 1)), ["A", "B", "Y"]);
    assert_eq!(culprits(&scratch.compare("m.onnx output --local_tolerance 40000", 1)), ["B", "Y"]);
}

#[test]
fn a_fault_among_fused_operators_names_the_group() {
    let scratch = Scratch::new();
    scratch.python("network('m.onnx')\nedit_model('m.onnx', 'bad.onnx', w2=lambda w: w * 1.01)");
    scratch.run("offline-dump --model_path bad.onnx --exclude c").succeeds();
    assert_eq!(culprits(&scratch.compare("m.onnx output", 1)), ["C"]);
    scratch.run("rm -r output/*/model").succeeds();
    assert_eq!(scratch.compare("m.onnx output", 1)["culprits"][0]["nodes"], json!(["C", "D"]));
}

#[test]
fn an_activation_that_is_computed_from_its_input_is_judged_from_there() {
    let scratch = Scratch::with_model(
        "g (float[16,32] x) => (float[16,32] y, float z) {
            root = Constant<value_float=1.4142135>() one = Constant<value_float=1.0>()
            half = Constant<value_float=0.5>()
            a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)
            z = Sum(root, one, half) }",
        "np.save('x.npy', np.random.default_rng(0).normal(-2, 0.2, (16, 32)).astype('f'))",
    );
    scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
    for (dtype, flag, wrong) in
        [("float32", "f32", 1.002), ("float16", "f16", 1.05), ("bfloat16", "bf16", 1.3)]
    {
        for factor in [1.0, wrong] {
            // The inner tensors each follow from the one before, and the result straight from x.
            scratch.python(&format!(
                "
import math, ml_dtypes
narrow, erf = lambda it: it.astype('{dtype}').astype('f'), np.vectorize(math.erf)
x = np.load('x.npy').astype('d')
c = narrow((b := narrow(erf(a := narrow(x / 2**0.5)))) + 1)
y = narrow(x * (1 + erf(x / 2**0.5) + 2e-7) * 0.5 * {factor})
for name, value in zip('abcdy', [a, b, c, narrow(x * c), y]):
    np.save(dumped('output')[name], value)"
            ));
            let arguments = format!("m.onnx output --precision {flag} --min_cosine 0 --max_rel_l2 9");
            let blamed = if factor == wrong { &["Mul_7"][..] } else { &[] };
            assert_eq!(culprits(&scratch.compare(&arguments, blamed.len() as i32)), blamed, "{flag}");
        }
    }
}

#[test]
fn what_only_resembles_an_activation_has_no_such_excuse() {
    for (body, fault) in [
        ("a = Mul(x, x) b = ReduceMean(a) c = Sqrt(b) y = Div(x, c)", "y * np.float32(1.0003)"),
        ("a = Tanh(x) b = Mul(x, a) y = Add(b, mask)", "np.where(y > -1e8, -3 * y, y)"),
    ] {
        let scratch = Scratch::with_model(
            &format!("g (float[8,2] x) => (float[8,2] y) <float[2] mask = {{0, -1e9}}> {{ {body} }}"),
            "np.save('x.npy', np.random.default_rng(0).normal(0, 100, (8, 2)).astype('f'))",
        );
        scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
        scratch.python(&format!("edit_tensor('output', 'y', lambda y: {fault})"));
        assert_eq!(culprits(&scratch.compare("m.onnx output", 1)).len(), 1, "{body}");
    }
}

#[test]
fn a_wrong_mask_is_seen_beside_huge_values() {
    let model = |operator| {
        format!(
            "g (float[1,4] x, float[1,4] keep) => (float[1,4] y) <float one = {{1}}, float low = {{-3.4028234e38}}> {{
            padding = Sub(one, keep) mask = Mul(padding, low) masked = {operator}(mask, x) y = Softmax(masked) }}"
        )
    };
    let scratch = Scratch::with_model(&model("Add"), "np.save('keep.npy', np.float32([[1, 1, 1, 0]]))");
    scratch.python(&format!("save_model('bad.onnx', {:?})", model("Sub")));
    scratch
        .run("offline-dump --model_path bad.onnx --input_data x=rand,keep=keep.npy; rm -r output/*/model")
        .succeeds();
    let report = scratch.compare("m.onnx output", 1);
    assert_eq!(culprits(&report), ["Add_2"]);
    assert!(report["culprits"][0]["local_error"].as_f64().unwrap() > 1.9);
}

#[test]
fn moderate_masks_hide_no_fault_and_cause_none() {
    for (mask, precision) in [(-1e4, "f16"), (-1e4, "f32"), (-1e9, "f32")] {
        // The last row is masked whole, as that of a padding token is.
        let scratch = Scratch::with_model(
            "g (float[4,32] x, float[4,32] mask) => (float[4,32] y) { masked = Add(x, mask) y = Softmax(masked) }",
            &format!(
                "np.savez('x.npz', x=np.cos(ramp(4, 32)), mask=np.float32({mask}) * (ramp(4, 32) > 80))"
            ),
        );
        let arguments = format!("m.onnx output --precision {precision}");
        dump(&scratch, "--input_data x.npz");
        scratch.compare(&arguments, 0);
        scratch.python("edit_tensor('output', 'y', lambda y: y * np.float32(1.02))");
        assert_eq!(culprits(&scratch.compare(&arguments, 1)), ["Softmax_1"], "{mask} in {precision}");
        dump(&scratch, "--input_data x.npz");
        // Softmax does not see a shift of whole rows.
        scratch
            .python("edit_tensor('output', 'masked', lambda it: it + np.float32(0.01) * (ramp(4, 32) < 64))");
        assert_eq!(culprits(&scratch.compare(&arguments, 1)), ["Add_0"], "{mask} in {precision}");
        dump(&scratch, "--input_data x.npz");
        scratch.python(
            "edit_tensor('output', 'masked', lambda it: np.where(it < -9e3, it * np.float32(1.003), it))",
        );
        assert!(culprits(&scratch.compare(&arguments, 1)).contains(&"Add_0"), "{mask} in {precision}");
    }
}

#[test]
fn a_mask_within_range_must_meet_the_users_tolerance() {
    let scratch = Scratch::with_model(
        "g (float[2] x) => (float[2] y) { a = Neg(x) y = Tanh(a) }",
        "np.save('x.npy', np.float32([1e4, -1]))",
    );
    dump(&scratch, "--input_data x.npy");
    scratch.python("edit_tensor('output', 'a', lambda a: a - np.float32([0.002, 0]))");
    scratch.compare("m.onnx output", 0);
    assert_eq!(tensor(&scratch.compare("m.onnx output --atol 1e-3 --rtol 0", 1), "a")["status"], "fail");
}

#[test]
fn a_twin_that_reads_one_tensor_through_two_casts_is_healthy() {
    let text = |nodes| format!("g (float[2,3] x) => (float[2,6] y) {{ {nodes} }}");
    let other = text("a = Cast<to=1>(x) b = Cast<to=1>(x) y = Concat<axis=1>(a, b)");
    Scratch::with_model(&text("y = Concat<axis=-1>(x, x)"), &format!("save_model('other.onnx', {other:?})"))
        .compare("m.onnx other.onnx", 0);
}

#[test]
fn the_reason_is_told_where_it_can_be() {
    let scratch = Scratch::with_model(
        "g (float[4,32] x) => (float[4,32] y) { y = Mul(x, x) }",
        "np.save('x.npy', ramp(4, 32) * 3 + 1)",
    );
    for (change, phrase) in [
        ("y * np.float32(0.5)", "scaled by 0.500"),
        ("y.T.reshape(4, 32)", "transposed"),
        ("y.T.copy()", "the shape is [32, 4], not [4, 32]: the layout is transposed"),
        ("np.where(ramp(4, 32) == 33, np.nan, y)", "first NaN, at [1, 1]"),
        ("np.minimum(y, 65504)", "overflows float16's range, first at [2, 21]"),
        ("np.where(ramp(32) == 5, y * 1.1, y)", "channel 5 of axis 1"),
    ] {
        dump(&scratch, "--input_data x.npy");
        scratch.python(&format!("edit_tensor('output', 'y', lambda y: {change})"));
        let report = scratch.compare("m.onnx output", 1);
        assert!(reason(&report).contains(phrase), "{change}: {}", reason(&report));
    }
}

#[test]
fn nan_in_the_data_does_not_hide_a_fault() {
    let scratch = Scratch::with_model(
        "g (float[3] x) => (float[3] y) { a = Neg(x) y = Abs(a) }",
        "np.save('x.npy', np.float32([np.nan, 1, 2]))",
    );
    dump(&scratch, "--input_data x.npy");
    scratch.python("edit_tensor('output', 'y', lambda y: y * np.float32(1.01))");
    assert_eq!(culprits(&scratch.compare("m.onnx output", 1)), ["Abs_1"]);
    // What becomes of a culprit's NaN is not its reader's fault.
    scratch.python("edit_tensor('output', 'a', lambda a: a * np.nan)");
    assert_eq!(culprits(&scratch.compare("m.onnx output", 1)), ["Neg_0"]);
}

#[test]
fn integers_inherit_noise_but_not_faults() {
    let scratch = Scratch::with_model(
        "g (float[1,3] x) => (int64[1] y) { a = Neg(x) best = ArgMax<axis=1, keepdims=0>(a) y = Neg(best) }",
        "np.save('x.npy', np.float32([[-1.5, -1.5, 0]]))\nnp.savez('labels.npz', y=np.int64([-2]))",
    );
    let choose = |index: u8| {
        scratch.python(&format!(
            "edit_tensor('output', 'a', lambda a: a + np.float32([0, 2e-7, 0]))
edit_tensor('output', 'best', lambda _: np.int64([{index}]))
edit_tensor('output', 'y', lambda _: np.int64([-{index}]))"
        ))
    };
    dump(&scratch, "--input_data x.npy");
    // Nothing shows that the operands behind these labels were anywhere near.
    for target in ["output", "m.onnx --input_data x.npy"] {
        assert_eq!(tensor(&scratch.compare(&format!("labels.npz {target}"), 1), "y")["status"], "fail");
    }
    scratch.run("cp -R output altered").succeeds();
    scratch.python("edit_tensor('altered', 'y', lambda y: y + 1)");
    scratch.compare("altered output", 1);
    choose(1);
    assert_eq!(scratch.compare("m.onnx output", 0)["inherited"], 2);
    choose(2);
    let report = scratch.compare("m.onnx output", 1);
    assert_eq!((culprits(&report), &report["inherited"]), (vec!["ArgMax_1"], &json!(0)));
}

#[test]
fn a_comparison_of_equal_values_is_no_tie() {
    let scratch = Scratch::with_model(
        "g (float[2] a, float[2] b) => (bool[2] y) { y = GreaterOrEqual(a, b) }",
        "np.save('x.npy', np.float32([0.3, 0.7]))",
    );
    for (inputs, precision) in [("x.npy,x.npy", "f32"), ("a=ones,b=ones", "bf16")] {
        dump(&scratch, &format!("--input_data {inputs}"));
        scratch.python("edit_tensor('output', 'y', lambda y: ~y)");
        let report = scratch.compare(&format!("m.onnx output --precision {precision}"), 1);
        assert_eq!(culprits(&report), ["GreaterOrEqual_0"]);
    }
}

#[test]
fn a_repro_is_a_valid_test_case() {
    let scratch = Scratch::new();
    scratch.python("network('m.onnx')\nnetwork('tanh.onnx', 'Tanh')\nedit_model('tanh.onnx', 'bad.onnx', w2=lambda w: -w)");
    scratch.compare("m.onnx bad.onnx --repro cases", 1);
    assert_eq!(scratch.list("cases"), ["1_B", "2_C"]);
    scratch.python(
        "
        for case in Path('cases').iterdir():
            onnx.checker.check_model(case / 'model.onnx', full_check=True)
            assert len(onnx.load(case / 'model.onnx').graph.node) == 1
            load = lambda pattern: {it.name: numpy_helper.to_array(it) for it in map(onnx.load_tensor, case.glob(pattern))}
            ((name, found),) = reference(case / 'model.onnx', [load('*/input_*.pb')]).items()
            assert_allclose(found[0], load('*/output_*.pb')[name], atol=1e-6)
            assert not np.allclose(found[0], load('target_output_*.pb')[name], atol=1e-2)
        ",
    );
    scratch.compare("cases/2_C/test_data_set_0 cases/2_C/model.onnx --device openvino --precision f32", 0);
}

#[test]
fn a_swapped_operator_is_found_even_where_its_constant_is_too_small_to_matter() {
    let model = |op| {
        format!("g (float[2,3] x) => (float[2,3] y) <float tiny = {{1e-12}}> {{ [shift] y = {op}(x, tiny) }}")
    };
    let scratch =
        Scratch::with_model(&model("Add"), &format!("save_model('swapped.onnx', {:?})", model("Sub")));
    scratch.run("compare m.onnx swapped.onnx").exits(1).prints("shift (Add): the operator is Sub, not Add");
}
