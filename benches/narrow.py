"""Converts a float32 ONNX model to a 16-bit type, for the devices that compute in the model's own."""

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter


def narrowed(source: onnx.ModelProto, element_type: int) -> onnx.ModelProto:
    """Names stay as they are. Values beyond the type's range, such as a mask's, move to its ends."""
    model = onnx.ModelProto()
    model.CopyFrom(source)
    if element_type == TensorProto.BFLOAT16:
        # The first operator sets in which Conv and Pow take that type.
        has_conv = any(node.op_type == "Conv" for node in model.graph.node)
        model = version_converter.convert_version(model, 22 if has_conv else 15)
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    attributes = [(node, it) for node in model.graph.node for it in node.attribute]
    for tensor in [*model.graph.initializer, *(it.t for _, it in attributes if it.HasField("t"))]:
        if tensor.data_type == TensorProto.FLOAT:
            values = np.clip(numpy_helper.to_array(tensor), -largest, largest).astype(dtype)
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(values), tensor.name))
    for node, attribute in attributes:
        if (node.op_type, attribute.name, attribute.i) == ("Cast", "to", TensorProto.FLOAT):
            attribute.i = element_type
    for value in [*model.graph.input, *model.graph.output, *model.graph.value_info]:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = element_type
    return model
