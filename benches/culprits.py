"""How many planted faults compare names from two dumps alone, by their size. No fault is excluded.

A fault's size is the norm of the change that it makes in its operator's output, on the same inputs, over the
operator's noise: the norm of its local error in the clean run, and at least the rounding of its result. Both
are measured in float64 NumPy. A fault has no size if an earlier one left it no finite result to change.

The default 16-bit targets are emulated (see emulator.py), since few hosts have such hardware.
The first-cosine rule blames the first tensor whose cosine is under 0.98, so it names one operator in a trial.
"""

import argparse
import json
import math
import shutil
import sys
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import zoo
from emulator import BFLOAT16, FLOAT16, FLOAT32, Emulator, Format, alone, constants
from exact import Array, distance, evaluate, norm
from faults import KINDS, Fault, damaged, draw, plant
from narrow import narrowed
from onnx import helper
from side_by_side import RELEASE, Word, run

SMALL_MODELS = [
    "minilm",
    "ppocr-det",
    "resnet18",
    "ppocr-cls",
    "ppocr-rec",
    "whisper-tiny",
    "magika",
    "silero-vad",
    "e5-small",
    "resnet50",
    "flan-t5",
]
BINS = {"under 1": 1, "1 to 3": 3, "3 to 10": 10, "10 to 100": 100, "over 100": math.inf}
# Scale errors that should always be found.
SCALE_ERRORS = {FLOAT16: 0.003, BFLOAT16: 0.015}
Tensors = dict[str, Array]


@dataclass
class Target:
    format: Format
    # None is the emulator.
    device: str | None = None
    # Some devices compute in the model's own type.
    converts: bool = False


TARGETS = {
    "emulated-f16": Target(FLOAT16),
    "emulated-bf16": Target(BFLOAT16),
    "openvino-f32": Target(FLOAT32, "openvino"),
    "openvino-f16": Target(FLOAT16, "openvino"),
    "openvino-bf16": Target(BFLOAT16, "openvino"),
    "openvino-bf16-model": Target(BFLOAT16, "openvino", converts=True),
    "cpu-f32": Target(FLOAT32, "cpu"),
    "cpu-f16": Target(FLOAT16, "cpu", converts=True),
    "cuda-f32": Target(FLOAT32, "ort:cuda"),
    "cuda-f16": Target(FLOAT16, "ort:cuda", converts=True),
    "cuda-bf16": Target(BFLOAT16, "ort:cuda", converts=True),
    "qnn-f16": Target(FLOAT16, "ort:qnn"),
}


class RefusedError(Exception):
    """The device is missing, or cannot run the model."""


def dump(binaries: Path, model: Path, inputs: Path, folder: Path, *flags: Word) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    command: list[Word] = [
        "offline-dump",
        "--model_path",
        model,
        "--input_data",
        inputs,
        "-o",
        folder,
        *flags,
    ]
    run(binaries / "accelrig", *command, codes=[0, 2, 3])
    manifest = next(folder.glob("*/manifest.json"), None)
    if manifest is None:
        raise RefusedError(f"offline-dump {' '.join(map(str, flags))} made no dump of {inputs.parent.name}")
    return manifest.parent


def read_tree(tree: Path) -> tuple[dict[str, Any], Tensors]:
    manifest = json.loads((tree / "manifest.json").read_text())
    return manifest, {row["name"]: np.load(tree / row["file"]) for row in manifest["samples"][0]["tensors"]}


