//! Verdicts where a fixed limit, or trust in the reference, would give the wrong one.

use serde_json::{Value, json};

use crate::support::{Scratch, culprits, tensor, warns};

const NORMAL: &str = "normal = lambda *shape, random=np.random.default_rng(5): random.normal(size=shape).astype('f')
def with_weights(path, text, **weights):
    save_model(path, text)
    model = onnx.load(path)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(it), name) for name, it in weights.items())
    onnx.save(model, path)
";

fn after(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.python(&format!(
        "{NORMAL}{}",
        String::from_iter(
            script.lines().map(|it| it.strip_prefix("        ").unwrap_or(it).to_owned() + "\n")
        )
    ));
    scratch
}

fn kinds(report: &Value) -> Value {
    report["culprits"].as_array().unwrap().iter().map(|it| it["kind"].clone()).collect()
}

#[test]
fn an_ill_conditioned_row_excuses_only_itself() {
    let scratch = after(
        "save_model('m.onnx', 'g (float[16,48] x) => (float[16,48] y) { y = Softmax(x) }')
        np.save('x.npy', normal(16, 48) + np.float32(3e5) * (ramp(16, 1) == 2))",
    );
    scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
    for (row, code) in [(2, 0), (7, 1)] {
        scratch.python(&format!(
            "edit_tensor('output', 'y', lambda y: y * (1 + np.float32(0.004) * np.cos(ramp(48)) * (ramp(16, 1) == {row})))
np.savez('y.npz', y=np.load(dumped('output')['y']))"
        ));
        assert_eq!(culprits(&scratch.compare("m.onnx output", code)).len(), code as usize);
        scratch.compare("m.onnx y.npz --input_data x.npy --precision f32", code);
    }
}

#[test]
fn outputs_are_held_to_their_precision_unless_a_limit_is_set() {
    let scratch = after(
        "network('m.onnx'), np.save('x.npy', normal(8, 32))
        edit_model('m.onnx', 'off.onnx', w3=lambda w: w * np.float32(1.002))
        np.savez('y.npz', y=reference('off.onnx', [dict(x=np.load('x.npy'))])['y'][0])",
    );
    let sides = "m.onnx y.npz --input_data x.npy";
    let output = &scratch.compare(&format!("{sides} --precision f32"), 1)["outputs"][0];
    assert!(
        output["status"] == "fail" && output["flips"] == 0 && output["expected_rel_l2"].as_f64() < Some(1e-5)
    );
    for flags in ["--precision f16", "--precision f32 --max_rel_l2 0.01", "--precision f32 --atol 0.1", ""] {
        scratch.compare(&format!("{sides} {flags}"), 0);
    }
    for command in ["real-data off.onnx x.npy --dim N=8 --check", "bench-queues off.onnx -n 30 --verify"] {
        scratch.run(&format!("{command} --reference m.onnx")).exits(1).prints("f32 explains about");
        scratch.run(&format!("{command} --reference m.onnx --max_rel_l2 0.05")).succeeds();
    }
}

#[test]
fn one_wrong_item_fails_its_batch() {
    let scratch = after(
        "save_model('m.onnx', 'g (float[N,8] x) => (float[N,8] y) { y = Sin(x) }')
        save_model('bad.onnx', 'g (float[N,8] x) => (float[N,8] y) <float low = {-9}> { c = Max(x, low) y = Sin(c) }')
        np.save('x.npy', normal(3000, 8) - 20 * np.float32(ramp(3000, 1) == 1234))",
    );
    let line = "real-data bad.onnx x.npy --dim N=3000 --check --reference m.onnx --max_rel_l2 0.05";
    scratch.run(line).exits(1).prints("in item 1234");
}

#[test]
fn a_small_item_may_underflow_but_cannot_hide_behind_its_batch() {
    let scratch = after(
        "head = 'g (float[N,16] x) => (float[N,16] y)'
        save_model('m.onnx', head + '{ y = Neg(x) }')
        save_model('flushing.onnx', head + '{ s = Shrink<lambd=1e-7>(x) y = Neg(s) }')
        save_model('half.onnx', head + '{ h = Cast<to=10>(x) n = Neg(h) y = Cast<to=1>(n) }')
        np.save('x.npy', normal(8, 16) * np.float32(np.where(ramp(8, 1) == 3, 1e-9, 1)))",
    );
    let check =
        |model: &str| scratch.run(&format!("real-data {model} x.npy --dim N=8 --check --reference m.onnx"));
    check("flushing.onnx").exits(1).prints("in item 3");
    check("half.onnx").succeeds();
}

