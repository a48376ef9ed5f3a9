"""Compares the zoo's models where no fault was planted. Every culprit or failure here needs an explanation.

With --repro, each culprit's case is evaluated in float64 NumPy. An alarm is real if the target is far from
that result, and the reference is at fault if it is the farther of the two. Where outputs fail with no
culprit, the whole model is evaluated so. That alarm is real if the reference is much nearer than the error.
The qnn targets need `accelrig setup qnn`, which accepts Qualcomm's licence.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import zoo
from exact import Array, evaluate, relative_error
from onnx import numpy_helper
from side_by_side import RELEASE

TARGETS = {
    "openvino": ["--device", "openvino", "--precision", "f32"],
    "openvino-bf16": ["--device", "openvino", "--precision", "bf16"],
    "qnn-f16": ["--device", "ort:qnn", "--precision", "f16"],
    "qnn-quantised": ["--device", "ort:qnn"],
    "cpu": ["--device", "cpu"],
}
ROW = "{:17} {:13} {:14} {:9} {:>8} {:>9} {:>7}  {}"
Report = dict[str, Any]


@dataclass
class Comparison:
    inputs: Path
    reference: str
    variant: str
    target: str

    @property
    def model(self) -> str:
        return self.inputs.parent.name + self.inputs.stem.removeprefix("inputs")

    def command(self, binaries: Path) -> list[str | Path]:
        models = [self.inputs.with_name(f"{name}.onnx") for name in (self.reference, self.variant)]
        return [binaries / "accelrig", "compare", *models, "--input_data", self.inputs, "--whole"]


def comparisons(entry: zoo.Entry, folder: Path) -> Iterator[Comparison]:
    for inputs in sorted(folder.glob("inputs*.npz")):
        yield Comparison(inputs, "model", "model", "openvino")
        yield Comparison(inputs, "model", "model", "openvino-bf16")
        if "dynamic-int8" in entry.variants:
            yield Comparison(inputs, "dynamic-int8", "dynamic-int8", "openvino")
        if entry.fits_simulator:
            yield Comparison(inputs, "model", "model", "qnn-f16")
        for variant in entry.variants:
            if variant.startswith("qnn"):
                yield Comparison(inputs, variant, variant, "qnn-quantised")
            else:
                yield Comparison(inputs, "model", variant, "cpu")


def numbered_tensors(folder: Path, stem: str) -> list[Array]:
    count = len(list(folder.glob(f"{stem}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"{stem}_{index}.pb")) for index in range(count)]


def not_evaluated(error: Exception) -> str:
    return f"not evaluated in float64: {type(error).__name__}: {str(error).partition(chr(10))[0][:120]}"


def second_opinion(case: Path) -> str:
    try:
        model, data = onnx.load(case / "model.onnx"), case / "test_data_set_0"
        weights = {tensor.name for tensor in model.graph.initializer}
        names = [value.name for value in model.graph.input if value.name not in weights]
        exact = evaluate(model, dict(zip(names, numbered_tensors(data, "input"), strict=True)))
        target, reference = (
            max(relative_error(*pair) for pair in zip(outputs, exact, strict=True))
            for outputs in (numbered_tensors(case, "target_output"), numbered_tensors(data, "output"))
        )
    except Exception as error:  # The evaluator lacks some operators, and fails in many ways.
        return not_evaluated(error)
    return f"against float64: target {target:.2e}, reference {reference:.2e}"


@cache
def reference_error(model: Path, inputs: Path) -> str:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    request = dict(np.load(inputs))
    outputs = onnxruntime.InferenceSession(model, options).run(None, request)
    try:
        exact = evaluate(onnx.load(model), request)
    except Exception as error:
        return not_evaluated(error)
    return f"against float64: reference {max(map(relative_error, outputs, exact)):.2e}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.1e}"


def describe_outputs(report: Report) -> str:
    # An older build lists the outputs only among the tensors.
    outputs = report.get("outputs") or [tensor for tensor in report["tensors"] if tensor["is_output"]]
    return ", ".join(
        f"{figure(output.get('rel_l2'))} ({figure(output.get('expected_rel_l2'))})"
        + ("" if output["status"] == "pass" else f" {output['status']}")
        + (f" flips {output['flips']}" if output.get("flips") else "")
        for output in outputs
    )


def details(report: Report) -> Iterator[str]:
    if not report["culprits"]:
        yield from (f"cause: {cause}" for cause in report["causes"])
    for culprit in report["culprits"]:
        yield f"culprit {culprit['node']} ({culprit['op']}, {culprit.get('kind', '-')}): {culprit['reason']}"
        if culprit.get("repro"):
            yield f"  {second_opinion(Path(culprit['repro']))}"
    for fault in report.get("reference_faults", []):
        yield f"reference at fault in {fault['node']}: {fault['reason']}"


def judge(comparison: Comparison, args: argparse.Namespace, results: Path) -> str:
    """Prints the comparison's row, and returns its verdict."""
    labels = [comparison.model, comparison.variant, comparison.target]
    saved = results / f"{'.'.join(labels)}.json"
    saved.unlink(missing_ok=True)
    command = [*comparison.command(args.binaries), *TARGETS[comparison.target], "--json", saved]
    if args.repro:
        shutil.rmtree(args.repro / saved.stem, ignore_errors=True)
        command += ["--repro", args.repro / saved.stem]
    start = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    seconds = f"{time.perf_counter() - start:.1f}"
    if finished.returncode in (0, 1) and saved.exists():
        report = json.loads(saved.read_text())
        verdict, lines = str(report["verdict"]), list(details(report))
        if args.repro and not report["culprits"] and "fail" in describe_outputs(report):
            reference = comparison.inputs.with_name(f"{comparison.reference}.onnx")
            lines.append(reference_error(reference, comparison.inputs))
        undecided = len(report["undecided"]) if "undecided" in report else "-"
        print(
            ROW.format(
                *labels, verdict, len(report["culprits"]), undecided, seconds, describe_outputs(report)
            )
        )
    else:
        verdict, lines = f"exit {finished.returncode}", [" ".join(finished.stderr.split())[-400:]]
        print(ROW.format(*labels, verdict, "-", "-", seconds, ""))
    print("".join(f"    {line}\n" for line in lines), end="", flush=True)
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    zoo.add_arguments(parser)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--variants", nargs="+", help="only these; `model` is the unconverted one")
    parser.add_argument("--binaries", type=Path, default=RELEASE, help="the folder of the build to score")
    parser.add_argument("--keep", type=Path, help="a folder for each comparison's JSON")
    parser.add_argument("--repro", type=Path, help="a folder for the culprits' cases, which are then checked")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = args.keep or Path(scratch)
        results.mkdir(parents=True, exist_ok=True)
        for half in zoo.HALVES:
            planned = [
                comparison
                for entry in zoo.selected(args)
                if entry.half == half
                for comparison in comparisons(entry, zoo.build(args.zoo, entry))
                if comparison.target in args.targets
                and comparison.variant in (args.variants or [comparison.variant])
            ]
            if planned:
                columns = ["variant", "target", "verdict", "culprits", "undecided", "seconds"]
                print(ROW.format(half, *columns, "each output's relative L2 (expected)"), flush=True)
                verdicts = Counter(judge(comparison, args, results) for comparison in planned)
                print(f"{half}: " + ", ".join(f"{name}: {count}" for name, count in verdicts.items()) + "\n")


if __name__ == "__main__":
    main()
