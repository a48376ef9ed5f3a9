//! `--labels`: top-1 and top-5 accuracy.

use serde_json::json;

use crate::support::Scratch;

/// Every row ranks its classes 9, 8, ... 0, so two of the labels come first and four among the first five.
fn ranked_scores() -> Scratch {
    Scratch::with_model(
        "g (float[N,10] x) => (float[N,10] y) { y = Identity(x) }",
        "
        np.save('x.npy', ramp(7, 10))
        np.save('labels.npy', labels := [9, 4, 5, 0, 8, 1, 9])
        np.savetxt('labels.txt', labels)
        Path('labels.csv').write_text('id,label\\n' + ''.join(f'{row},{it}\\n' for row, it in enumerate(labels)))
        save_model('class.onnx', 'g (float[N,10] x) => (int64[N] y) { y = ArgMax<axis = 1, keepdims = 0>(x) }')
        save_model('turned.onnx', 'g (float[N,10] x) => (float[10,N] y) { y = Transpose(x) }')
        ",
    )
}

#[test]
fn accuracy_is_the_same_at_any_batch_and_from_any_file() {
    let scratch = ranked_scores();
    for flags in ["labels.txt", "labels.npy --dim N=1", "labels.csv --dim N=3"] {
        let run = scratch.run(&format!("real-data m.onnx x.npy --json report.json --labels {flags}"));
        run.succeeds().prints("Top-1 accuracy: 28.57% (2 of 7)").prints("Top-5 accuracy: 57.14% (4 of 7)");
        assert_eq!(scratch.json("report.json")["accuracy"]["top5_correct"], 4);
    }
    let first = scratch.report("real-data m.onnx x.npy --labels labels.txt --dim N=2 -n 2");
    assert_eq!((&first["accuracy"]["top1"], &first["accuracy"]["top5"]), (&json!(0.25), &json!(0.5)));
    let classes = scratch.report("real-data class.onnx x.npy --labels labels.txt --dim N=3");
    assert_eq!(
        (&classes["accuracy"]["top1_correct"], &classes["accuracy"]["top5"]),
        (&json!(2), &json!(null))
    );
}

#[test]
fn top_5_is_shown_only_for_over_five_classes() {
    let scratch = Scratch::with_model("g (float[N,C] x) => (float[N,C] y) { y = Identity(x) }", "");
    scratch.write("labels.txt", "0\n1\n");
    for (classes, is_shown) in [(2, false), (5, false), (6, true)] {
        let flags =
            format!("--dim N=2 --dim C={classes} -n 1 --labels labels.txt --json r.json --html r.html");
        let run = scratch.run(&format!("real-data m.onnx x=rand {flags}"));
        assert_eq!(run.succeeds().prints("Top-1").stdout.contains("Top-5"), is_shown);
        assert_eq!(String::from_utf8(scratch.read("r.html")).unwrap().contains("top-5"), is_shown);
        assert_eq!(scratch.json("r.json")["accuracy"]["classes"], classes);
    }
}

#[test]
fn labels_that_do_not_fit_are_refused() {
    let scratch = ranked_scores();
    for (content, phrase) in
        [("1\n2\n", "2 labels"), ("1\n2\n3\n4\n5\n6\n10\n", "classes are 0 to 9"), ("1\ncat\n", "line 2")]
    {
        scratch.write("bad.txt", content);
        scratch.run("real-data -o out.npz m.onnx x.npy --labels bad.txt").refuses(&["bad.txt", phrase]);
    }
    scratch
        .run("real-data -o out.npz turned.onnx x.npy --labels labels.txt")
        .refuses(&["--labels", "[10, 7]"]);
    let endless = format!("real-data m.onnx x=rand -n {} --labels labels.txt", u64::MAX);
    scratch.run(&endless).refuses(&["7 labels"]);
    assert!(!scratch.path("out.npz").exists());
}
