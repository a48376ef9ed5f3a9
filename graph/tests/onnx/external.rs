use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};

use accelrig_feeds::Tensor;
use accelrig_graph::OnnxModel;
use accelrig_testkit::assert_refused;

use crate::python::Scratch;

const PAST_4_GIB: u64 = (1 << 32) + 8;

/// Writes `<name>.onnx` for each `(name, elements, location, offset)`: `y = x + w`, with `w` external.
fn write_models(scratch: &Scratch, models: &[(&str, u64, &str, u64)]) {
    scratch.python(&format!(
        "
        for name, elements, location, offset in {models:?}:
            model = oracle.parse('g (float[n] x) => (float[n] y) {{ y = Add(x, w) }}')
            weight = model.graph.initializer.add(name='w', dims=[elements], data_type=1, data_location=1)
            weight.external_data.add(key='location', value=location)
            weight.external_data.add(key='offset', value=str(offset))
            open(f'{{name}}.onnx', 'wb').write(model.SerializeToString())"
    ));
}

/// A file that is nearly all hole, with two values at its end.
fn write_sparse_data(scratch: &Scratch) -> Tensor {
    let values = Tensor::from_slice(&[2], &[1.5f32, -2.0]).unwrap();
    File::create(scratch.path("data")).unwrap().write_all_at(values.bytes(), PAST_4_GIB).unwrap();
    values
}

#[test]
fn a_weight_far_into_its_file_is_read_inlined_and_saved() {
    let scratch = Scratch::new();
    let values = write_sparse_data(&scratch);
    write_models(&scratch, &[("far", 2, "data", PAST_4_GIB), ("huge", 1 << 30, "data", 0)]);
    let model = OnnxModel::open(scratch.path("far.onnx")).unwrap();
    assert_eq!(model.weight("w").unwrap(), Some(values));

    fs::write(scratch.path("inlined.onnx"), model.to_self_contained_bytes().unwrap()).unwrap();
    model.save(scratch.path("new/saved.onnx")).unwrap();
    let huge = OnnxModel::open(scratch.path("huge.onnx")).unwrap();
    assert_refused(huge.to_self_contained_bytes(), "takes 4.0 GiB");
    fs::remove_file(scratch.path("data")).unwrap();
    scratch.python(
        "
        for path in 'inlined.onnx', 'new/saved.onnx':
            assert list(oracle.run(path, dict(x=np.float32([1, 1])))['y']) == [2.5, -1]",
    );
}

#[test]
fn bad_locations_are_refused_at_open() {
    let scratch = Scratch::new();
    write_sparse_data(&scratch);
    let absolute = scratch.path("data");
    fs::create_dir(scratch.path("sub")).unwrap();
    let cases = [
        (("missing", 2, "gone", 0), "keep that file beside the model"),
        (("short", 3, "data", PAST_4_GIB), "may be truncated"),
        (("overflowing", 2, "data", u64::MAX), "may be truncated"),
        (("sub/climbing", 2, "../data", 0), "outside the model's folder"),
        (("absolute", 2, absolute.to_str().unwrap(), 0), "outside the model's folder"),
        (("folder", 2, "sub", 0), "not a regular file"),
    ];
    write_models(&scratch, &cases.map(|(model, _)| model));
    for ((name, ..), expected) in cases {
        assert_refused(OnnxModel::open(scratch.path(&format!("{name}.onnx"))), expected);
    }
}

#[test]
fn links_into_a_store_of_blobs_are_followed() {
    let scratch = Scratch::new();
    let values = write_sparse_data(&scratch);
    write_models(&scratch, &[("blob", 2, "model.onnx_data", PAST_4_GIB)]);
    fs::create_dir(scratch.path("snapshot")).unwrap();
    symlink("../blob.onnx", scratch.path("snapshot/model.onnx")).unwrap();
    symlink("../data", scratch.path("snapshot/model.onnx_data")).unwrap();
    assert_eq!(
        OnnxModel::open(scratch.path("snapshot/model.onnx")).unwrap().weight("w").unwrap(),
        Some(values)
    );
}

#[test]
fn saving_never_overwrites_the_source() {
    let scratch = Scratch::new();
    fs::write(scratch.path("copy.onnx.data"), [7; 16]).unwrap();
    write_models(&scratch, &[("model", 2, "copy.onnx.data", 8)]);
    let model = OnnxModel::open(scratch.path("model.onnx")).unwrap();
    for target in ["model.onnx", "copy.onnx", "copy.onnx.data"] {
        assert_refused(model.save(scratch.path(target)), "choose another name");
    }
    assert_eq!(fs::read(scratch.path("copy.onnx.data")).unwrap(), [7; 16]);
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 2);
}

#[test]
fn data_in_bodies_and_attributes_is_moved_and_compared() {
    let scratch = Scratch::new();
    scratch.python(
        "
        model = oracle.parse('''g (bool flag) => (float[] y) {
            c = Constant<value = float[1] {0}>()
            y = If(flag) <then_branch = a () => (float[] t) { t = Add(w, c) },
                          else_branch = b () => (float[] e) { e = Abs(inner) }>
        }''')
        values = np.arange(700_001, dtype=np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, 'w'))
        values[-1] = 0
        model.graph.initializer.append(numpy_helper.from_array(values, 'last_differs'))
        model.graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(np.float32([3]), 'c'))
        model.graph.node[1].attribute[1].g.initializer.append(numpy_helper.from_array(values[:3], 'inner'))
        onnx.save(model, 'inline.onnx')
        onnx.save(model, 'spread.onnx', save_as_external_data=True, all_tensors_to_one_file=False,
                  size_threshold=0, convert_attribute=True)",
    );
    let [inline, spread] =
        ["inline.onnx", "spread.onnx"].map(|name| OnnxModel::open(scratch.path(name)).unwrap());
    assert!(spread.has_external_data() && !inline.has_external_data());
    assert!(spread.same_weight_bytes("w", &inline, "w").unwrap());
    assert!(!spread.same_weight_bytes("w", &spread, "last_differs").unwrap());

    spread.save(scratch.path("new/saved.onnx")).unwrap();
    assert_eq!(fs::read_dir(scratch.path("new")).unwrap().count(), 2);
    scratch.python(" assert onnx.load('new/saved.onnx') == onnx.load('spread.onnx')");
}
