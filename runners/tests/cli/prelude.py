"""What the Python snippets of the tests have in scope."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
from numpy.testing import assert_allclose
from onnx import numpy_helper

__all__ = ["Path", "assert_allclose", "json", "np", "numpy_helper", "onnx", "os", "subprocess"]
__all__ += ["minilm", "ramp", "reference", "same", "save_model"]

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
