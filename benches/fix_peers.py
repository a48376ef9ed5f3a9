"""The peers of `accelrig fix`, which fix.py runs in the environment of peers.txt. The last line is JSON."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from exact import Array, relative_error

Request = dict[str, Array]


def outputs(model: onnx.ModelProto, request: Request) -> list[Array]:
    return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, request))


def error(actual: list[Array], expected: list[Array]) -> float:
    return max(map(relative_error, actual, expected))


def loop(path: Path, request: Request, _: float) -> dict[str, Any]:
    """Quantises each product alone, to find its effect."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    model = onnx.load(path)
    expected, weights = outputs(model, request), {it.name for it in model.graph.initializer}
    effects = []
    with tempfile.TemporaryDirectory() as folder:
        for node in (it for it in model.graph.node if it.op_type == "MatMul" and it.input[1] in weights):
            one = Path(folder) / "one.onnx"
            quantize_dynamic(
                onnx.load(path), one, nodes_to_quantize=[node.name], weight_type=QuantType.QUInt8
            )
            effects.append(error(onnxruntime.InferenceSession(one).run(None, request), expected))
    return {"nodes": len(effects)}


def with_nncf(path: Path, request: Request, limit: float) -> dict[str, Any]:
    """NNCF makes its own quantised model: static, and with SmoothQuant."""
    import nncf

    model = onnx.version_converter.convert_version(onnx.load(path), 13)
    expected, weights = outputs(model, request), {it.name for it in model.graph.initializer}
    products = {it.name for it in model.graph.node if it.op_type == "MatMul" and it.input[1] in weights}
    fixed = nncf.quantize_with_accuracy_control(
        model,
        nncf.Dataset([request]),
        nncf.Dataset([request]),
        lambda candidate, _: 1 - error(outputs(candidate, request), expected),
        max_drop=limit,
        model_type=nncf.ModelType.TRANSFORMER,
    )
    dequantised = {it.output[0] for it in fixed.graph.node if it.op_type == "DequantizeLinear"}
    kept = [it for it in fixed.graph.node if it.name in products and it.input[1] not in dequantised]
    return {"kept": len(kept), "rel_l2": error(outputs(fixed, request), expected)}


def float16(path: Path, request: Request, limit: float) -> dict[str, Any]:
    from onnxconverter_common import auto_mixed_precision, float16

    model, convert = onnx.load(path), float16.convert_float_to_float16
    blocked: list[str] = []

    def recording(*arguments: Any, **options: Any) -> Any:
        blocked[:] = options["node_block_list"]
        return convert(*arguments, **options)

    float16.convert_float_to_float16 = recording
    fixed = auto_mixed_precision.auto_convert_mixed_precision(
        model, request, lambda exact, ours: error(ours, exact) <= limit, keep_io_types=True
    )
    return {"kept": len(blocked), "rel_l2": error(outputs(fixed, request), outputs(model, request))}


def main() -> None:
    peers = {"loop": loop, "nncf": with_nncf, "float16": float16}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("model", type=Path)
    parser.add_argument("request", type=Path)
    parser.add_argument("limit", type=float)
    args = parser.parse_args()
    start = time.perf_counter()
    try:
        result = peers[args.peer](args.model, dict(np.load(args.request)), args.limit)
    except Exception as failure:  # That a peer fails on a model is a result.
        result = {"failed": f"{type(failure).__name__}: {' '.join(str(failure).split())[:160]}"}
    print(json.dumps({**result, "seconds": round(time.perf_counter() - start, 1)}))


if __name__ == "__main__":
    main()
