//! The files of `runners/tests/stored`, which every release must read, and files of a later release.

use std::path::{Path, PathBuf};

use accelrig_testkit::repository;
use serde_json::{Value, json};

use crate::support::{Scratch, culprits, tensor};

const RESULTS: [&str; 11] = [
    "bench.json",
    "capacity.json",
    "compare.json",
    "devices.json",
    "fix.json",
    "merged.json",
    "open-loop.json",
    "profile.json",
    "real-data.json",
    "self-test.json",
    "share.rank0.json",
];
const TREE: &str = "dump/20261225080746";

/// Oldest first.
fn versions() -> Vec<PathBuf> {
    let folders = (1..).map(|number| repository().join(format!("runners/tests/stored/v{number}")));
    folders.take_while(|folder| folder.is_dir()).collect()
}

fn holding(folder: &Path) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&format!("cp -R '{}'/. .", folder.display())).succeeds();
    scratch
}

fn version_1() -> Scratch {
    holding(&versions()[0])
}

/// Where a PopEF file has our format version: before its own length.
fn stamp_in(file: &[u8]) -> usize {
    file.windows(8).position(|word| word == (file.len() as u64).to_le_bytes()).unwrap() - 8
}

#[test]
fn a_packed_model_and_a_feed_of_version_1_run() {
    let scratch = version_1();
    let listing = scratch.run("accelrig popef dump model.popef feed.popef");
    listing
        .succeeds()
        .prints("\"y\":\n    Type: OUTPUT\n    TensorInfo: { dtype: F32, sizeInBytes: 24, shape [2, 3] }");
    listing.prints("Number of tensors: 4");
    scratch.run("accelrig model print model.popef --level node").succeeds().prints("scale").prints("flip");
    assert_eq!(scratch.report("bench-callbacks model.popef --feed feed.popef")["batch"], 2);
    let runs = "real-data model.popef feed.popef -o packed.npz; real-data model.popef unpacked -o loose.npz
        accelrig popef unpack model.popef -o model; cmp model/model.onnx inputs/model.onnx";
    scratch.run(runs).succeeds();
    scratch.python(
        "
        for it in 'packed', 'loose':
            same(np.load(f'{it}.npz')['y'], ramp(4, 2, 3) * np.float32([-1, -2, -3]))
        ",
    );
}

#[test]
fn output_feeds_of_version_1_hold_their_values() {
    let scratch = version_1();
    for format in ["popef", "npz", "safetensors"] {
        for (file, inputs, samples) in [("output", "feed.popef", 4), ("ragged", "inputs/ragged.npz", 2)] {
            let report =
                scratch.compare(&format!("inputs/model.onnx {file}.{format} --input_data {inputs}"), 0);
            assert_eq!(json!([report["samples"], tensor(&report, "y")["max_abs"]]), json!([samples, 0.0]));
        }
        scratch.run(&format!("real-data inputs/model.onnx x=ragged.{format} -o {format}.npz")).succeeds();
    }
    scratch.python(
        "
        for it in 'popef', 'npz', 'safetensors':
            for request in 0, 1:
                same(np.load(f'{it}.npz')[f'y/{request}'], ramp(request + 1, 3) * np.float32([1, 4, 9]))
        ",
    );
}

#[test]
fn a_dump_tree_and_a_csv_of_version_1_show_their_culprit() {
    let scratch = version_1();
    let same = scratch.compare("inputs/wrong.onnx dump", 0);
    assert_eq!(json!([same["samples"], same["compared"], tensor(&same, "y")["max_abs"]]), json!([2, 2, 0.0]));
    let (now, then) = (scratch.compare("inputs/model.onnx dump", 1), scratch.json("compare.json"));
    assert_eq!(culprits(&now), ["scale"]);
    assert_eq!(now["failing_samples"], json!(["x-1_3", "x-2_3"]));
    assert_eq!(tensor(&now, "a")["max_abs"], tensor(&then, "a")["max_abs"]);
    assert_eq!(scratch.compare(&format!("{TREE}/x-2_3 inputs/model.onnx"), 1)["samples"], 1);
    scratch.run("accelrig shell -c 'vcs -f compare.csv'").exits(1).prints("4 of 4 operators").prints("scale");
}

