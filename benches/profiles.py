"""Measures `accelrig profile`: what it attributes, whether it finds a planted node, and its speed."""

import argparse
import csv
import json
import random
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import chdir
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import zoo
from onnx import helper, numpy_helper
from side_by_side import RELEASE, Word, accelrig, alternate, print_ratio, run

Report = dict[str, Any]
MODELS = ["minilm", "resnet18", "distilgpt2"]
DEVICES = ["cpu", "openvino"]
PRODUCTS = ["Conv", "Gemm", "MatMul"]


def folders(args: argparse.Namespace) -> Iterator[Path]:
    return (zoo.build(args.zoo, entry, variants=False) for entry in zoo.selected(args, MODELS))


def profile(folder: Path, *flags: Word, model: Path | None = None) -> Report:
    inputs: list[Word] = ["--input_data", folder / "inputs.npz"]
    return accelrig("profile", model or folder / "model.onnx", *inputs, *flags, codes=(0, 1))


def tensors(folder: Path, nodes: list[onnx.NodeProto]) -> dict[str, Any]:
    """The results of `nodes`, and their operands."""
    model = onnx.load(folder / "model.onnx")
    names = sorted({name for node in nodes for name in [*node.input[:2], node.output[0]]})
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, dict(np.load(folder / "inputs.npz"))
    )
    return dict(zip(names, values, strict=True))


def flops(folder: Path) -> int:
    nodes = [it for it in onnx.load(folder / "model.onnx").graph.node if it.op_type in PRODUCTS]
    known = tensors(folder, nodes)
    terms = (
        known[it.input[1]][0].size if it.op_type == "Conv" else known[it.input[0]].shape[-1] for it in nodes
    )
    return int(sum(2 * known[node.output[0]].size * count for node, count in zip(nodes, terms, strict=True)))


def trace_of_onnxruntime(folder: Path, runs: int) -> dict[str, float]:
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.intra_op_num_threads = True, 1
    session, request = (
        onnxruntime.InferenceSession(folder / "model.onnx", options),
        dict(np.load(folder / "inputs.npz")),
    )
    for _ in range(runs):
        session.run(None, request)
    times = defaultdict(list)
    for event in json.loads(Path(session.end_profiling()).read_text()):
        times[event["name"].removesuffix("_kernel_time")].append(1e3 * event["dur"])
    return {name: statistics.median(each) for name, each in times.items()}


def benchmark_app(folder: Path, runs: int) -> list[Word]:
    arrays = np.load(folder / "inputs.npz")
    for number, name in enumerate(arrays):
        np.save(f"{number}.npy", arrays[name])
    shapes = ",".join(f"{name}{list(arrays[name].shape)}".replace(" ", "") for name in arrays)
    files = ",".join(f"{name}:{number}.npy" for number, name in enumerate(arrays))
    program = RELEASE.parent / "venv/bin/benchmark_app"
    flags = "-pc -report_type average_counters -infer_precision f32"
    flags += " -hint none -nstreams 1 -nthreads 1 -nireq 1 -pin NO"
    # It would take an image for bytes.
    flags += " -ip f32" if all(it.dtype == np.float32 for it in arrays.values()) else ""
    return [
        program,
        "-m",
        folder / "model.onnx",
        "-shape",
        shapes,
        "-i",
        files,
        "-niter",
        runs,
        *flags.split(),
    ]


def counters_of_benchmark_app(folder: Path, runs: int) -> list[tuple[str, float]]:
    run(*benchmark_app(folder, runs))
    with open("benchmark_average_counters_report.csv") as table:
        rows = [row for row in csv.reader(table, delimiter=";") if len(row) > 4 and "EXECUTED" in row[1]]
    return [(row[0], 1e6 * float(row[4])) for row in rows]


def attribution(args: argparse.Namespace) -> None:
    for folder in folders(args):
        for device in DEVICES:
            report = profile(folder, "--device", device, "--threads", 1, "-n", 100)
            rows = sorted(report["operators"], key=lambda it: it["order"])
            if device == "cpu":
                theirs = trace_of_onnxruntime(folder, 100)
                pairs = [(it["time_ns"], theirs[it["kernel"]]) for it in rows if it["kernel"] in theirs]
            else:
                # Some names hold a serial number, so kernels are paired by their turn.
                counters = counters_of_benchmark_app(folder, 100)
                stem = str.maketrans("", "", "0123456789")
                ours = [it["kernel"].translate(stem) for it in rows]
                named = [name.translate(stem) for name, _ in counters]
                blocks = SequenceMatcher(None, ours, named, autojunk=False).get_matching_blocks()
                pairs = [
                    (rows[row + at]["time_ns"], counters[counter + at][1])
                    for row, counter, size in blocks
                    for at in range(size)
                ]
            ratios = np.array([a / b for a, b in pairs if b > 5e4])
            common = np.median(ratios)
            total = sum(it["time_ns"] for it in rows) / report["total_ns"]
            counted = sum(it["flops"] for it in rows) / flops(folder)
            print(
                f"{folder.name} on {device}: {1 - report['unattributed_share']:.1%} attributed, "
                f"rows / service {total:.2f}, overhead {report['overhead']:+.0%}, FLOPs / NumPy's count "
                f"{counted:.4f}; {len(ratios)} kernels over 50 us / the runtime's tool {common:.2f}, "
                f"of which {np.mean(abs(ratios / common - 1) < 0.1):.0%} are within 10% of that",
                flush=True,
            )


