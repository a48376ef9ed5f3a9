"""Converts a float32 model with ONNX Runtime's own tools, at their default settings where there is one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization import QuantType
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config, qnn_preprocess_model
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model

Request = dict[str, NDArray[Any]]
Level = onnxruntime.GraphOptimizationLevel


def float16(source: Path, made: Path, _: list[Request]) -> None:
    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    # The converter appends its Casts, wherever they are read.
    model.topological_sort(is_deterministic=True)
    onnx.save(model.model, made)


def optimised(level: Any, source: Path, made: Path, _: list[Request]) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, str(made)
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def fused_bert(source: Path, made: Path, _: list[Request]) -> None:
    model = optimize_model(str(source), "bert", opt_level=0)
    model.save_model_to_file(str(made))


def prepared(source: Path, folder: Path, request: Request) -> Path:
    """Fixes the shapes and folds constants: the quantisers take only initialisers for weights."""
    model = onnx.load(source)
    for name, array in request.items():
        shape = next(value for value in model.graph.input if value.name == name).type.tensor_type.shape
        for dimension, size in zip(shape.dim, array.shape, strict=True):
            dimension.dim_value = size
    # QNN's preprocessing fails on a model that has any.
    del model.metadata_props[:]
    onnx.save(model, folder / "fixed.onnx")
    optimised(Level.ORT_ENABLE_BASIC, folder / "fixed.onnx", folder / "prepared.onnx", [])
    return folder / "prepared.onnx"


def reader(requests: list[Request]) -> SimpleNamespace:
    return SimpleNamespace(get_next=partial(next, iter(requests), None))


def qdq(activations: Any, source: Path, made: Path, requests: list[Request]) -> None:
    quantization.quantize_static(
        prepared(source, made.parent, requests[0]),
        made,
        reader(requests),
        activation_type=activations,
        # A mask of -3.4e38 would leave one step for all scores, so only the products are quantised.
        op_types_to_quantize=["Conv", "Gemm", "MatMul"],
        extra_options={"UseQDQContribOps": activations == QuantType.QUInt16},
    )


def qnn(activations: Any, source: Path, made: Path, requests: list[Request]) -> None:
    model = prepared(source, made.parent, requests[0])
    # Here the scores are quantised too, so the mask is brought near them, as NPU recipes do.
    proto = onnx.load(model)
    for weight in proto.graph.initializer:
        if not weight.dims and onnx.numpy_helper.to_array(weight) < -1e30:
            weight.CopyFrom(onnx.helper.make_tensor(weight.name, weight.data_type, [], [-30]))
    onnx.save(proto, model)
    if qnn_preprocess_model(model, made.parent / "fused.onnx", fuse_layernorm=True):
        model = made.parent / "fused.onnx"
    config = get_qnn_qdq_config(model, reader(requests), activation_type=activations)
    quantization.quantize(model, made, config)


def dynamic_int8(source: Path, made: Path, _: list[Request]) -> None:
    # By path, the quantiser would write a temporary file beside the source.
    quantization.quantize_dynamic(onnx.load(source), made, op_types_to_quantize=["MatMul", "Gather"])


def four_bit(source: Path, made: Path, _: list[Request]) -> None:
    quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantiser.process()
    quantiser.model.save_model_to_file(str(made))


VARIANTS: dict[str, Callable[[Path, Path, list[Request]], None]] = {
    "float16": float16,
    "qdq-u8": partial(qdq, QuantType.QUInt8),
    "qdq-u16": partial(qdq, QuantType.QUInt16),
    "qnn-u8": partial(qnn, QuantType.QUInt8),
    "qnn-u16": partial(qnn, QuantType.QUInt16),
    "dynamic-int8": dynamic_int8,
    "4-bit": four_bit,
    "basic": partial(optimised, Level.ORT_ENABLE_BASIC),
    "extended": partial(optimised, Level.ORT_ENABLE_EXTENDED),
    "transformers": fused_bert,
}
