"""Time and peak memory at the usual size of a feed, a graph and a run, and at ten times that."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from side_by_side import RELEASE, ROOT, Finished, run

ROW = 3 * 128 * 128
WIDTH = 16


def save_graph(path: Path, nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], width: int) -> None:
    ends = [nodes[0].input[0], nodes[-1].output[0]]
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width]) for name in ends)
    graph = helper.make_graph(nodes, "g", [first], [last], weights)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]), path)


def make_feed(folder: Path, requests: int) -> None:
    save_graph(folder / "m.onnx", [helper.make_node("Neg", ["x"], ["y"])], [], ROW)
    np.save(folder / "x.npy", np.ones((requests, 1, ROW), "float32"))
    run(RELEASE / "accelrig", "popef", "pack", "--feed", "x=x.npy", "-o", "x.popef", cwd=folder)
    (folder / "x.npy").unlink()


def make_graphs(folder: Path, nodes: int) -> None:
    """A chain of rotations, and a copy in which one has a wrong weight."""
    random, chain, weights = np.random.default_rng(0), [], []
    for layer in range(nodes // 2):
        here, product, weight = f"t{layer}", f"p{layer}", f"w{layer}"
        chain.append(helper.make_node("MatMul", [here, weight], [product], f"turn{layer}"))
        chain.append(helper.make_node("Neg", [product], [f"t{layer + 1}"], f"flip{layer}"))
        rotation = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0]
        weights.append(numpy_helper.from_array(rotation.astype("float32"), weight))
    save_graph(folder / "m.onnx", chain, weights, WIDTH)
    weights[7] = numpy_helper.from_array(np.eye(WIDTH, dtype="float32"), "w7")
    save_graph(folder / "bad.onnx", chain, weights, WIDTH)


def show(unit: str, usual: int, prepare: Callable[[Path, int], None], lines: dict[str, str]) -> None:
    """Runs each line, which must print its value, at both sizes."""
    results: dict[str, list[Finished]] = {line: [] for line in lines}
    for size in usual, 10 * usual:
        with tempfile.TemporaryDirectory() as name:
            prepare(Path(name), size)
            for line, phrase in lines.items():
                words = line.format(size=size, examples=ROOT / "examples").split()
                finished = run(RELEASE / "accelrig", *words, codes=(0, 1), cwd=Path(name))
                if phrase.format(size=size) not in finished.stdout:
                    raise SystemExit(f"{line} did not print {phrase!r}:\n{finished.stdout[-2000:]}")
                results[line].append(finished)
    print(f"{usual:,} and {10 * usual:,} {unit}")
    for line, (small, large) in results.items():
        times = f"{small.seconds:6.2f} s {large.seconds:6.2f} s ({large.seconds / small.seconds:4.1f}x)"
        print(f"  {times} {small.peak_mib:5.0f} MiB {large.peak_mib:5.0f} MiB  {line}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--feed", type=int, default=500, help="requests of 192 KiB in the usual feed")
    parser.add_argument("--nodes", type=int, default=2000, help="nodes in the usual graph")
    parser.add_argument("--requests", type=int, default=50_000, help="requests in the usual benchmark")
    sizes = parser.parse_args()
    feed_lines = {
        "real-data m.onnx x.popef -o y.popef": "iterations({size})",
        "popef dump y.popef": "Number of tensors: {size}",
    }
    show("requests of 192 KiB in a feed", sizes.feed, make_feed, feed_lines)
    graph_lines = {
        "model print m.onnx --level tensor": "turn7",
        "offline-dump --model_path bad.onnx -o tree": "{size} tensors",
        "compare m.onnx tree": "1 culprit",
    }
    show("nodes in a graph", sizes.nodes, make_graphs, graph_lines)
    benchmark_lines = {
        f"bench-{feeding} {{examples}}/digits.popef --threads 1 -n {{size}}": "iterations({size})"
        for feeding in ("callbacks", "queues")
    }
    show("requests in a benchmark", sizes.requests, lambda folder, size: None, benchmark_lines)


if __name__ == "__main__":
    main()
