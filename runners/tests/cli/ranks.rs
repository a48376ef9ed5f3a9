//! Several devices in one process, and several ranks under Open MPI.

use serde_json::json;

use crate::support::{OPEN_BATCH, Scratch, warns};

/// Over shared memory on this machine only.
const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe --bind-to none --host localhost:3";

#[test]
fn two_ranks_merged_give_the_feed_and_accuracy_of_one_process() {
    let scratch = Scratch::new();
    let line = "real-data examples/digits.popef examples/feed.popef --labels examples/labels.txt --threads 1 --check";
    for format in ["npz", "popef"] {
        let alone = scratch.report(&format!("{line} -o alone.{format}"));
        scratch.run(&format!("{MPIRUN} -n 2 {line} -o out.{format}")).succeeds().prints("Rank: 1 of 2");
        let merged = scratch.report(&format!("accelrig merge out.rank1.json out.rank0.json -o all.{format}"));
        assert!(scratch.read(&format!("all.{format}")) == scratch.read(&format!("alone.{format}")));
        for key in ["requests", "items", "accuracy", "check"] {
            assert_eq!(merged[key], alone[key]);
        }
    }
}

#[test]
fn a_padded_last_batch_survives_the_merge() {
    let scratch = Scratch::with_model(OPEN_BATCH, "np.save('x.npy', ramp(13, 4))");
    for format in ["npz", "popef", "safetensors"] {
        let line = "real-data m.onnx x.npy --dim N=2";
        let ranks = format!("mkdir {format}; {MPIRUN} -n 3 {line} -o {format}/out.{format}");
        let merge = format!("accelrig merge {format}/out.rank* -o all.{format}");
        scratch
            .run(&format!("{line} -o alone.{format}; {ranks}; {merge}; cmp all.{format} alone.{format}"))
            .succeeds();
    }
}

#[test]
fn ranks_share_the_rate_take_their_own_device_and_add_up_exactly() {
    let scratch = Scratch::new();
    let bench = "bench-queues examples/digits.popef --device null:service=1ms --device null:service=2ms";
    scratch.run(&format!("{MPIRUN} -n 2 {bench} --rate 400 -n 201 --json r.json")).succeeds();
    let own = scratch.json("r.rank1.json");
    assert_eq!(
        json!([own["device"], own["requests"], own["open_loop"]["offered_rate"]]),
        json!(["null:service=2ms", 100, 200.0])
    );
    assert_eq!(scratch.report("accelrig merge r.rank*.json")["open_loop"]["offered_rate"], 400.0);
    let gate = "--baseline r.rank0.json --tolerance 100000000%";
    scratch
        .run(&format!("accelrig merge r.rank*.json {gate}"))
        .remarks("differs in devices or ranks: 1 then, 2 now");
    scratch.run("accelrig merge r.rank*.json --slo p50=1us").exits(1).prints("MISSED");
    scratch.python(
        "
        from hdrh.histogram import HdrHistogram
        a, b, merged = (json.load(open(name)) for name in ['r.rank0.json', 'r.rank1.json', 'report.json'])
        decode = lambda it: HdrHistogram.decode(it['histograms']['latency']['hdr'])
        total = decode(a)
        total.add(decode(b))
        assert list(total.counts) == list(decode(merged).counts) and total.total_count == 201
        assert merged['latency_ns']['p50'] == total.get_value_at_percentile(50)

        # Rank 0 does 100 items a second for 10 s. Rank 1 starts 6 s later, and speeds up after those 10 s.
        a.update(window=dict(start_unix_s=1000, end_unix_s=1010), progress=[[0, 0], [10**10, 1000]])
        b.update(window=dict(start_unix_s=1006, end_unix_s=1016), progress=[[0, 0], [4 * 10**9, 200], [10**10, 9000]])
        json.dump(a, open('a.json', 'w'))
        json.dump(b, open('b.json', 'w'))
        json.dump(b | dict(window=dict(start_unix_s=1020, end_unix_s=1030)), open('late.json', 'w'))
        ",
    );
    let merged = scratch.report("accelrig merge a.json b.json");
    assert_eq!(json!([merged["items_per_sec"], merged["overlap_s"]]), json!([150.0, 4.0]));
    let apart = scratch.report("accelrig merge a.json late.json");
    assert!(apart["items_per_sec"].is_null() && warns(&apart, "never all ran at once"));
}