#[test]
fn results_of_version_1_are_drawn_merged_and_taken_as_baselines() {
    let scratch = version_1();
    let shown = [
        ">517,004<",
        ">903<",
        "1 culprit, 2 failed tensors",
        "ONNX Runtime 1.32.0",
        "Took 1 node from the reference",
        ">116 ms<",
        "poisson arrivals at 200 a second",
        "Time by name scope",
        ">75.00%<",
        "one slot, reused",
        ">33,249<",
    ];
    for (result, phrase) in RESULTS.into_iter().zip(shown) {
        scratch.run(&format!("accelrig report {result} -o page.html")).succeeds();
        assert!(String::from_utf8(scratch.read("page.html")).unwrap().contains(phrase), "{result}: {phrase}");
    }

    let merged = scratch.report("accelrig merge share.rank0.json share.rank1.json -o all.npz");
    for key in ["requests", "items", "latency_ns", "service_ns"] {
        assert_eq!(merged[key], scratch.json("merged.json")[key], "{key}");
    }
    scratch.python("same(np.load('all.npz')['y'], np.load('output.npz')['y'])");

    for baseline in ["bench.json", "real-data.json"] {
        let slow = "bench-callbacks model.popef --device null:service=2ms -n 100 --json slow.json";
        scratch.run(&format!("{slow} --baseline {baseline} || [ $? = 1 ]")).succeeds();
        let before = scratch.json("slow.json")["baseline"]["changes"][0]["before"].clone();
        assert_eq!(before, scratch.json(baseline)["items_per_sec"]);
    }
}

/// The keys of `then` that `now` lacks, or whose type has changed. A value may be unknown on either day.
fn lost_keys(then: &Value, now: &Value, place: &str) -> Vec<String> {
    match (then, now) {
        (Value::Null, _) | (_, Value::Null) => Vec::new(),
        (Value::Object(then), Value::Object(now)) => {
            let lost = then.iter().flat_map(|(key, value)| match now.get(key) {
                Some(found) => lost_keys(value, found, &format!("{place}.{key}")),
                None => vec![format!("{place}.{key}")],
            });
            lost.collect()
        }
        (Value::Array(then), Value::Array(now)) => {
            then.iter().zip(now).flat_map(|(then, now)| lost_keys(then, now, &format!("{place}[]"))).collect()
        }
        _ if std::mem::discriminant(then) == std::mem::discriminant(now) => Vec::new(),
        _ => vec![place.into()],
    }
}

#[test]
fn the_same_commands_still_write_every_key_and_no_version_without_fixtures() {
    let versions = versions();
    for folder in &versions {
        let (then, now) = (holding(folder), Scratch::new());
        let again =
            format!("cp -R '{0}/inputs' .; unset TENSORFLOW_DYLIB_PATH; . '{0}/commands'", folder.display());
        now.run(&again).succeeds();
        let is_latest = Some(folder) == versions.last();
        let advice = "a new version needs a folder of its own in runners/tests/stored";
        let [stored, written] =
            [&then, &now].map(|it| it.run("ls *.json */*.json dump/*/*.json").succeeds().stdout.clone());
        assert_eq!(stored.lines().count(), written.lines().count(), "{stored} then, {written} now");
        for (old, new) in stored.lines().zip(written.lines()) {
            let (old_json, new_json) = (then.json(old), now.json(new));
            assert_eq!(lost_keys(&old_json, &new_json, old), [""; 0]);
            assert_eq!(old_json["kind"], new_json["kind"]);
            for key in ["schema", "format_version"].into_iter().filter(|_| is_latest) {
                assert_eq!(old_json[key], new_json[key], "{advice}");
            }
        }
        for file in ["model.popef", "feed.popef"].into_iter().filter(|_| is_latest) {
            let [old, new] = [then.read(file), now.read(file)].map(|bytes| bytes[stamp_in(&bytes)]);
            assert_eq!(old, new, "{advice}");
        }
    }
}

