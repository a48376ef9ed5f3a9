"""Measures `accelrig fix` beside its peers, and on the zoo. Each result is checked again here, in Python."""

import argparse
import json
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import zoo
from exact import Array, relative_error
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantType, quantize_dynamic
from side_by_side import RELEASE, Word, alternate, minilm, print_ratio, run

Report = dict[str, Any]
Request = dict[str, Array]
PEER = [RELEASE.parent / "peers/bin/python", Path(__file__).with_name("fix_peers.py")]
QUANTISED = ["qdq-u8", "dynamic-int8", "4-bit"]


def fix(*arguments: Word) -> Report:
    """Writes out.onnx. The report gets the key `seconds`."""
    command = [RELEASE / "accelrig", "fix", *arguments, "-o", "out.onnx", "--json", "-"]
    finished = run(*command, codes=(0, 1))
    onnx.checker.check_model("out.onnx")
    return {**json.loads(finished.stdout), "seconds": finished.seconds}


def peer(*arguments: Word) -> Report:
    return dict(json.loads(run(*PEER, *arguments).stdout.splitlines()[-1]))


def save_feed(requests: list[Request]) -> list[Word]:
    arrays = {f"{name}/{number}": it[name] for name in requests[0] for number, it in enumerate(requests)}
    np.savez("feed.npz", allow_pickle=False, **(arrays if len(requests) > 1 else requests[0]))
    np.savez("first.npz", allow_pickle=False, **requests[0])
    return ["--input_data", "feed.npz"]


def samples_of(folder: Path) -> list[Request]:
    requests = [dict(np.load(path)) for path in sorted(folder.glob("calibration/*.npz"))]
    # With its noise, Piper differs from itself.
    return [it | ({"scales": np.array([0, 1, 0], "f")} if "scales" in it else {}) for it in requests]


def error(model: Path, requests: list[Request], is_true: bool = False) -> float:
    """Of out.onnx. onnx's evaluator computes in true float16, and onnxruntime's CPU does not."""
    exact = onnxruntime.InferenceSession(model)
    ours: Any = ReferenceEvaluator("out.onnx") if is_true else onnxruntime.InferenceSession("out.onnx")
    pairs = (pair for it in requests for pair in zip(ours.run(None, it), exact.run(None, it), strict=True))
    return max(relative_error(*pair) for pair in pairs)


def summary(report: Report) -> str:
    before, after = (report[when]["rel_l2"] for when in ("before", "after"))
    return (
        f"{'met' if report['met'] else 'NOT MET'}, {before:.2e} to {after:.2e}, {len(report['kept'])} nodes "
        f"and {report['kept_work']:.1%} of the work kept, {report['trials']} trials, "
        f"{report['held_out']} of {report['samples']} held out, {report['seconds']:.1f} s"
    )


def quantised(args: argparse.Namespace) -> None:
    ids = np.random.default_rng(0).integers(1000, 20000, (4, 32))
    requests = [{"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}]
    model, feed = minilm(), save_feed(requests)
    quantize_dynamic(onnx.load(model), "u8.onnx", ["MatMul"], weight_type=QuantType.QUInt8)
    command: list[Word] = [model, "u8.onnx", *feed, "--max_rel_l2", 0.12]
    print(f"MiniLM in uint8: {summary(fix(*command))}; checked {error(model, requests):.2e}")
    times = alternate(
        args.rounds,
        ours=lambda: fix(*command)["seconds"],
        loop=lambda: peer("loop", model, "first.npz", 0.12)["seconds"],
    )
    print_ratio("speed over trying each node in Python", times["loop"], times["ours"], "at least 10", "s")
    print("NNCF:", peer("nncf", model, "first.npz", 0.12), flush=True)


def float16(args: argparse.Namespace) -> None:
    for entry in zoo.selected(args, ["t5-small", "smollm2", "minilm", "resnet18", "ppocr-det", "ppocr-rec"]):
        folder = zoo.build(args.zoo, entry, variants=False)
        model, requests = folder / "model.onnx", samples_of(folder)
        report = fix(model, "--precision", "f16", *save_feed(requests))
        print(f"{entry.name} in float16: {summary(report)}", flush=True)
        # The evaluator's BatchNormalization and Softmax are wrong in PP-OCR's old operator set.
        if not entry.name.startswith("ppocr"):
            print(f"  in true float16: {error(model, requests, is_true=True):.2e}", flush=True)
        # The peer takes one request, and searches only if the plain conversion misses the limit on the CPU.
        for limit in [0.01, 5e-4] if entry.name == "resnet18" else [0.01]:
            ours = fix(model, "--precision", "f16", "--max_rel_l2", limit, *save_feed(requests[:1]))
            theirs = peer("float16", model, "first.npz", limit)
            print(
                f"  one request at {limit}: {summary(ours)}\n    onnxconverter-common: {theirs}", flush=True
            )


def npu(args: argparse.Namespace) -> None:
    folder = zoo.build(args.zoo, zoo.ZOO[0], variants=False)
    flags: list[Word] = ["--device", "ort:qnn", "--precision", "f16", "--max_rel_l2", 3e-3]
    print(f"MiniLM on ort:qnn: {summary(fix(folder / 'model.onnx', *flags, *save_feed(samples_of(folder))))}")


def whole_zoo(args: argparse.Namespace) -> None:
    for entry in zoo.selected(args):
        folder = zoo.build(args.zoo, entry)
        model, requests = folder / "model.onnx", samples_of(folder)
        feed = save_feed(requests)
        for variant in ["float16", *[it for it in entry.variants if it in QUANTISED][:1]]:
            target: list[Word] = (
                ["--precision", "f16"] if variant == "float16" else [folder / f"{variant}.onnx"]
            )
            try:
                report = fix(model, *target, *feed, "--budget", "2m")
            except SystemExit as refusal:
                print(f"{entry.name} {variant}: {' '.join(str(refusal).split())[-300:]}", flush=True)
                continue
            checked = error(model, requests)
            agrees = not report["met"] or checked <= 1.01 * report["limits"]["max_rel_l2"]
            remark = f"checked {checked:.2e}" + ("" if agrees else " WRONG")
            print(f"{entry.name} {variant}: {summary(report)}; {remark}", flush=True)


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "quantised": quantised,
    "float16": float16,
    "npu": npu,
    "zoo": whole_zoo,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    zoo.add_arguments(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    args.zoo = args.zoo.resolve()
    np.seterr(all="ignore")
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for part in args.parts:
            PARTS[part](args)


if __name__ == "__main__":
    main()