#[test]
fn a_reference_that_is_inaccurate_is_named_and_mended() {
    let scratch = after(
        "save_model('m.onnx', 'g (float[4,32] x) => (float[4,32] y) { p = Sigmoid(x) y = Sqrt(p) }')
        np.save('x.npy', x := normal(4, 32) / 2 - 16)
        np.savez('y.npz', y=np.float32((1 + np.exp(-np.float64(x)))**-0.5))",
    );
    scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
    scratch.python("y = np.load('y.npz')['y']\nedit_tensor('output', 'p', lambda _: y * y), edit_tensor('output', 'y', lambda _: y)");
    for target in ["output", "y.npz --input_data x.npy"] {
        let report = scratch.compare(&format!("m.onnx {target}"), 0);
        assert_eq!(report["reference_faults"][0]["node"], "Sigmoid_0");
        assert!(report["outputs"][0]["rel_l2"].as_f64().unwrap() < 1e-6);
    }
}

#[test]
fn integer_products_are_judged_by_their_exact_result() {
    let scratch = after(
        "random = np.random.default_rng(0)
        x, w = random.integers(200, 256, (3, 64), 'uint8'), random.integers(90, 128, (64, 5), 'int8')
        with_weights('m.onnx', 'g (uint8[3,64] x) => (float[3,5] y) { p = MatMulInteger(x, w) y = Cast<to=1>(p) }', w=w)
        p = x.astype('i') @ w.astype('i')
        np.save('x.npy', x), np.savez('layers.npz', p=p, y=np.float32(p)), np.savez('y.npz', y=np.float32(p))
        np.savez('wrong.npz', p=p + 1, y=np.float32(p + 1))",
    );
    let saturates = scratch.python(
        "print((reference('m.onnx', [dict(x=np.load('x.npy'))])['y'] != np.load('y.npz')['y']).any())",
    );
    for target in ["layers.npz", "y.npz"] {
        let report = scratch.compare(&format!("m.onnx {target} --input_data x.npy"), 0);
        assert_eq!(report["reference_faults"][0]["node"] == "MatMulInteger_0", saturates == "True");
    }
    assert_eq!(culprits(&scratch.compare("m.onnx wrong.npz --input_data x.npy", 1)), ["MatMulInteger_0"]);
}

#[test]
fn long_sums_in_any_order_are_honest() {
    for body in ["y = ReduceSum(x, axes)", "y = MatMul(x, ones)"] {
        let scratch = after(&format!(
            "with_weights('m.onnx', 'g (float[4,9000] x) => (float[4,1] y) {{ {body} }}', axes=[1], ones=np.ones((9000, 1), 'f'))
        np.save('x.npy', np.full((4, 9000), 0.7, 'f'))"
        ));
        scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
        for (factor, code) in [(1.0, 0), (1.002, 1)] {
            scratch.python(&format!("edit_tensor('output', 'y', lambda _: np.load('x.npy').cumsum(1)[:, -1:] * np.float32({factor}))"));
            scratch.compare("m.onnx output", code);
        }
    }
}

#[test]
fn sums_in_16_bits_are_a_habit_or_a_fault() {
    let scratch = after(
        "text = 'g (float[16,512] x) => (float[16,512] y) { a = MatMul(x, w) b = MatMul(a, w) c = MatMul(b, w) y = MatMul(c, w) }'
        with_weights('m.onnx', text, w=(w := normal(512, 512) / 23)), np.save('x.npy', x := normal(16, 512))
        narrow = lambda a: sum(np.float16(a[:, k, None] * np.float16(w[k])) for k in range(512))
        wide = lambda a: np.float16(np.float32(a) @ np.float32(np.float16(w)))
        for name, kernels in dict(all=[narrow] * 4, one=[wide, narrow, wide, wide]).items():
            value = np.float16(x)
            np.savez(name, **{it: np.float32(value := kernel(value)) for it, kernel in zip('abcy', kernels)})",
    );
    assert!(warns(
        &scratch.compare("m.onnx all.npz --input_data x.npy --precision f16", 0),
        "sums of MatMul in 16 bits"
    ));
    assert_eq!(
        culprits(&scratch.compare("m.onnx one.npz --input_data x.npy --precision f16", 1)),
        ["MatMul_1"]
    );
}

