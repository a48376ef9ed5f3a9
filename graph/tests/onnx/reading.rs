use std::fs;
use std::path::Path;

use accelrig_graph::OnnxModel;
use accelrig_testkit::{assert_refused, oracles, runner};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::cutting::CONTROL_FLOW;
use crate::python::{Scratch, model};

const RELU: &str = "g (float[2] x) => (float[2] y) { y = Relu(x) }";

fn parse(bytes: &[u8]) -> accelrig_feeds::Result<OnnxModel> {
    OnnxModel::from_bytes(bytes.to_vec(), Path::new("given.onnx"))
}

/// An edit that changes nothing, but stops the original bytes from being reused.
fn encoded_again(model: &OnnxModel) -> Vec<u8> {
    model.exposing(&[]).to_bytes()
}

#[test]
fn every_model_in_the_onnx_wheel_survives_being_written() {
    let scratch = Scratch::new();
    let listing = scratch.python(" print(*pathlib.Path(onnx.__file__).parent.rglob('*.onnx'), sep='\\n')");
    assert!(listing.lines().count() > 1700, "this version of the onnx wheel lacks its test models");
    for (number, path) in listing.lines().enumerate() {
        fs::write(scratch.path(&format!("{number}.onnx")), encoded_again(&OnnxModel::open(path).unwrap()))
            .unwrap();
    }
    fs::write(scratch.path("originals"), listing).unwrap();
    scratch.python(
        "
        for number, path in enumerate(open('originals').read().splitlines()):
            assert onnx.load(path) == onnx.load(f'{number}.onnx'), path",
    );
}

#[test]
fn fields_of_later_versions_are_kept_at_every_level() {
    let scratch = Scratch::new();
    let model = scratch.edited(
        "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Concat<axis = 0>(x, w) }",
        r"
        graph = model.graph
        dim = graph.input[0].type.tensor_type.shape.dim[0]
        for part in model, graph, graph.node[0], graph.node[0].attribute[0], graph.initializer[0], dim:
            part.MergeFromString(b'\xa2\x06\x06future')",
    );
    fs::write(scratch.path("copy.onnx"), encoded_again(&model)).unwrap();
    scratch.python(
        "
        written = onnx.load('copy.onnx').SerializeToString()
        assert written.count(b'future') == 6 and written == open('model.onnx', 'rb').read()",
    );
}

#[test]
fn an_untouched_model_keeps_its_bytes_and_their_hash() {
    let scratch = Scratch::new();
    let model = scratch.edited(RELU, " model.producer_name = 'first in the file, last when we write'");
    assert_eq!(model.to_self_contained_bytes().unwrap(), fs::read(scratch.path("model.onnx")).unwrap());
    let hash = " import hashlib; print(hashlib.sha256(open('model.onnx', 'rb').read()).hexdigest())";
    assert_eq!(model.sha256(), scratch.python(hash));
    assert_ne!(model.exposing(&["x".into()]).sha256(), model.sha256());
}

#[test]
fn other_formats_are_named() {
    let scratch = Scratch::new();
    scratch.python(
        r"
        np.save('a.npy', np.ones(3))
        np.savez('a.npz', np.ones(3))
        onnx.save_tensor(numpy_helper.from_array(np.ones(3), 'name'), 'a.pb')
        pathlib.Path('empty').touch()
        pathlib.Path('pointer').write_text('version https://git-lfs.github.com/spec/v1\noid sha256:00\n')
        pathlib.Path('page').write_text('\n<!DOCTYPE html><html></html>')
        pathlib.Path('notes').write_text('Entry not found')",
    );
    for (file, expected) in [
        ("a.npy", "a.npy: is a NumPy array"),
        ("a.npz", "is a zip archive"),
        ("a.pb", "is an ONNX tensor"),
        ("empty", "is empty"),
        ("pointer", "git lfs pull"),
        ("page", "is HTML"),
        ("notes", "is text"),
        ("absent", "absent: No such file"),
    ] {
        assert_refused(OnnxModel::open(scratch.path(file)), expected);
    }
}

#[test]
fn every_truncation_is_refused() {
    let bytes = model(&format!("<ir_version: 8, opset_import: [\"\": 17]> {RELU}")).to_bytes();
    for length in 1..bytes.len() {
        assert_refused(parse(&bytes[..length]), "truncated");
    }
}

#[test]
fn bodies_nested_too_deeply_are_refused() {
    let wrap = |key: u8, inner: Vec<u8>| {
        let length = inner.len();
        [vec![key, length as u8 | 0x80, (length >> 7) as u8 | 0x80, (length >> 14) as u8], inner].concat()
    };
    // Built by hand, because protobuf itself cannot: a graph in an attribute of a node of a graph.
    let graph = (0..5000).fold(Vec::new(), |body, _| wrap(0x0a, wrap(0x2a, wrap(0x32, body))));
    assert_refused(parse(&wrap(0x3a, graph)), "more deeply");
}

#[test]
fn corruption_never_panics() {
    let original = model(CONTROL_FLOW).to_bytes();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.onnx");
    let damage =
        (prop::collection::vec(any::<(Index, u8)>(), 1..3), prop::option::weighted(0.1, any::<Index>()));
    let outcome = runner(2000).run(&damage, |(changes, end)| {
        let mut bytes = original.clone();
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        bytes.truncate(end.map_or(usize::MAX, |end| end.index(original.len())));
        fs::write(&path, bytes).unwrap();
        oracles::onnx::check(&path);
        Ok(())
    });
    outcome.unwrap();
}
