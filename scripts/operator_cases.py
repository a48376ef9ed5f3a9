#!/usr/bin/env python3
"""Run the operator test cases that the onnx wheel ships through real-data.

A case counts if its inputs and outputs are tensors of accelrig's types and onnxruntime's Python API
passes it. It passes if real-data's outputs have the expected types, shapes and values.
"""

import argparse
import enum
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

Array = NDArray[Any]

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
TYPE_NAMES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE"
TYPES = {TensorProto.DataType.Value(name) for name in TYPE_NAMES.split(" ")}
# Those of ONNX's own backend test runner.
TOLERANCES = {"rtol": 1e-3, "atol": 1e-7}


class Outcome(enum.Enum):
    OTHER_TYPES = "not tensors of our types"
    RUNTIME_FAILS = "not passed by onnxruntime's Python API"
    PASSED = "passed"
    FAILED = "failed"


def read_tensors(folder: Path, kind: str, count: int) -> list[Array]:
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{index}.pb")) for index in range(count)]


def difference(case: Path, actual: list[Array], expected: list[Array]) -> str | None:
    settings = case / "data.json"
    limits = TOLERANCES | (json.loads(settings.read_text()) if settings.exists() else {})
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        # An .npz holds bfloat16 as float32.
        got, wanted = (it.astype(np.float32) if it.dtype.name == "bfloat16" else it for it in (got, wanted))
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"output {index} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
        if wanted.dtype.kind == "f":
            equal = np.allclose(got, wanted, rtol=limits["rtol"], atol=limits["atol"], equal_nan=True)
        else:
            equal = np.array_equal(got, wanted)
        if not equal:
            return f"output {index} has other values"
    return None


def runtime_passes(case: Path, inputs: dict[str, Array], expected: list[Array]) -> bool:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    try:
        session = onnxruntime.InferenceSession(case / "model.onnx", providers=["CPUExecutionProvider"])
        return difference(case, session.run(None, inputs), expected) is None
    except Exception:  # Its errors share no base class.
        return False


def real_data_fault(
    binary: str, case: Path, data: Path, names: list[str], expected: list[Array]
) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out.npz"
        # Without warm-up, an operator with a seeded generator gives its first values.
        command = [binary, "-o", str(out), "-n", "1", "--warmup", "0", str(case / "model.onnx"), str(data)]
        run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if run.returncode != 0:
            return f"exit {run.returncode}: {run.stderr.strip()}"
        with np.load(out) as saved:
            if any(len(saved[name]) != 1 for name in names):
                return "the outputs are not those of one request"
            return difference(case, [saved[name][0, ...] for name in names], expected)


def run_case(binary: str, case: Path) -> Outcome:
    graph = onnx.load(case / "model.onnx").graph
    if any(value.type.tensor_type.elem_type not in TYPES for value in [*graph.input, *graph.output]):
        return Outcome.OTHER_TYPES
    inputs, outputs = ([value.name for value in side] for side in (graph.input, graph.output))
    for data in sorted(case.glob("test_data_set_*")):
        given = dict(zip(inputs, read_tensors(data, "input", len(inputs)), strict=True))
        expected = read_tensors(data, "output", len(outputs))
        if not runtime_passes(case, given, expected):
            return Outcome.RUNTIME_FAILS
        if fault := real_data_fault(binary, case, data, outputs, expected):
            print(f"{case.name}: {fault}", file=sys.stderr)
            return Outcome.FAILED
    return Outcome.PASSED


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real-data", default="real-data", metavar="PATH", help="the binary to test")
    parser.add_argument("--sample", type=int, metavar="N", help="run only N cases, drawn at random")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seeds the draw")
    parser.add_argument("--only", default="*", metavar="GLOB", help="run only the cases with such a name")
    args = parser.parse_args()

    cases = sorted(model.parent for model in CASES.glob(f"{args.only}/model.onnx"))
    if not cases:
        parser.error(f"no case in {CASES} matches '{args.only}'; onnx 1.22.0 is the last wheel with cases")
    if args.sample is not None:
        cases = random.Random(args.seed).sample(cases, max(0, min(args.sample, len(cases))))
    counts = Counter(run_case(args.real_data, case) for case in cases)
    print(f"cases: {len(cases)}")
    for outcome in Outcome:
        print(f"{outcome.value}: {counts[outcome]}")
    return 0 if counts[Outcome.PASSED] and not counts[Outcome.FAILED] else 1


if __name__ == "__main__":
    sys.exit(main())