#[test]
fn float32_is_held_to_correct_rounding_unless_the_device_never_is() {
    let scratch = after(
        "text = 'g (float[64,64] x) => (float[64,64] y) { a = Mul(x, w) b = Mul(a, w) c = Mul(b, w) y = Mul(c, w) }'
        with_weights('m.onnx', text, w=(w := normal(64) / 9 + 1)), np.save('x.npy', x := normal(64, 64))
        for name, errors in dict(none=[0] * 4, all=[2e-7] * 4, one=[0, 2e-7, 0, 0], gross=[1e-5] * 4).items():
            value = x
            np.savez(name, **{it: (value := np.float32(np.float64(value) * w * (1 + error))) for it, error in zip('abcy', errors)})",
    );
    for (target, count) in [("none", 0), ("all", 0), ("one", 1), ("gross", 4)] {
        let report =
            scratch.compare(&format!("m.onnx {target}.npz --input_data x.npy --precision f32"), count.min(1));
        assert_eq!((culprits(&report).len(), &report["warnings"]), (count as usize, &json!([])), "{target}");
    }
}

#[test]
fn a_folded_result_is_paired_by_what_it_means() {
    let scratch = after(
        "w, gain, ends = normal(16, 16), normal(16), 'g (float[8,16] x) => (float[8,16] y)'
        with_weights('m.onnx', ends + '{ p = MatMul(x, w) scaled = Mul(p, gain) y = Tanh(scaled) }', w=w, gain=gain)
        for name, it in dict(right=w * gain, wrong=w * gain * np.float32(1.01)).items():
            with_weights(f'{name}.onnx', ends + '{ p = MatMul(x, w) y = Tanh(p) }', w=it)",
    );
    for (name, code, blamed) in [("right", 0, json!(null)), ("wrong", 1, json!(["MatMul_0", "Mul_1"]))] {
        scratch
            .run(&format!("offline-dump --model_path {name}.onnx -o {name}; rm -r {name}/*/model"))
            .succeeds();
        for target in [format!("{name}.onnx"), name.into()] {
            let report = scratch.compare(&format!("m.onnx {target}"), code);
            assert_eq!((culprits(&report).len(), &report["culprits"][0]["nodes"]), (code as usize, &blamed));
        }
    }
}

#[test]
fn a_quantiser_that_clips_is_the_culprit() {
    let scratch = after(
        "w, ends = normal(32, 32), 'g (float[8,32] x) => (float[8,32] y)'
        with_weights('m.onnx', ends + '{ a = Add(x, x) y = MatMul(a, w) }', w=w), np.save('x.npy', normal(8, 32))
        inner = '{ a = Add(x, x) q = QuantizeLinear(a, s, z) d = DequantizeLinear(q, s, z) y = MatMul(d, w) }'
        first = '{ q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) a = Add(d, d) y = MatMul(a, w) }'
        for name, text, step in [('wide', inner, 0.06), ('inner', inner, 0.01), ('first', first, 0.005)]:
            with_weights(f'{name}.onnx', ends + text, w=w, s=np.float32(step), z=np.int8(0))",
    );
    scratch.compare("m.onnx wide.onnx --input_data x.npy", 0);
    for target in ["inner", "first"] {
        let report = scratch.compare(&format!("m.onnx {target}.onnx --input_data x.npy"), 1);
        assert_eq!((culprits(&report), kinds(&report)), (vec!["Add_0"], json!(["clipping"])), "{target}");
    }
}

