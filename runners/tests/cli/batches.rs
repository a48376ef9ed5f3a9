//! Batches that are formed from single items of different lengths.

use serde_json::json;

use crate::support::{BENCHMARKS, Scratch, warns};

const TOKENS: &str = "g (float[batch,seq] x, float[batch,seq] mask) => (float[batch] y) <int64[1] last = {1}> { m = Mul(x, mask) y = ReduceSum<keepdims=0>(m, last) }";
const TWO_LENGTHS: &str = "
    os.mkdir('in')
    for i in range(8):
        np.savez(f'in/{i}.npz', x=ramp(1, [2, 6][i % 2]) + i, mask=np.ones((1, [2, 6][i % 2]), 'f4'))";

#[test]
fn a_batch_holds_different_samples_and_reports_its_padding() {
    let scratch = Scratch::with_model(TOKENS, TWO_LENGTHS);
    for command in BENCHMARKS {
        let figures = |flags: &str| {
            let report = scratch
                .report(&format!("{command} m.onnx --feed in --dim batch=4 --max-batch-delay 1ms {flags}"));
            (
                json!([report["items"], report["batching"]["batches"]]),
                (1e3 * report["padding_share"].as_f64().unwrap()).round(),
            )
        };
        assert_eq!(figures("-n 6"), (json!([24, 6]), 333.0));
        assert_eq!(figures("-n 6 --buckets 4,8 --device openvino"), (json!([24, 6]), 500.0));
        // All are due at once, and the last batch has one item of length 2.
        let flood = "-n 9 --rate 1e12 --arrivals constant";
        assert_eq!(figures(flood), (json!([9, 3]), 320.0));
        assert_eq!(figures(&format!("{flood} --pad-batches")), (json!([9, 3]), 393.0));
    }
    scratch
        .run("bench-queues m.onnx --feed in --dim batch=4 --max-batch-delay 1ms --buckets 4")
        .refuses(&["--buckets ends at 4"]);
    assert_eq!(scratch.report("bench-queues m.onnx --feed in")["padding_share"], 0.0);
}

#[test]
fn formed_batches_are_verified() {
    let scratch = Scratch::with_model(TOKENS, TWO_LENGTHS);
    let line = "bench-callbacks m.onnx --feed in --dim batch=3 --max-batch-delay 1ms --rate 2000 -n 100 --streams 2 --verify";
    assert_eq!(scratch.report(line)["verify"]["verdict"], "pass");
    scratch.python(&format!("save_model('other.onnx', {:?})", TOKENS.replace("Mul", "Add")));
    scratch.run(&format!("{line} --reference other.onnx")).exits(1);
}

#[test]
fn lengths_come_from_a_distribution_or_a_file() {
    let scratch = Scratch::with_model(
        TOKENS,
        "np.savetxt('lengths.csv', np.arange(8, 129), fmt='%d', header='tokens', comments='')",
    );
    for lengths in ["8~128", "seq=8-128", "lengths.csv"] {
        let line = format!(
            "bench-queues m.onnx --lengths {lengths} --dim batch=8 --max-batch-delay 1ms --buckets 128 -n 128"
        );
        let share = scratch.report(&line)["padding_share"].as_f64().unwrap();
        assert!((share - (1.0 - 68.0 / 128.0)).abs() < 0.002, "{lengths}: {share}");
    }
    assert!(warns(&scratch.report("bench-queues m.onnx --lengths 8~128 --dim batch=8"), "--max-batch-delay"));
    scratch.run("bench-queues m.onnx --lengths other=8").refuses(&["--lengths", "'seq'"]);
}

#[test]
fn capacity_reports_each_length_and_never_picks_one() {
    let scratch = Scratch::with_model(TOKENS, "");
    let flags = "--dim seq=4,400000 --dim batch=1,2 --max-batch-delay 1ms --threads 1 --slo p50=10s --budget 3s --json r.json --html r.html";
    scratch
        .run(&format!("accelrig capacity m.onnx {flags} || [ $? = 1 ]"))
        .succeeds()
        .prints("For the most demanding");
    let report = scratch.json("r.json");
    let [short, long] = [0, 1].map(|at| &report["workloads"][at]);
    assert_eq!(
        json!([short["dims"], long["dims"], report["model_loads"]]),
        json!([["seq=4"], ["seq=400000"], 2])
    );
    assert!(long["predicted_rate"].as_f64() < short["predicted_rate"].as_f64());
    assert!(report["max_rate"].as_f64() <= long["max_rate"].as_f64(), "{report}");
    assert!(String::from_utf8(scratch.read("r.html")).unwrap().contains("seq=400000"));
}
