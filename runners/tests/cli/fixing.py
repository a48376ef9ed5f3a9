"""What the tests of `accelrig fix` have in scope, beside the prelude."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("f")


def add_weights(path, **weights):
    model = onnx.load(path)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(it, name) for name, it in weights.items())
    onnx.save(model, path)


def requests(feed):
    arrays = dict(np.load(feed))
    return [
        dict(zip(arrays, map(np.asarray, row), strict=True)) for row in zip(*arrays.values(), strict=True)
    ]


def worst_error(original, runner, feed):
    exact, errors = onnxruntime.InferenceSession(original), []
    for request in requests(feed):
        for expected, actual in zip(exact.run(None, request), runner.run(None, request), strict=True):
            assert expected.dtype == actual.dtype
            errors.append(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    return np.max(errors)


def run_error(original, path, feed):
    return worst_error(original, onnxruntime.InferenceSession(path), feed)


def true_error(original, path, feed):
    """With every float16 operator computed in float16, as ONNX Runtime's CPU does not."""
    return worst_error(original, ReferenceEvaluator(onnx.load(path)), feed)


def in_four_bits(model):
    weights = {it.name: onnx.numpy_helper.to_array(it) for it in model.graph.initializer}
    for node in (it for it in model.graph.node if it.op_type == "MatMul"):
        name = node.input.pop()
        rows, columns = weights[name].shape
        blocks = weights[name].T.reshape(columns, -1, 32)
        scales = np.abs(blocks).max(-1, keepdims=True) / 7 + np.float32(1e-9)
        levels = (np.round(blocks / scales) + 8).astype("u1")
        parts = {f"{name}_Q4": levels[..., ::2] | levels[..., 1::2] << 4, f"{name}_scales": scales.ravel()}
        model.graph.initializer.extend(onnx.numpy_helper.from_array(it, key) for key, it in parts.items())
        node.op_type, node.domain = "MatMulNBits", "com.microsoft"
        node.input.extend(parts)
        settings = {"K": rows, "N": columns, "bits": 4, "block_size": 32}
        node.attribute.extend(onnx.helper.make_attribute(*it) for it in settings.items())
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def quantise(source, path, kind, feed):
    """In uint8 throughout, which no processor saturates."""
    from onnxruntime import quantization

    model, unsigned = onnx.load(source), quantization.QuantType.QUInt8
    if kind == "dynamic":
        quantization.quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], weight_type=unsigned)
    elif kind == "4-bit":
        onnx.save(in_four_bits(model), path)
    else:
        reader = SimpleNamespace(get_next=partial(next, iter(requests(feed)), None))
        layout = quantization.QuantFormat[kind]
        quantization.quantize_static(
            source, path, reader, layout, activation_type=unsigned, weight_type=unsigned
        )