#[test]
fn wrong_4_bit_scales_and_channels_are_culprits() {
    let scratch = after(
        "w = normal(128, 48) * np.float32(np.geomspace(0.5, 2, 48))
        with_weights('m.onnx', 'g (float[16,128] x) => (float[16,48] y) { y = MatMul(x, w) }', w=w), np.save('x.npy', normal(16, 128))
        blocks = w.T.reshape(48, 4, 32)
        scales = np.abs(blocks).max(-1) / 7
        q = np.uint8(np.rint(blocks / scales[..., None]) + 8)
        packed, order = q[..., ::2] | q[..., 1::2] << 4, np.r_[1, 0, 2:48]
        text = '''<ir_version: 10, opset_import: [\"\": 18, \"com.microsoft\": 1]> g (float[16,128] x) => (float[16,48] y) {
            y = com.microsoft.MatMulNBits<K=128, N=48, bits=4, block_size=32>(x, packed, scales) }'''
        for name, p, s in [('right', packed, scales), ('scaled', packed, scales * 1.08), ('swapped', packed[order], scales)]:
            with_weights(f'{name}.onnx', text, packed=p, scales=np.float32(s).ravel())",
    );
    let compare = |target: &str, code| {
        scratch.compare(
            &format!("m.onnx {target}.onnx --input_data x.npy --max_rel_l2 0.5 --min_cosine 0.9"),
            code,
        )
    };
    assert_eq!(compare("right", 0)["quantisation_loss"][0]["node"], "MatMul_0");
    assert_eq!(
        [kinds(&compare("scaled", 1)), kinds(&compare("swapped", 1))],
        [json!(["weight"]), json!(["weight"])]
    );
}

#[test]
fn the_gate_can_be_the_outputs_and_a_failure_says_where_error_grows() {
    let scratch = after(
        "ends, head = 'g (float[4,64] x) => (float[4,64] y) <float c = {9.9}, float s = {0.08}, uint8 z = {0}>', 'a = Abs(x)'
        save_model('m.onnx', ends + '{ a = Abs(x) [near] d = Sub(a, c) y = Add(d, x) }')
        save_model('q.onnx', ends + '{ a = Abs(x) q = QuantizeLinear(a, s, z) r = DequantizeLinear(q, s, z) d = Sub(r, c) y = Add(d, x) }')
        np.save('x.npy', normal(4, 64) / 9 + 10)",
    );
    let report = scratch.compare("m.onnx q.onnx --input_data x.npy", 1);
    assert!(culprits(&report).is_empty() && report["amplifier"]["node"] == "near");
    let report = scratch.compare("m.onnx q.onnx --input_data x.npy --gate outputs", 0);
    let [error, expected] =
        ["rel_l2", "expected_rel_l2"].map(|key| report["outputs"][0][key].as_f64().unwrap());
    assert!((0.5..2.0).contains(&(error / expected)) && report["failed"] == 1, "{error} {expected}");
    scratch.compare("m.onnx q.onnx --input_data x.npy --gate outputs --max_rel_l2 1e-4", 1);
}

#[test]
fn labels_score_both_sides() {
    let scratch = after(
        "edit_model('examples/digits.onnx', 'bad.onnx', **{'block2.weight': lambda w: w[::-1].copy()})",
    );
    let flags = "--input_data examples/feed.popef --labels examples/labels.txt";
    let report = scratch.compare(&format!("examples/digits.onnx bad.onnx {flags}"), 1);
    let alone = scratch.report("real-data bad.onnx examples/feed.popef --labels examples/labels.txt");
    let output = &report["outputs"][0];
    let correct = [0, 1].map(|side| (output["accuracy"][side].as_f64().unwrap() * 101.0).round() as u64);
    assert_eq!(json!(correct), json!([98, alone["accuracy"]["top1_correct"]]));
    assert!(
        output["predictions"] == 101
            && output["flips"].as_u64() >= Some(98 - alone["accuracy"]["top1_correct"].as_u64().unwrap())
    );
    scratch.write("few.txt", "1\n2\n");
    scratch
        .run("compare examples/digits.onnx bad.onnx --labels few.txt")
        .refuses(&["few.txt", "2 labels", "1 items"]);
}

