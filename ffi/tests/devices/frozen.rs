//! Frozen TensorFlow graphs, on both devices that run them.

use accelrig_feeds::{DType, Tensor};
use accelrig_ffi::{Model, describe_frozen, run_once};
use accelrig_graph::TfGraph;
use accelrig_testkit::{PATIENCE, python};

use crate::support::{failures, load, ramp, samples};

const GRAPHS: &str = "
import tensorflow.compat.v1 as tf
def save(name, build):
    with tf.Graph().as_default() as graph:
        build(tf.placeholder(tf.float32, [None, 4], 'x'))
    open(f'{name}.pb', 'wb').write(graph.as_graph_def().SerializeToString())
save('twice', lambda x: tf.add(x, x))
save('fold', lambda x: -tf.reshape(x, tf.placeholder(tf.int64, [2], 'shape')))
";

/// One test, because importing TensorFlow's Python package takes seconds.
#[test]
fn both_devices_conform_and_survive_a_failed_request() {
    let folder = tempfile::tempdir().unwrap();
    python::run(folder.path(), GRAPHS);
    let open = |name| -> Model { describe_frozen(TfGraph::open(folder.path().join(name)).unwrap()).unwrap() };

    let twice = open("twice.pb");
    assert_eq!((twice.outputs[0].dtype, twice.outputs[0].shape_text()), (DType::F32, "[?, 4]".into()));
    for (name, streams) in [("tensorflow", 1), ("tensorflow", 2), ("openvino", 2)] {
        let device = load(name, &twice, streams);
        assert_eq!(failures(&device, &samples([1, 300, 0, 2, 7]), PATIENCE), [""; 0], "{name}, {streams}");
        assert_eq!(run_once(&*device, vec![ramp(2, 1.0, 1.0)]).unwrap(), [ramp(2, 2.0, 2.0)], "{name}");
        assert!(run_once(&*device, Vec::new()).is_err());
    }

    let request = |shape: [i64; 2]| vec![ramp(2, 1.0, 1.0), Tensor::from_slice(&[2], &shape).unwrap()];
    for name in ["tensorflow", "openvino"] {
        let device = load(name, &open("fold.pb"), 1);
        let message = run_once(&*device, request([3, 3])).unwrap_err().to_string();
        assert!(message.to_lowercase().contains("reshape") && !message.contains('\n'), "{message}");
        assert_eq!(run_once(&*device, request([2, 4])).unwrap(), [ramp(2, -1.0, -1.0)]);
    }
}