class Case:
    """A model with one request, and its reference dump."""

    def __init__(self, folder: Path, binaries: Path, scratch: Path) -> None:
        self.name, self.binaries, self.scratch = folder.name, binaries, scratch
        self.model, self.inputs_file = onnx.load(folder / "model.onnx"), folder / "inputs.npz"
        self.inputs, self.constants = dict(np.load(self.inputs_file)), constants(self.model)
        self.tree = dump(binaries, folder / "model.onnx", self.inputs_file, scratch / "reference")
        self.manifest, self.reference = read_tree(self.tree)
        self.weights = {name: array for name, array in self.constants.items() if array.dtype == np.float32}
        floats = {name for name, array in self.reference.items() if array.dtype == np.float32 and array.size}
        self.nodes = {
            node.name: node
            for node in self.model.graph.node
            if node.output[0] in floats and node.op_type != "Constant"
        }

    def run_on_device(self, target: Target, faults: dict[str, Fault]) -> Tensors:
        model, path = damaged(self.model, faults), self.scratch / "damaged.onnx"
        flags = ["--device", str(target.device)]
        if target.converts:
            model = narrowed(model, helper.np_dtype_to_tensor_dtype(np.dtype(target.format.dtype)))
        if not target.converts or target.device == "openvino":
            flags += ["--precision", target.format.name]
        onnx.save(model, path)
        _, tensors = read_tree(dump(self.binaries, path, self.inputs_file, self.scratch / "device", *flags))
        return {name: FLOAT32.round(array) for name, array in tensors.items()}

    def write_tree(self, target: Target, tensors: Tensors) -> Path:
        """A dump with no model, under the reference's node names: only the values can betray a fault."""
        tree = self.scratch / "target"
        shutil.rmtree(tree, ignore_errors=True)
        shutil.copytree(self.tree, tree, ignore=shutil.ignore_patterns("model", "whole_model", "*.npy"))
        manifest = deepcopy(self.manifest)
        manifest.update(device=target.device or "emulator", precision=target.format.name)
        sample = manifest["samples"][0]
        sample["tensors"] = [row for row in sample["tensors"] if row["name"] in tensors]
        sample["whole_model_outputs"] = []
        for row in sample["tensors"]:
            np.save(tree / row["file"], tensors[row["name"]])
        (tree / "manifest.json").write_text(json.dumps(manifest))
        return tree

    def blamed(self, binaries: Path, tree: Path, number_format: Format) -> dict[str, str]:
        """Each culprit's reason."""
        report = self.scratch / "report.json"
        flags: list[Word] = ["--precision", number_format.name, "--json", report]
        run(binaries / "accelrig", "compare", self.tree, tree, *flags, codes=[0, 1])
        return {row["node"]: row["reason"] for row in json.loads(report.read_text())["culprits"]}

    def first_low_cosine(self, tensors: Tensors) -> dict[str, str]:
        for name, node in self.nodes.items():
            if node.output[0] in tensors:
                a, b = (side[node.output[0]].astype(np.float64).ravel() for side in (self.reference, tensors))
                with np.errstate(invalid="ignore"):
                    if not a @ b >= 0.98 * norm(a) * norm(b):
                        return {name: "low cosine"}
        return {}

    def exact_output(self, node: onnx.NodeProto, tensors: Tensors, weights: Tensors) -> Array:
        known = self.constants | self.reference | self.inputs | tensors | weights
        return evaluate(*alone(node, known, self.model))[0]

    def size(self, fault: Fault, number_format: Format, clean: Tensors, faulty: Tensors) -> float:
        node = self.nodes[fault.node.name]
        weights = {name: self.weights[name] for name in node.input if name in self.weights}
        # Rounding the weights is part of the noise, and clamping a mask is not.
        expected = self.exact_output(
            node, clean, {name: number_format.clamp(array) for name, array in weights.items()}
        )
        stored = {name: number_format.store(array) for name, array in (weights | fault.weights).items()}
        right = self.exact_output(node, faulty, stored)
        change = distance(self.exact_output(fault.node, faulty, stored) * fault.scale, right)
        if not np.isfinite(right).any():
            return math.nan
        if change == 0:
            return 0
        local_error = distance(clean.get(node.output[0], expected), expected) / (norm(expected) or 1)
        # Rounding's error is uniform within a step, and a step is between one and two units of the value.
        noise = max(local_error, 0.425 * number_format.unit)
        # Relative to the result, since earlier faults may have changed its magnitude.
        return change / (noise * (norm(right[np.isfinite(right)]) or norm(expected) or 1))


def trials(
    case: Case, target: Target, args: argparse.Namespace, random: np.random.Generator
) -> Iterator[dict[str, Fault]]:
    nodes = list(case.nodes.values())
    for _ in range(args.trials):
        kinds = random.choice(list(KINDS), args.faults, p=list(KINDS.values()))
        settings: dict[str, Any] = {"weights": case.weights, "unit": target.format.unit, "random": random}
        yield plant(nodes, [partial(draw, str(kind), **settings) for kind in kinds], random)
    if error := SCALE_ERRORS.get(target.format):
        # One node of each type. Signs alternate, so that the errors do not add up along the model.
        by_type = {nodes[index].op_type: nodes[index] for index in random.permutation(len(nodes))}
        yield {
            node.name: Fault(f"scale off by {error:.1%}", node, scale=1 + error * (-1) ** number)
            for number, node in enumerate(by_type.values())
        }


def rows_of(fault: Fault, size: float) -> list[str]:
    if fault.kind not in KINDS:
        return [fault.kind, f"{fault.kind}, size over 3"] if size >= 3 else [fault.kind]
    if math.isnan(size):
        return ["no size", "all"]
    label = next((label for label, limit in BINS.items() if size < limit), "over 100")
    return [f"size {label}", "all", *(["all over 3"] if size >= 3 else [])]


