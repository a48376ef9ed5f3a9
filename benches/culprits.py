"""How often compare names exactly the operators that were damaged, beside the first-cosine rule."""

import argparse
import json
import math
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from faults import KINDS, plant
from narrow import narrowed
from resnet import resnet18
from side_by_side import RELEASE, Word, accelrig, minilm, run

CRITERIA = ["local_error", "local_peak", "local_channel"]
Report = dict[str, Any]


@dataclass
class Target:
    flags: list[str]
    converted_to: int | None = None

    def save(self, model: onnx.ModelProto, path: Path) -> Path:
        onnx.save(narrowed(model, self.converted_to) if self.converted_to else model, path)
        return path


# A target's place in this table seeds its faults.
TARGETS = {
    "cpu-f32": Target(["--device", "cpu"]),
    "openvino-f32": Target(["--device", "openvino", "--precision", "f32"]),
    "openvino-bf16": Target(["--device", "openvino", "--precision", "bf16"]),
    "cuda-f32": Target(["--device", "ort:cuda"]),
    "cuda-f16": Target(["--device", "ort:cuda"], onnx.TensorProto.FLOAT16),
    "cuda-bf16": Target(["--device", "ort:cuda"], onnx.TensorProto.BFLOAT16),
    "cpu-f16": Target(["--device", "cpu"], onnx.TensorProto.FLOAT16),
    "openvino-bf16-model": Target(["--device", "openvino", "--precision", "bf16"], onnx.TensorProto.BFLOAT16),
    "openvino-f16": Target(["--device", "openvino", "--precision", "f16"]),
}


@dataclass
class Case:
    """A model with one set of inputs, and its reference dump."""

    model: Path
    inputs: Path
    tree: Path
    floats: set[str] = field(default_factory=set)


def dump(model: Path, inputs: Path, tree: Path, flags: list[str]) -> Path:
    shutil.rmtree(tree, ignore_errors=True)
    command: list[Word] = ["offline-dump", "--model_path", model, "--input_data", inputs, "-o", tree, *flags]
    return Path(run(RELEASE / "accelrig", *command).stdout.splitlines()[-1])


def make_cases(folder: Path) -> list[Case]:
    random = np.random.default_rng(0)
    onnx.save(resnet18(), folder / "resnet.onnx")
    cases = []
    for number, real_tokens in enumerate([32, None, 19, None]):
        inputs = folder / f"inputs{number}.npz"
        if real_tokens:
            mask = (np.arange(32) < real_tokens)[None].astype(np.int64)
            ids = random.integers(1000, 30522, mask.shape) * mask
            np.savez(inputs, input_ids=ids, attention_mask=mask, token_type_ids=0 * mask)
        else:
            np.savez(inputs, image=random.standard_normal((1, 3, 224, 224), np.float32))
        model = minilm() if real_tokens else folder / "resnet.onnx"
        tree = dump(model, inputs, folder / f"reference{number}", [])
        tensors = json.loads((tree / "manifest.json").read_text())["samples"][0]["tensors"]
        cases.append(Case(model, inputs, tree, {it["name"] for it in tensors if it["dtype"] == "float32"}))
    return cases


def examine(case: Case, target: Path, flags: list[str], folder: Path) -> tuple[Report, Report]:
    """Given both models; and from two trees, with the target's model taken away."""
    live = accelrig("compare", case.model, target, "--input_data", case.inputs, *flags, codes=[0, 1])
    tree = dump(target, case.inputs, folder / "target", flags)
    shutil.rmtree(tree / "model")
    return live, accelrig("compare", case.tree, tree, codes=[0, 1])


def culprits(report: Report) -> set[str]:
    return {it["node"] for it in report["culprits"]}


def size(report: Report, node: str, criterion: str) -> float:
    row = next(it for it in report["tensors"] if it["node"] == node)
    return math.inf if row[criterion] is None else float(row[criterion])


