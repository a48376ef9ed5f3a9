"""What the Rust tests ask of onnx and ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Values = dict[str, NDArray[Any]]

MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


def parse(text: str) -> onnx.ModelProto:
    """Parse ONNX's text syntax, with a header unless the text has its own."""
    header = '<ir_version: 10, opset_import: ["": 18, "local": 1, "com.microsoft": 1]>'
    return onnx.parser.parse_model(text if text.lstrip().startswith("<") else header + text)


def minilm(name: str) -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}", revision=MINILM_REVISION)


def run(path: Path | str, values: Values) -> Values:
    """Run a model as it is written, taking its inputs from `values`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options)
    results = session.run(None, {given.name: values[given.name] for given in session.get_inputs()})
    return {output.name: result for output, result in zip(session.get_outputs(), results)}


def run_on_seeded_inputs(path: str) -> Values:
    """Return a model's inputs and outputs. Dynamic dimensions are 3; integers are 0 or 1."""
    rng = np.random.default_rng(0)
    values: Values = {}
    for given in onnx.load(path).graph.input:
        tensor = given.type.tensor_type
        shape = [dim.dim_value or 3 for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values[given.name] = np.asarray(rng.uniform(0.5, 2, shape)).astype(dtype)
    return values | run(path, values)


def print_specs(values: Values) -> None:
    for name, value in values.items():
        print(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), *value.shape, sep="\t")


def check_cuts(folder: Path, values: Values) -> int:
    """Check that each cut is valid and gives the whole model's values; return how many there are."""
    paths = sorted(folder.glob("cut_*.onnx"))
    for path in paths:
        onnx.checker.check_model(path, full_check=True)
        for name, value in run(path, values).items():
            np.testing.assert_array_equal(value, values[name], err_msg=name, strict=True)
    return len(paths)