fn refuses_as_newer(scratch: &Scratch, file: &str, lines: &[&str]) {
    for line in lines {
        let run = scratch.run(&format!("F={file}; {line}"));
        run.refuses(&[file, " 99, and this accelrig reads up to ", "upgrade accelrig"]);
    }
}

#[test]
fn every_reader_refuses_a_newer_popef_file() {
    let scratch = version_1();
    for name in ["feed", "model"] {
        let mut bytes = scratch.read(&format!("{name}.popef"));
        let at = stamp_in(&bytes);
        bytes[at] = 99;
        scratch.write(&format!("newer-{name}.popef"), bytes);
    }
    let of_either = [
        "accelrig popef dump $F",
        "accelrig popef unpack $F -o out",
        "compare $F $F",
        "compare model.popef $F",
    ];
    let of_feeds = [
        "real-data model.popef $F -o out.npz",
        "real-data model.popef feed.popef --labels $F",
        "bench-queues model.popef --feed x=$F",
        "offline-dump --model_path model.popef --input_data $F",
        "accelrig popef pack --feed $F -o out.popef",
        "accelrig model modify inputs/model.onnx --update w=$F -o out.onnx",
        "accelrig shell -c \"pt $F\"",
    ];
    let of_models = [
        "bench-callbacks $F",
        "real-data $F feed.popef -o out.npz",
        "real-data model.popef feed.popef --check --reference $F",
        "accelrig capacity $F --slo p50=1s",
        "offline-dump --model_path $F",
        "accelrig model print $F",
        "accelrig model modify $F --sort",
        "accelrig devices --self-test cpu $F",
    ];
    refuses_as_newer(&scratch, "newer-feed.popef", &[&of_either[..], &of_feeds].concat());
    refuses_as_newer(&scratch, "newer-model.popef", &[&of_either[..], &of_models].concat());
}

/// Where the Poplar SDK is installed, it gets the files that we cannot read. It knows nothing of our stamp.
#[test]
fn our_own_newer_or_cut_file_is_not_passed_on_to_the_sdk() {
    let scratch = version_1();
    let whole = scratch.read("ragged.popef");
    let (at, mut newer) = (stamp_in(&whole), whole.clone());
    newer[at] = 99;
    for (bytes, phrase) in [(&newer[..], "upgrade accelrig"), (&whole[..at + 16], "is truncated")] {
        scratch.write("ours.popef", bytes);
        let path = scratch.path("ours.popef");
        for error in [accelrig_ffi::ipu::read_feeds(&path).err(), accelrig_ffi::ipu::describe(&[path]).err()]
        {
            assert!(error.as_ref().unwrap().to_string().contains(phrase), "{error:?}");
        }
    }
}

#[test]
fn every_reader_refuses_a_newer_dump_tree() {
    let (scratch, manifest) = (version_1(), format!("{TREE}/manifest.json"));
    for key in ["schema", "format_version"] {
        // Nothing else of the layout need survive.
        scratch.write(&manifest, json!({"kind": "dump", key: 99}).to_string());
        let lines = [
            "compare inputs/model.onnx dump",
            "compare dump inputs/model.onnx",
            "compare inputs/model.onnx dump/*/x-1_3",
            "compare inputs/model.onnx dump/*/x-1_3/dump_data/onnx",
            "accelrig shell dump dump -c 'ac -c'",
        ];
        refuses_as_newer(&scratch, &manifest, &lines);
    }
}

#[test]
fn every_reader_refuses_a_newer_result() {
    let scratch = version_1();
    for result in RESULTS {
        let mut newer = scratch.json(result);
        newer["schema"] = 99.into();
        scratch.write("newer.json", newer.to_string());
        let lines = [
            "accelrig report $F -o page.html",
            "accelrig merge $F",
            "bench-queues model.popef --baseline $F",
        ];
        refuses_as_newer(&scratch, "newer.json", &lines);
    }
}