#[test]
fn merge_refuses_missing_repeated_mismatched_and_damaged_ranks() {
    let scratch = Scratch::new();
    let line = "real-data examples/digits.popef examples/feed.popef";
    let launches = format!("{MPIRUN} -n 2 {line} -o a.npz; {MPIRUN} -n 2 {line} -o b.npz -n 10");
    scratch.run(&format!("{launches}; {line} -o c.npz --json alone.json")).succeeds();
    scratch.python(
        "
        import base64, zlib
        result = json.load(open('a.rank1.json'))
        json.dump(result | dict(model=dict(path='m', sha256='0')), open('model.json', 'w'))
        json.dump(result | dict(complete=False), open('cut.json', 'w'))
        packed = base64.b64decode(result['histograms']['latency']['hdr'])
        plain = zlib.decompress(packed[8:])
        huge = packed[:8] + zlib.compress(plain[:4] + b'\\xff' * 4 + plain[8:])
        result['histograms']['latency']['hdr'] = base64.b64encode(huge).decode()
        json.dump(result, open('huge.json', 'w'))
        ",
    );
    for (results, phrase) in [
        ("a.rank1.json", "rank 0 of 2 is missing"),
        ("a.rank0.json", "rank 1 of 2 is missing"),
        ("a.rank0.json a.rank0.json", "same rank"),
        ("a.rank0.json b.rank1.json", "one launch"),
        ("a.rank0.json model.json", "its model"),
        ("a.rank0.json cut.json", "did not finish"),
        ("a.rank0.json huge.json", "damaged"),
        ("a.rank0.json alone.json", "not written by a rank"),
    ] {
        scratch.run(&format!("accelrig merge {results} -o all.npz")).refuses(&[phrase]);
    }
    scratch.run("accelrig merge a.rank*.json -o a.rank0.npz").refuses(&["is an input"]);
    scratch
        .run("cp b.rank1.npz a.rank1.npz; accelrig merge a.rank*.json -o all.npz")
        .refuses(&["a.rank1.npz"]);
    assert!(!scratch.path("all.npz").exists());
}

#[test]
fn repeated_devices_are_reported_apart_and_merged() {
    let (scratch, devices) = (Scratch::new(), "--device null:service=1ms --device null:service=3ms");
    let report =
        scratch.report(&format!("bench-callbacks examples/digits.popef {devices} -n 41 --hlog l.hlog"));
    let [first, second] = [0, 1].map(|at| &report["parts"][at]);
    assert_eq!(json!([report["requests"], first["requests"], second["requests"]]), json!([41, 21, 20]));
    assert!(second["service_ns"]["min"].as_u64().unwrap() >= 3_000_000);
    assert!(String::from_utf8(scratch.read("l.hlog")).unwrap().contains("Tag=device1"));
}

#[test]
fn several_devices_do_not_read_a_compressed_feed_over_and_over() {
    let feed = "np.savez_compressed('x.npz', x=np.random.default_rng(0).random((400, 1, 1000), 'float32'))";
    let scratch = Scratch::with_model("g (float[1,1000] x) => (float[1,1000] y) { y = Relu(x) }", feed);
    // A shell's count of bytes read includes those of the children that it has waited for.
    let read = |devices| {
        let devices = " --device null".repeat(devices);
        let run = scratch
            .run(&format!("real-data m.onnx x.npz{devices} -o y.npz >&2; grep rchar /proc/$$/io; true"));
        run.succeeds().stdout.trim_start_matches("rchar:").trim().parse::<usize>().unwrap()
    };
    let (size, alone, together) = (scratch.read("x.npz").len(), read(1), read(2));
    assert!(alone > size && together < alone + 3 * size, "{size}, {alone}, {together}");
}

#[test]
fn real_data_on_several_devices_gives_the_feed_and_verdicts_of_one() {
    let scratch = Scratch::with_model(OPEN_BATCH, "np.save('x.npy', ramp(13, 4))");
    let digits =
        "examples/digits.popef examples/feed.popef --labels examples/labels.txt --check -o out.popef";
    for (flags, output, counts) in
        [(digits, "out.popef", [34, 34, 33]), ("m.onnx x.npy --dim N=2 -o out.npz", "out.npz", [3, 2, 2])]
    {
        let (alone, expected) =
            (scratch.report(&format!("real-data {flags} --threads 1")), scratch.read(output));
        let shared = scratch.report(&format!("real-data {flags} --threads 1{}", " --device cpu".repeat(3)));
        assert!(scratch.read(output) == expected);
        assert_eq!([0, 1, 2].map(|at| shared["parts"][at]["requests"].clone()), counts);
        for key in ["requests", "items", "accuracy", "check"] {
            assert_eq!(shared[key], alone[key]);
        }
    }
    scratch.run("real-data m.onnx x.npy --dim N=2 --check --device cpu --device null --json r.json").exits(1);
    let report = scratch.json("r.json");
    assert!(report["versions"]["runtime"].as_str().unwrap().ends_with(" + none"));
    assert_eq!(
        json!([report["parts"][0]["check"]["failed"], report["check"]["failures"][0]["request"]]),
        json!([0, 4])
    );
    scratch.run("real-data m.onnx x.npy -n 1 --check --device cpu --device cpu").refuses(&["cannot share"]);
}
