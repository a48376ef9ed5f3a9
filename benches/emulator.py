"""A 16-bit device for a host that has none.

Each operator runs alone and unoptimised on ONNX Runtime, in float32. Inputs, weights and every float result
are rounded to the format, as a Cast there and back would do. So sums are wide, as on most NPUs, and no
function is approximated. Masks below the format's range are clamped, as converters do. A weight above it
stays in float32, as if a compiler had folded it: PP-OCR has a variance of 1e8, and clamping that is a fault.
"""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from exact import Array
from faults import Fault
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Format:
    name: str
    dtype: Any

    @property
    def unit(self) -> float:
        """The largest relative error of rounding."""
        return float(ml_dtypes.finfo(self.dtype).eps) / 2  # type: ignore[no-untyped-call]

    def round(self, array: Array) -> Array:
        with np.errstate(over="ignore"):
            return array.astype(self.dtype).astype(np.float32) if array.dtype.kind == "f" else array

    def clamp(self, array: Array) -> Array:
        largest = float(ml_dtypes.finfo(self.dtype).max)  # type: ignore[no-untyped-call]
        return np.asarray(np.maximum(array, -largest)) if array.dtype.kind == "f" else array

    def store(self, array: Array) -> Array:
        rounded = self.round(self.clamp(array))
        return np.where(np.isposinf(rounded), array, rounded)


FLOAT32 = Format("f32", np.float32)
FLOAT16 = Format("f16", np.float16)
BFLOAT16 = Format("bf16", ml_dtypes.bfloat16)


def constants(model: onnx.ModelProto) -> dict[str, Array]:
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    tensors |= {
        node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"
    }
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def alone(
    node: onnx.NodeProto, values: dict[str, Array], source: onnx.ModelProto
) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """A model of one node, and its inputs."""
    inputs = {name: values[name] for name in node.input if name}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in inputs.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = helper.make_graph([node], "alone", declared, outputs)
    return helper.make_model(graph, ir_version=source.ir_version, opset_imports=source.opset_import), inputs


class Emulator:
    def __init__(self, model: onnx.ModelProto, number_format: Format) -> None:
        self.model, self.format = model, number_format
        self.constants = {name: number_format.store(array) for name, array in constants(model).items()}
        self.sessions: dict[bytes, Any] = {}
        self.options = onnxruntime.SessionOptions()
        self.options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.options.intra_op_num_threads = 1
        self.options.enable_cpu_mem_arena = False

    def run(self, inputs: dict[str, Array], faults: dict[str, Fault]) -> dict[str, Array]:
        """Every tensor, by name."""
        values = self.constants | {name: self.format.round(array) for name, array in inputs.items()}
        for node in self.model.graph.node:
            if node.op_type == "Constant":
                continue
            fault = faults.get(node.name, Fault("none", node))
            values |= {name: self.format.store(array) for name, array in fault.weights.items()}
            model, operands = alone(fault.node, values, self.model)
            if (key := model.SerializeToString()) not in self.sessions:
                self.sessions[key] = onnxruntime.InferenceSession(key, self.options, ["CPUExecutionProvider"])
            results = self.sessions[key].run(None, operands)
            if fault.scale != 1:
                results[0] = np.asarray(results[0].astype(np.float64) * fault.scale)
            values |= {name: self.format.round(array) for name, array in zip(node.output, results)}
        return values