class Score:
    """One target's counts on one half of the zoo."""

    def __init__(self) -> None:
        self.planted: Counter[str] = Counter()
        self.found: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.wrongly_blamed: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, rows: dict[str, list[str]], blamed: dict[str, dict[str, str]]) -> None:
        self.planted.update(row for names in rows.values() for row in names)
        for judge, culprits in blamed.items():
            self.found[judge].update(row for node in culprits for row in rows.get(node, []))
            self.wrongly_blamed[judge]["bystanders" if rows else "blamed in clean runs"] += len(
                culprits.keys() - rows
            )

    def print(self, title: str) -> None:
        def line(label: str, planted: int | str, cells: list[str]) -> None:
            print(f"{label:34}{planted:>8}" + "".join(f"{cell:>15}" for cell in cells), flush=True)

        line(title, "planted", list(self.found))
        usual = [*(f"size {label}" for label in BINS), "no size", "all", "all over 3"]
        for row in [*usual, *sorted(self.planted.keys() - usual)]:
            if planted := self.planted[row]:
                line(
                    f"  {row}",
                    planted,
                    [f"{found[row]} ({found[row] / planted:4.0%})" for found in self.found.values()],
                )
        for row in ["bystanders", "blamed in clean runs"]:
            line(f"  {row}", "", [str(counts[row]) for counts in self.wrongly_blamed.values()])
        print()


def score_case(case: Case, name: str, args: argparse.Namespace, score: Score) -> None:
    target = TARGETS[name]
    builds = {"this build": args.binaries} | ({"released": args.released} if args.released else {})
    # Seeded by name, so that a selection of models or targets gets the same faults as the whole run.
    random = np.random.default_rng([args.seed, zlib.crc32(f"{case.name} {name}".encode())])
    execute = (
        partial(case.run_on_device, target)
        if target.device
        else partial(Emulator(case.model, target.format).run, case.inputs)
    )
    clean = execute({})
    for number, faults in enumerate([{}, *trials(case, target, args, random)]):
        tensors = execute(faults) if faults else clean
        tree = case.write_tree(target, tensors)
        blamed = {judge: case.blamed(binaries, tree, target.format) for judge, binaries in builds.items()}
        sizes = {node: case.size(fault, target.format, clean, tensors) for node, fault in faults.items()}
        rows = {node: rows_of(fault, sizes[node]) for node, fault in faults.items()}
        score.add(rows, blamed | {"first cosine": case.first_low_cosine(tensors)})

        ours, label = blamed["this build"], f"{case.name}.{name}.{number}"
        mistakes = [f"wrongly blamed {node}: {reason}" for node, reason in ours.items() if node not in faults]
        mistakes += [
            f"missed {fault.kind} in {node}, of size {sizes[node]:.3g}"
            for node, fault in faults.items()
            if node not in ours and (not sizes[node] < 3 or fault.kind not in KINDS)
        ]
        for mistake in mistakes:
            print(f"{label}: {mistake}", file=sys.stderr)
        if mistakes and args.keep:
            shutil.rmtree(args.keep / label, ignore_errors=True)
            shutil.copytree(tree, args.keep / label)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    zoo.add_arguments(parser)
    parser.add_argument(
        "--targets", nargs="+", choices=TARGETS, default=["openvino-f32", "emulated-f16", "emulated-bf16"]
    )
    parser.add_argument("--trials", type=int, default=4, help="for each model and target")
    parser.add_argument("--faults", type=int, default=10, help="in each trial")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--binaries", type=Path, default=RELEASE, help="the folder of the build to score")
    parser.add_argument("--released", type=Path, help="the folder of an older build, to score beside it")
    parser.add_argument("--keep", type=Path, help="a folder for the dumps that were judged wrongly")
    args = parser.parse_args()
    for half in zoo.HALVES:
        scores: defaultdict[str, Score] = defaultdict(Score)
        for entry in (entry for entry in zoo.selected(args, SMALL_MODELS) if entry.half == half):
            with tempfile.TemporaryDirectory() as scratch:
                case = Case(zoo.build(args.zoo, entry, variants=False), args.binaries, Path(scratch))
                for name in args.targets:
                    try:
                        score_case(case, name, args, scores[name])
                    except RefusedError as error:
                        print(f"{name}: not run to the end: {error}")
        for name, score in scores.items():
            if score.found:
                score.print(f"{half}, {name}")


if __name__ == "__main__":
    main()
