"""What the Python snippets of the tests have in scope."""

import atexit
import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from numpy.testing import assert_allclose
from onnx import numpy_helper

__all__ = ["Path", "assert_allclose", "json", "np", "numpy_helper", "onnx", "os", "subprocess"]
__all__ += ["minilm", "ramp", "reference", "same", "save_model"]
__all__ += ["dumped", "edit_model", "edit_tensor", "manifest", "network", "to_float16"]
__all__ += ["affinities", "field", "on_plugin", "quantise_digits", "varint"]
__all__ += ["ended", "endless_models", "started", "wait_until"]

MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


def save_model(path, text):
    """Save a model from ONNX's text syntax, with a header unless the text has its own."""
    header = "" if text.lstrip().startswith("<") else '<ir_version: 10, opset_import: ["": 18]>'
    onnx.save(onnx.parser.parse_model(header + text), path)


def ramp(*shape, dtype="float32"):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def same(actual, expected):
    """Equal in type, shape and every value."""
    np.testing.assert_array_equal(actual, expected, strict=True)


def minilm(name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}", revision=MINILM_REVISION)


def reference(path, requests):
    """onnxruntime's outputs by name, stacked as real-data stacks them."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    results = [session.run(None, request) for request in requests]
    return {
        it.name: np.stack([row[index] for row in results]) for index, it in enumerate(session.get_outputs())
    }


def on_plugin(report, provider, library, path, requests):
    """A plugin's first output under onnxruntime's Python API, with the options of one of our reports."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.register_execution_provider_library(provider, library)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    for value in onnx.load(path).graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, requests[0][value.name].shape, strict=True):
            if dim.dim_param:
                options.add_free_dimension_override_by_name(dim.dim_param, size)
    device = next(it for it in onnxruntime.get_ep_devices() if it.ep_name == provider)
    options.add_provider_for_devices([device], json.loads(Path(report).read_text())["provider_options"])
    session = onnxruntime.InferenceSession(path, options, enable_fallback=False)
    return np.stack([session.run(None, request)[0] for request in requests])


def quantise_digits(path, images):
    """Save the example as onnxruntime's quantiser makes it for Qualcomm's NPU: QDQ, in uint8."""
    from onnxruntime.quantization import CalibrationDataReader, quantize
    from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

    class Reader(CalibrationDataReader):
        rest = iter(images)

        def get_next(self):
            return next(({"image": image} for image in self.rest), None)

    quantize("examples/digits.onnx", path, get_qnn_qdq_config("examples/digits.onnx", Reader()))


def affinities(benchmark):
    """The sets of cores that a benchmark's threads were allowed, at any look during a run of one second."""
    child, masks = subprocess.Popen([*benchmark.split(), "--duration", "1s"]), set()
    # Until it is polled, even a child that has ended can be looked at.
    while child.returncode is None:
        for task in os.listdir(f"/proc/{child.pid}/task"):
            with suppress(ProcessLookupError):
                masks.add(frozenset(os.sched_getaffinity(int(task))))
        time.sleep(0.05)
        child.poll()
    assert child.returncode == 0
    return masks


def endless_models():
    """Save loop.onnx, which hangs as it runs, and folded.onnx, which hangs as OpenVINO compiles it."""
    constants = "<int64 n = {2000000000}, bool yes = {1}, float[4] c = {1, 2, 3, 4}>"
    body = "(int64 i, bool go, float[4] v) => (bool again, float[4] w) { again = Identity(go) w = Neg(v) }"
    for name, start in [("loop", "x"), ("folded", "c")]:
        nodes = f"z = Loop(n, yes, {start}) <body = b {body}> y = Add(x, z)"
        save_model(f"{name}.onnx", f"g (float[N] x) => (float[M] y) {constants} {{ {nodes} }}")


def started(line):
    """A running command, which does not outlive the script."""
    child = subprocess.Popen(line.split(), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    atexit.register(child.kill)
    return child


def wait_until(condition, child):
    while not condition():
        assert child.poll() is None, child.communicate()
        time.sleep(0.01)


def ended(child, code, *phrases):
    """Wait for a command, which must end with `code` and have each phrase on standard error."""
    _, errors = child.communicate()
    assert child.returncode == code and all(it in errors for it in phrases), (child, errors)


def manifest(output):
    """The root and the manifest of the one tree in an output folder."""
    (root,) = Path(output).iterdir()
    return root, json.loads((root / "manifest.json").read_text())


def dumped(output, sample=0):
    """A tree's files by tensor name."""
    root, content = manifest(output)
    return {entry["name"]: root / entry["file"] for entry in content["samples"][sample]["tensors"]}


def edit_tensor(output, name, change):
    path = dumped(output)[name]
    np.save(path, change(np.load(path)))


def edit_model(source, path, **changes):
    """Save a copy in which each named weight has gone through a function."""
    model = onnx.load(source)
    for weight in model.graph.initializer:
        if weight.name in changes:
            changed = changes[weight.name](numpy_helper.to_array(weight).copy())
            weight.CopyFrom(numpy_helper.from_array(changed, weight.name))
    onnx.save(model, path)


def to_float16(source, path, **options):
    """Save a copy as onnxruntime's converter makes it, with float32 inputs and outputs."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True, **options), path)


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, value):
    """A protobuf field of an integer or of bytes."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def network(path, activation="Relu"):
    """Three dense layers of seeded weights. Each node is named as its output, in capitals."""
    save_model(
        path,
        f"""g (float[N,32] x) => (float[N,32] y) {{
            a = MatMul(x, w1) b = {activation}(a) c = MatMul(b, w2) d = Tanh(c) y = MatMul(d, w3) }}""",
    )
    model, random = onnx.load(path), np.random.default_rng(0)
    for name in ["w1", "w2", "w3"]:
        model.graph.initializer.append(
            numpy_helper.from_array(random.normal(0, 0.2, (32, 32)).astype("f"), name)
        )
    for node in model.graph.node:
        node.name = node.output[0].upper()
    onnx.save(model, path)
