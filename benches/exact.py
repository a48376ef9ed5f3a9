"""Evaluates a small ONNX model in float64 NumPy, as a judge that shares no code with either runtime."""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

Array = NDArray[Any]
FLOATS = [TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16]
NO_ZERO_POINT = np.zeros((), np.uint8)


class Erf(OpRun):
    """ONNX's own rounds to float32."""

    def _run(self, x: Array) -> tuple[Array]:
        return (np.vectorize(math.erf, otypes=[np.float64])(x),)


class BatchNormalization(OpRun):
    """Before operator set 14, ONNX's own mixes in the batch's statistics."""

    def _run(self, x: Array, *statistics: Array, epsilon: float, **_: Any) -> tuple[Array]:
        scale, bias, mean, variance = (array.reshape(-1, *[1] * (x.ndim - 2)) for array in statistics)
        return ((x - mean) / np.sqrt(variance + epsilon) * scale + bias,)


class Softmax(OpRun):
    """ONNX's own ignores that, before operator set 13, the axes from `axis` on count as one."""

    def _run(self, x: Array, **_: Any) -> tuple[Array]:
        flattens = self.run_params["opsets"][""] < 13
        axis = next((attribute.i for attribute in self.onnx_node.attribute), 1 if flattens else -1) % x.ndim
        axes = tuple(range(axis, x.ndim if flattens else axis + 1))
        powers = np.exp(x - x.max(axes, keepdims=True))
        return (powers / powers.sum(axes, keepdims=True),)


def along(parameter: Array, x: Array, axis: int) -> Array:
    """A quantiser's scale or zero point, for the tensor or for each channel, shaped to broadcast."""
    shape = () if parameter.size == 1 else (-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    return parameter.astype(np.float64).reshape(shape)


class QuantizeLinear(OpRun):
    """ONNX's own quantisers compute in float32, and lack the older operator sets."""

    def _run(
        self, x: Array, scale: Array, zero: Array = NO_ZERO_POINT, *, axis: int, **_: Any
    ) -> tuple[Array]:
        steps, limits = np.rint(x / along(scale, x, axis)) + along(zero, x, axis), np.iinfo(zero.dtype)
        return (np.asarray(np.clip(steps, limits.min, limits.max), zero.dtype),)


class DequantizeLinear(OpRun):
    def _run(
        self, x: Array, scale: Array, zero: Array = NO_ZERO_POINT, *, axis: int, **_: Any
    ) -> tuple[Array]:
        return (np.asarray((x.astype(np.float64) - along(zero, x, axis)) * along(scale, x, axis)),)


class LSTM(OpRun):
    """ONNX's own has one direction, and gives no cell state."""

    def _run(self, x: Array, w: Array, r: Array, b: Array, _: Any, h: Array, c: Array, **__: Any) -> Any:
        h, c, y = h.copy(), c.copy(), np.zeros((len(x), *h.shape))
        for way in range(len(w)):
            for step in range(len(x))[:: 1 - 2 * way]:
                sums = x[step] @ w[way].T + h[way] @ r[way].T + b[way].reshape(2, -1).sum(0)
                *gates, cell = np.split(sums, 4, axis=-1)
                entry, output, forget = (1 / (1 + np.exp(-it)) for it in gates)
                c[way] = forget * c[way] + entry * np.tanh(cell)
                y[step, way] = h[way] = output * np.tanh(c[way])
        return y, h, c


OPERATORS: list[type[OpRun]] = [Erf, BatchNormalization, LSTM, Softmax, QuantizeLinear, DequantizeLinear]


def widen(array: Array) -> Array:
    return array.astype(np.float64) if "float" in array.dtype.name else array


def evaluate(source: onnx.ModelProto, inputs: dict[str, Array]) -> list[Array]:
    model = onnx.ModelProto()
    model.CopyFrom(source)
    attributes = [(node, attribute) for node in model.graph.node for attribute in node.attribute]
    for tensor in [*model.graph.initializer, *(attribute.t for _, attribute in attributes)]:
        if tensor.data_type in FLOATS:
            tensor.CopyFrom(numpy_helper.from_array(widen(numpy_helper.to_array(tensor)), tensor.name))
    for node, attribute in attributes:
        if (node.op_type, attribute.name) == ("Cast", "to") and attribute.i in FLOATS:
            attribute.i = TensorProto.DOUBLE
    for node in model.graph.node:
        # Microsoft's versions only add 16-bit types.
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            node.domain = ""
    evaluator = ReferenceEvaluator(model, new_ops=OPERATORS)
    with np.errstate(all="ignore"):
        outputs = evaluator.run(None, {name: widen(array) for name, array in inputs.items()})
    return [np.asarray(output) for output in outputs]


def norm(array: Array) -> float:
    return float(np.linalg.norm(array.astype(np.float64).ravel()))


def distance(actual: Array, expected: Array) -> float:
    """The norm of the difference. Equal infinities agree, as do NaNs; otherwise either is infinitely far."""
    if actual.shape != expected.shape:
        return math.inf
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    result = norm(actual[differs] - expected[differs])
    return math.inf if math.isnan(result) else result


def relative_error(actual: Array, expected: Array) -> float:
    return distance(actual, expected) / (norm(expected[np.isfinite(expected)]) or 1)
