//! The example, MiniLM and ONNX's operator cases.

use crate::support::{BENCHMARKS, Scratch};

#[test]
fn the_example_names_the_right_digits() {
    let scratch = Scratch::new();
    scratch.run("real-data -o out_feed.popef -n 4 examples/digits.popef examples/feed.popef").succeeds();
    scratch.run("accelrig popef dump out_feed.popef").succeeds().prints("Number of tensors: 4\n");
    scratch
        .run("accelrig popef unpack out_feed.popef -o out; accelrig popef unpack examples/feed.popef -o in")
        .succeeds();
    let correct = scratch.python(
        "
        labels, images = np.loadtxt('examples/labels.txt', int), np.load('in/image.npy')
        [(name, expected)] = reference('examples/digits.onnx', [{'image': it} for it in images]).items()
        scores = np.load(f'out/{name}.npy')
        assert_allclose(scores, expected[:4], atol=1e-5)
        same(scores.argmax(-1).ravel(), labels[:4])
        assert len(labels) == 101 and sum(it.stat().st_size for it in Path('examples').glob('*.popef')) < 10**6
        print((expected.argmax(-1).ravel() == labels).sum())
        ",
    );
    assert!(correct.parse::<u32>().unwrap() >= 95);
    for model in
        ["digits.popef", "digits.onnx --dim batch=8", "digits.popef --device openvino --precision f32"]
    {
        let run = scratch
            .run(&format!("real-data examples/{model} examples/feed.popef --labels examples/labels.txt"));
        run.succeeds().prints(&format!("({correct} of 101)"));
    }
}

/// Holds the model, three padded batches as `feed.npz`, and onnxruntime's results as `expected.npz`.
fn minilm(model: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.link_minilm(model);
    scratch.python(&format!(
        "
        random = np.random.default_rng(0)
        mask = (np.arange(16) < random.integers(4, 17, (3, 2, 1))).astype('int64')
        feed = dict(input_ids=random.integers(1000, 30000, mask.shape) * mask, attention_mask=mask, token_type_ids=0 * mask)
        np.savez('feed.npz', **feed)
        np.savez('expected.npz', **reference({model:?}, [{{name: it[row] for name, it in feed.items()}} for row in range(3)]))
        "
    ));
    scratch
}

fn benchmark_minilm(scratch: &Scratch, model_and_flags: &str) {
    for bench in BENCHMARKS {
        let report =
            scratch.report(&format!("{bench} {model_and_flags} --dim sequence_length=16 -n 4 --threads 1"));
        assert!(report["requests"] == 4 && report["failed"] == 0, "{report}");
        assert_eq!(report["quantised"], model_and_flags.contains("quantized"));
    }
}

#[test]
fn minilm_on_cpu_equals_onnxruntime_in_python() {
    for model in ["model.onnx", "model_quantized.onnx"] {
        let scratch = minilm(model);
        benchmark_minilm(&scratch, model);
        scratch.run(&format!("real-data -o out.npz {model} feed.npz --threads 1")).succeeds();
        scratch.python("same(*(np.load(it)['last_hidden_state'] for it in ['out.npz', 'expected.npz']))");
    }
}

#[test]
fn minilm_on_openvino_is_close_to_onnxruntime() {
    let scratch = minilm("model.onnx");
    benchmark_minilm(&scratch, "model.onnx --device openvino");
    scratch.run("real-data -o out.npz model.onnx feed.npz --device openvino --precision f32").succeeds();
    scratch.python("assert_allclose(*(np.load(it)['last_hidden_state'] for it in ['out.npz', 'expected.npz']), atol=1e-4)");
}

#[test]
fn minilm_converted_to_float16_has_no_culprit() {
    let scratch = minilm("model.onnx");
    scratch.python(
        "
        to_float16('model.onnx', 'half.onnx')
        np.savez('first.npz', **{name: it[0] for name, it in np.load('feed.npz').items()})
        ",
    );
    let report = scratch.compare("model.onnx half.onnx --input_data first.npz --whole", 0);
    // The mask and its product, six masked scores, and thirteen epsilons.
    assert!(report["replayed"] == 637 && report["inherited"] == 21, "{}", report["inherited"]);
}

#[test]
fn a_sample_of_onnx_operator_cases_passes() {
    let run = Scratch::new().run(r#""$PYTHON" "$REPOSITORY/scripts/operator_cases.py" --sample 80 --seed 1"#);
    run.succeeds().prints("cases: 80\n").prints("\nfailed: 0\n");
}

#[test]
fn the_operator_cases_notice_wrong_outputs() {
    let scratch = Scratch::new();
    scratch.write("zeros", "#!/bin/sh\nexec real-data --device null \"$@\"\n");
    let cases = r#""$PYTHON" "$REPOSITORY/scripts/operator_cases.py" --real-data ./zeros --only test_abs"#;
    scratch.run(&format!("chmod +x zeros; {cases}")).exits(1).prints("failed: 1").remarks("other values");
}