def clean_noise(cases: list[Case], target: Target, folder: Path, counts: Counter[str]) -> dict[str, float]:
    reports: list[Report] = []
    for case in cases:
        reports += examine(
            case, target.save(onnx.load(case.model), folder / "clean.onnx"), target.flags, folder
        )
    for report in reports:
        for culprit in report["culprits"]:
            print(f"blamed in a clean run: {culprit['node']}: {culprit['reason']}", file=sys.stderr)
    counts["clean runs"] = len(reports)
    counts["clean runs with a culprit"] = sum(bool(culprits(report)) for report in reports)
    rows = [row for report in reports for row in report["tensors"]]
    return {criterion: max(row[criterion] or 0 for row in rows) for criterion in CRITERIA}


def score(live: Report, trees: Report, planted: dict[str, str], noise: dict[str, float]) -> Counter[str]:
    low_cosine = (it for it in live["tensors"] if it["cosine"] is None or it["cosine"] < 0.98)
    first_low = next(low_cosine, {"node": None})["node"]
    counts = Counter({"trials": 1, "trials exactly right, given both models": culprits(live) == set(planted)})
    counts["bystanders blamed"] = len((culprits(live) | culprits(trees)) - set(planted))
    for node, kind in planted.items():
        is_visible = any(size(trees, node, criterion) > 5 * noise[criterion] for criterion in CRITERIA)
        from_trees = "found" if node in culprits(trees) else "missed" if is_visible else "excluded"
        counts[f"{kind}: {from_trees}"] += 1
        counts[f"{kind}: planted"] += 1
        counts[f"{kind}: both models"] += node in culprits(live)
        counts[f"{kind}: first cosine"] += node == first_low
        if from_trees == "missed" or node not in culprits(live):
            print(f"not found: {kind} in {node}", file=sys.stderr)
    if counts["bystanders blamed"]:
        print(f"blamed: {(culprits(live) | culprits(trees)) - set(planted)} for {planted}", file=sys.stderr)
    return counts


def trial_target(name: str, cases: list[Case], trials: int, seed: int, folder: Path) -> None:
    target = TARGETS[name]
    probe = run(RELEASE / "accelrig", "bench-queues", cases[1].model, "-n1", *target.flags, codes=[0, 3])
    if "/ sec" not in probe.stdout:
        print(f"{name}: not run, because this machine lacks that device or precision\n")
        return
    counts: Counter[str] = Counter()
    noise = clean_noise(cases, target, folder, counts)
    for trial in range(trials):
        case, random = (
            cases[trial % len(cases)],
            np.random.default_rng([seed, list(TARGETS).index(name), trial]),
        )
        model = onnx.load(case.model)
        planted = plant(model, case.floats, int(random.integers(1, 4)), random)
        damaged = target.save(model, folder / "damaged.onnx")
        counts.update(score(*examine(case, damaged, target.flags, folder), planted, noise))

    print(f"{name}: noise " + ", ".join(f"{criterion} {value:.1e}" for criterion, value in noise.items()))
    print("; ".join(f"{key}: {int(count)}" for key, count in counts.items() if ": " not in key))
    columns = ["planted", "both models", "found", "missed", "excluded", "first cosine"]
    for kind in KINDS:
        print(
            f"  {kind:20}" + ", ".join(f"{column} {counts[f'{kind}: {column}']}" for column in columns),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--trials", type=int, default=28, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        cases = make_cases(Path(name))
        for target in args.targets:
            trial_target(target, cases, args.trials, args.seed, Path(name))
        if "cpu-f32" not in args.targets:
            return
        report = accelrig(
            "compare", minilm(), minilm("model_quantized.onnx"), "--input_data", cases[2].inputs, codes=[0, 1]
        )
        blamed, ranked = len(report["culprits"]), len(report["quantisation_loss"])
        print(f"Quantised MiniLM: {blamed} culprits, {ranked} losses ranked")


if __name__ == "__main__":
    main()