#[test]
fn the_reference_gets_the_targets_random_draws() {
    let text = "g (float[64] x) => (float[64] y) { r = RandomUniformLike(x) n = Mul(x, r) y = Exp(n) }";
    let scratch =
        Scratch::with_model(text, &format!("save_model('bad.onnx', {:?})", text.replace("Exp", "Cosh")));
    let report = scratch.compare("m.onnx m.onnx --device openvino --precision f32", 0);
    assert_eq!(
        json!([tensor(&report, "r")["status"], tensor(&report, "y")["status"]]),
        json!(["unchecked", "pass"])
    );
    scratch
        .run("compare m.onnx m.onnx")
        .succeeds()
        .prints("PASS (1 operator undecided)")
        .prints("it is random");
    assert_eq!(culprits(&scratch.compare("m.onnx bad.onnx", 1)), ["Exp_2"]);
    // Without the draws, the layers before them prove nothing of the output.
    scratch.run("offline-dump --model_path m.onnx --exclude r").succeeds();
    assert_eq!(scratch.compare("m.onnx output", 1)["outputs"][0]["status"], "unchecked");
}

#[test]
fn a_converters_cast_is_blamed_where_it_overflows() {
    let scratch = after(
        "save_model('m.onnx', 'g (float[4,8] x) => (float[4,8] y) { [square] s = Mul(x, x) [root] y = Sqrt(s) }')
        np.save('x.npy', normal(4, 8) * 400), to_float16('m.onnx', 'half.onnx', node_block_list=['square'])",
    );
    let report = scratch.compare("m.onnx half.onnx --input_data x.npy", 1);
    assert_eq!((kinds(&report), &report["culprits"][0]["op"]), (json!(["overflow"]), &json!("Cast")));
    scratch.python(
        "ends = 'g (int64[2] x) => (int64[2] y)'
save_model('m.onnx', ends + '{ y = Neg(x) }'), np.save('x.npy', np.int64([7, 1 << 33]))
save_model('narrow.onnx', ends + '{ [down] n = Cast<to=6>(x) m = Neg(n) y = Cast<to=7>(m) }')",
    );
    let report = scratch.compare("m.onnx narrow.onnx --input_data x.npy", 1);
    assert_eq!((kinds(&report), culprits(&report)), (json!(["overflow"]), vec!["down"]));
}

#[test]
fn a_wrong_output_shape_is_a_verdict() {
    let scratch = Scratch::with_model(
        "g (float[2,6] x) => (float[2,6] y) { a = Tanh(x) y = Neg(a) }",
        "save_model('bad.onnx', 'g (float[2,6] x) => (float[2,6] y) { a = Tanh(x) where = NonZero(a) y = Cast<to=1>(where) }')",
    );
    for device in ["cpu", "openvino --precision f32"] {
        let report = scratch.compare(&format!("m.onnx bad.onnx --device {device}"), 1);
        assert_eq!(report["outputs"][0]["reason"], "the shape is [2, 12], not [2, 6]");
        scratch
            .run(&format!("bench-queues bad.onnx --verify --reference m.onnx --device {device}"))
            .exits(1)
            .prints("[2, 12]");
    }
}

#[test]
fn a_case_that_does_not_reproduce_says_so() {
    let scratch = after("network('m.onnx'), edit_model('m.onnx', 'bad.onnx', w2=lambda w: -w)");
    scratch.run("compare m.onnx bad.onnx --repro cases").exits(1).prints("does not reproduce alone");
}

