"""Frozen graphs built by TensorFlow, their ONNX twins, and what TensorFlow's Python API makes of them."""

import os
from pathlib import Path

import numpy as np
import onnx
import tensorflow.compat.v1 as tf

tf.disable_control_flow_v2()
random = np.random.default_rng(1)
KERNEL = random.normal(size=(3, 3, 2, 5)).astype("float32")
DENSE = random.normal(size=(5, 4)).astype("float32")
X = random.normal(size=(1, 6, 6, 2)).astype("float32")
PONG = Path(os.environ["REPOSITORY"]).parent / "shared/data/ascend/pb/a3c_pong_model.pb"


def freeze(name, build):
    with tf.Graph().as_default() as graph:
        build()
    Path(f"{name}.pb").write_bytes(graph.as_graph_def().SerializeToString())


def record(name, feeds):
    """Every tensor that can be fetched, as an .npz and as a dump folder in TensorFlow's own naming."""
    with (
        tf.Graph().as_default() as graph,
        tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session,
    ):
        tf.import_graph_def(tf.GraphDef.FromString(Path(f"{name}.pb").read_bytes()), name="")
        values = {}
        for tensor in (it for op in graph.get_operations() if op.type != "Const" for it in op.outputs):
            if tensor.dtype != tf.string and not tensor.name.startswith(("cond/", "while/", "assert")):
                values[tensor.name] = session.run(tensor, feeds)
    np.savez(f"{name}.npz", **values)
    os.mkdir(f"{name}_dump")
    for time, (tensor, value) in enumerate(values.items(), 1_700_000_000_000_000):
        np.save(f"{name}_dump/{tensor.replace('/', '_').replace(':', '.')}.{time}.npy", value)


def network(kernel=KERNEL, activation=tf.nn.relu):
    x = tf.placeholder(tf.float32, [None, 6, 6, 2], "x")
    with tf.device("/gpu:0"):
        conv = tf.nn.conv2d(x, tf.identity(kernel, "net/kernel/read"), 1, "SAME", name="net/conv")
    pooled = tf.reduce_mean(activation(conv, name="net/act"), [1, 2], name="net/pool")
    tf.nn.softmax(tf.matmul(pooled, DENSE, name="net/dense"), name="y")


def awkward():
    """A branch, a loop, a string, an assertion, and nodes with several outputs."""
    x = tf.placeholder(tf.float32, [2, 4], "x")
    with tf.control_dependencies([tf.assert_less(tf.reduce_max(x), 100.0)]):
        left, right = tf.split(x, 2, 1, name="halves")
    chosen = tf.cond(tf.reduce_sum(left) > 0, lambda: left * 2, lambda: right - 1)
    _, looped = tf.while_loop(lambda i, _: i < 3, lambda i, it: (i + 1, it + right), [0, chosen])
    parsed = tf.strings.to_number(tf.as_string(looped, name="text"), name="parsed")
    tf.math.top_k(parsed + left, 1, name="best")


def twin(path, names):
    x, conv, act, pool, dense, y = names
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[1,2,6,6] "{x}") => (float[1,4] "{y}") {{
            [conv] "{conv}" = Conv<pads=[1,1,1,1]>("{x}", kernel)
            [act] "{act}" = Relu("{conv}")
            [pool] "{pool}" = ReduceMean<axes=[2,3], keepdims=0>("{act}")
            [dense] "{dense}" = MatMul("{pool}", weights)
            [softmax] "{y}" = Softmax("{dense}") }}""")
    for name, value in [("kernel", KERNEL.transpose(3, 2, 0, 1)), ("weights", DENSE)]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    onnx.save(model, path)


bent = KERNEL.copy()
bent[1, 1, 0, 3] += 0.5
freeze("model", network)
freeze("bent", lambda: network(kernel=bent))
freeze("leaky", lambda: network(activation=tf.nn.leaky_relu))
freeze("awkward", awkward)
freeze("unfrozen", lambda: tf.placeholder(tf.float32, [1], "x") * tf.Variable([2.0], name="scale"))
freeze("noisy", lambda: tf.placeholder(tf.float32, [9], "x") + tf.random.normal([9]))
freeze("half", lambda: tf.placeholder(tf.float16, [9], "x") * np.float16(3))
twin("model.onnx", ["x:0", "c", "a", "p", "d", "y:0"])
twin("twin.onnx", ["image", "c", "a", "p", "d", "scores"])
np.save("x.npy", X)
np.save("small.npy", X.ravel()[:8].reshape(2, 4))
record("model", {"x:0": X})
record("leaky", {"x:0": X})
record("awkward", {"x:0": np.load("small.npy")})
if PONG.exists():
    os.symlink(PONG.resolve(), "pong.pb")
    np.save("frame.npy", random.random((1, 42, 42, 1), "float32"))
    record("pong", {"s:0": np.load("frame.npy")})