def slowed(folder: Path, node: onnx.NodeProto, work: int) -> None:
    """Saves planted.onnx, in which a product of about `work` FLOPs follows `node`, to no effect."""
    model = onnx.load(folder / "model.onnx")
    size = 512
    rows = max(1, round(work / 2 / size**2))
    constants: dict[str, Any] = {"p.w": np.full((size, size), 1e-6, "f"), "p.tiny": np.float32(1e-30)}
    constants["p.ramp"] = np.linspace(0, 1, rows * size, dtype="f").reshape(rows, size)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(it), name) for name, it in constants.items()
    )
    result, position = node.output[0], list(model.graph.node).index(node)
    model.graph.node[position].output[0] = "p.in"
    added = [
        helper.make_node("ReduceMax", ["p.in"], ["p.one"], "p.before", keepdims=0),
        helper.make_node("Max", ["p.one", "p.ramp"], ["p.wide"], "p.spread"),
        helper.make_node("MatMul", ["p.wide", "p.w"], ["p.product"], "planted"),
        helper.make_node("ReduceMax", ["p.product"], ["p.most"], "p.after", keepdims=0),
        helper.make_node("Min", ["p.most", "p.tiny"], ["p.nothing"], "p.drop"),
        helper.make_node("Add", ["p.in", "p.nothing"], [result], "p.join"),
    ]
    for offset, new in enumerate(added, position + 1):
        model.graph.node.insert(offset, new)
    onnx.save(model, "planted.onnx")


def places(folder: Path) -> list[onnx.NodeProto]:
    return [it for it in onnx.load(folder / "model.onnx").graph.node if it.op_type in PRODUCTS]


def planted(args: argparse.Namespace) -> None:
    """The planted product has a third of the FLOPs of the whole model."""
    draw, models = (
        random.Random(0),
        [(it, places(it), flops(it)) for it in folders(args) if it.name != "distilgpt2"],
    )
    for flags in (
        ["--device", "cpu"],
        ["--device", "openvino"],
        ["--device", "openvino", "--estimate", "--parts", "16"],
    ):
        found = 0
        for trial in range(args.trials):
            folder, nodes, work = models[trial % len(models)]
            slowed(folder, draw.choice(nodes), work // 3)
            first = profile(folder, *flags, "-n", 10, model=Path("planted.onnx"))["operators"][0]
            found += first["name"] == "planted"
        print(f"{' '.join(flags)}: the planted node leads in {found} of {args.trials}", flush=True)


def baseline(args: argparse.Namespace) -> None:
    """One product of a twentieth of the model's FLOPs gets 30% more rows."""
    draw, folder = random.Random(0), next(folders(args))
    nodes, work = places(folder), flops(folder) // 20
    for device in DEVICES:
        alarms = named = 0
        for _ in range(args.trials):
            flags: list[Word] = ["--device", device, "--threads", 1, "-n", 60]
            slowed(folder, node := draw.choice(nodes), work)
            Path("before.json").write_text(json.dumps(profile(folder, *flags, model=Path("planted.onnx"))))
            flags += ["--baseline", "before.json"]
            alarms += profile(folder, *flags, model=Path("planted.onnx"))["baseline"]["regressed"]
            slowed(folder, node, work * 13 // 10)
            groups = profile(folder, *flags, model=Path("planted.onnx"))["baseline"]["groups"]
            named += any(it["regressed"] and "planted" in it["nodes"] for it in groups)
        print(
            f"{device}: named in {named} of {args.trials}; alarms in {alarms} of {args.trials} repeats",
            flush=True,
        )


def speed(args: argparse.Namespace) -> None:
    folder, runs = next(folders(args)), 100
    command: list[Word] = [
        RELEASE / "accelrig",
        "profile",
        folder / "model.onnx",
        "--device",
        "openvino",
        "-n",
        runs,
    ]
    command += ["--threads", 1, "--input_data", folder / "inputs.npz"]
    times = alternate(
        5, ours=lambda: run(*command).seconds, peer=lambda: run(*benchmark_app(folder, runs)).seconds
    )
    print_ratio("time / benchmark_app -pc's", times["ours"], times["peer"], "at most 0.33", "s")
    alone = runs * profile(folder, "--device", "openvino", "--threads", 1)["total_ns"] / 1e9
    print(f"the {runs} runs alone take {alone:.2f} s")


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "attribution": attribution,
    "planted": planted,
    "baseline": baseline,
    "speed": speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    zoo.add_arguments(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--trials", type=int, default=20)
    args = parser.parse_args()
    args.zoo = args.zoo.resolve()
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for part in args.parts:
            PARTS[part](args)


if __name__ == "__main__":
    main()