#[test]
fn formats_are_inferred_from_errors_and_not_from_low_bits() {
    let scratch = after(
        "network('m.onnx'), np.save('x.npy', x := normal(32, 32))
        weights = [numpy_helper.to_array(it) for it in onnx.load('m.onnx').graph.initializer]
        half = lambda it: np.float32(np.float16(it)) * np.float32(1.0000001)
        grid = lambda it: np.rint(it / (step := np.ptp(it) / 240)) * step
        for name, narrow in dict(half=half, grid=grid).items():
            for suffix, factor in [('', 1), ('_bad', 1.004 if name == 'half' else 1.1)]:
                a = narrow(narrow(x) @ narrow(weights[0]))
                d = narrow(np.tanh(c := narrow((b := narrow(a.clip(0))) @ narrow(weights[1]) * np.float32(factor))))
                np.savez(name + suffix, a=a, b=b, c=c, d=d, y=narrow(d @ narrow(weights[2])))",
    );
    for (name, format) in [("half", "f16"), ("grid", "quantised")] {
        let report = scratch.compare(&format!("m.onnx {name}.npz --input_data x.npy --whole"), 0);
        assert_eq!(report["target"]["precision"], format);
        assert_eq!(
            culprits(&scratch.compare(&format!("m.onnx {name}_bad.npz --input_data x.npy --whole"), 1)),
            ["C"]
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn dumps_of_real_npu_simulators_have_only_their_real_faults() {
    let scratch = Scratch::new();
    scratch.run(r#"ln -s "$REPOSITORY"/../shared/data/npu-dumps/* ."#).succeeds();
    let (digits, norm, rknn) =
        ("qnn_htp_fp16_digits", "qnn_htp_fp16_layernorm_overflow", "rknn_rk3588_i8_digits");
    assert_eq!(scratch.compare(&format!("{digits}/model.onnx {digits}"), 0)["replayed"], 9);
    let report = scratch.compare(&format!("{norm}/model.onnx {norm}"), 1);
    assert_eq!((culprits(&report), kinds(&report)), (vec!["square"], json!(["overflow"])));
    let report = scratch.compare(&format!("{rknn}/golden {rknn}/simulator --model {digits}/model.onnx"), 0);
    assert!(report["target"]["precision"] == "quantised" && report["replayed"] == 9);
    // Its text files alone say as much.
    scratch.run(&format!("cp -RL {rknn} text; chmod -R u+w text; rm -r text/simulator/npy")).succeeds();
    scratch.compare(&format!("{digits}/model.onnx text/simulator"), 0);
}

#[test]
fn large_values_hide_no_error_beside_them() {
    // A mask, a detector's boxes beside its scores, and one ill-conditioned row.
    for (body, weight, fault, precision) in [
        ("y = Add(x, w)", "np.float32(-1e9) * (ramp(32) == 3)", "np.where(y > -1e8, -y, y)", "f32"),
        ("y = Mul(x, w)", "np.float32([[600]] * 4 + [[1]] * 2)", "y * (ramp(6, 1) < 4)", "bf16"),
        (
            "a = Add(x, w) y = Softmax(a)",
            "np.float32(1e6) * (ramp(6, 1) == 1)",
            "y * np.float32(1.01)",
            "f32",
        ),
    ] {
        let scratch = after(&format!(
            "with_weights('m.onnx', 'g (float[1,6,32] x) => (float[1,6,32] y) {{ {body} }}', w={weight}), np.save('x.npy', normal(1, 6, 32))
        y = reference('m.onnx', [dict(x=np.load('x.npy'))])['y'][0]
        np.savez('right.npz', y=np.nextafter(y, 0)), np.savez('wrong.npz', y={fault})"
        ));
        for (target, code) in [("right", 0), ("wrong", 1)] {
            scratch.compare(&format!("m.onnx {target}.npz --input_data x.npy --precision {precision}"), code);
        }
        scratch.run("offline-dump --model_path m.onnx --input_data x.npy").succeeds();
        scratch.python("edit_tensor('output', 'y', lambda _: np.load('wrong.npz')['y'])");
        assert_eq!(
            culprits(&scratch.compare(&format!("m.onnx output --precision {precision}"), 1)).len(),
            1,
            "{body}"
        );
    }
}

#[test]
fn an_output_of_pure_rounding_is_undecided() {
    let scratch = after(
        "with_weights('m.onnx', 'g (float[16,8] x) => (float[16,8] y) { a = Add(x, one) b = Sub(a, x) y = Sub(b, one) }', one=np.float32(1.1))
        np.save('x.npy', normal(16, 8)), np.savez('zero.npz', y=np.zeros((16, 8), 'f')), np.savez('more.npz', y=normal(16, 8) / 1e4)",
    );
    scratch.run("offline-dump --model_path m.onnx --input_data x.npy; rm -r output/*/model").succeeds();
    scratch.python("edit_tensor('output', 'b', lambda b: 0 * b + np.float32(1.1)), edit_tensor('output', 'y', lambda y: 0 * y)");
    let report = scratch.compare("m.onnx output", 0);
    assert_eq!(report["outputs"][0]["status"], "inherited");
    assert!(report["undecided"][0]["reason"].as_str().unwrap().contains("rounding alone"));
    // With no operators to vouch for it, it proves nothing.
    scratch.python("save_model('zero.onnx', 'g (float[16,8] x) => (float[16,8] y) { y = Sub(x, x) }')");
    scratch.run("real-data zero.onnx x.npy --check --reference m.onnx").exits(1).prints("rounding alone");
    for (target, status) in [("zero", "unchecked"), ("more", "fail")] {
        let report = scratch.compare(&format!("m.onnx {target}.npz --input_data x.npy --precision f32"), 1);
        assert_eq!(report["outputs"][0]["status"], status);
    }
}

#[test]
fn outputs_that_are_all_nan_prove_nothing() {
    let scratch = Scratch::with_model(
        "g (float[4] x) => (float[4] y) { y = Sqrt(x) }",
        "np.save('x.npy', -1 - ramp(4))",
    );
    assert_eq!(scratch.compare("m.onnx m.onnx --input_data x.npy", 1)["outputs"][0]["status"], "unchecked");
}

#[test]
fn draws_of_another_distribution_are_a_fault() {
    let text = "g (float[256] x) => (float[256] y) { r = RandomNormalLike(x) y = Add(x, r) }";
    let scratch = Scratch::with_model(
        text,
        &format!("save_model('bad.onnx', {:?})", text.replace("Like", "Like<scale=3.0>")),
    );
    assert_eq!(culprits(&scratch.compare("m.onnx bad.onnx", 1)), ["RandomNormalLike_0"]);
}

#[test]
fn clipping_where_an_activation_saturates_is_harmless() {
    let scratch = after(
        "ends = 'g (float[8,32] x) => (float[8,32] y) <float s = {0.02}, int8 z = {0}>'
        save_model('m.onnx', ends + '{ a = Add(x, x) y = HardSigmoid(a) }'), np.save('x.npy', normal(8, 32) * 2)
        save_model('q.onnx', ends + '{ a = Add(x, x) q = QuantizeLinear(a, s, z) d = DequantizeLinear(q, s, z) y = HardSigmoid(d) }')",
    );
    scratch.compare("m.onnx q.onnx --input_data x.npy --gate outputs", 0);
}

#[test]
fn a_device_need_not_quantise_on_the_fly() {
    let scratch = after(
        "from onnxruntime.quantization import quantize_dynamic
        text = 'g (float[12,1,16] x) => (float[12,1,1,8] y) { y = LSTM<hidden_size=8>(x, w, r) }'
        with_weights('float.onnx', text, w=normal(1, 32, 16) / 4, r=normal(1, 32, 8) / 3)
        quantize_dynamic('float.onnx', 'm.onnx', reduce_range=True), np.save('x.npy', normal(12, 1, 16))",
    );
    let report = scratch.compare("m.onnx m.onnx --input_data x.npy --device openvino --precision f32", 0);
    assert_eq!(tensor(&report, "y")["explained_by"], "the reference's own quantising");
}

#[test]
fn shape_arithmetic_and_casts_of_infinity_raise_no_alarm() {
    let scratch = after(
        "save_model('m.onnx', '''g (float[1,2,5,5] x, float[3] d) => (float[1,2,8,8] y, int64[3] b)
            <float area = {64}, int64[1] zero = {0}, int64[2] head = {1, 2}, int64 low = {-3}> {
            root = Sqrt(area) side = Cast<to=7>(root) s = Unsqueeze(side, zero) sizes = Concat<axis=0>(head, s, s)
            t = Tanh(x) y = Resize<mode=\"cubic\">(t, , , sizes) l = Log(d) i = Cast<to=7>(l) b = Max(i, low) }''')
        np.savez('x.npz', x=(x := normal(1, 2, 5, 5)), d=np.float32([0, 5, 30]))
        results = {name: it[0] for name, it in reference('m.onnx', [dict(np.load('x.npz'))]).items()}
        np.savez('off.npz', y=results['y'] * np.float32(1.03), b=results['b'])",
    );
    let report =
        scratch.compare("m.onnx m.onnx --input_data x.npz --whole --device openvino --precision f32", 0);
    assert_eq!(report["undecided"], json!([]));
    scratch.compare("m.onnx off.npz --input_data x.npz --whole --precision f16", 1);
}
