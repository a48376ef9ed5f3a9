"""Images beside Pillow, and capacity beside a Python batching server, long runs and exhaustive measuring."""

import argparse
import functools
import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from capacity import SLOW_NULL
from PIL import Image
from resnet import resnet18
from side_by_side import RELEASE, ROOT, Word, accelrig, alternate, minilm, print_ratio, run, run_pieces

Settings = argparse.Namespace
DIGITS = ROOT / "examples/digits.onnx"
MEAN, STD = np.array([0.485, 0.456, 0.406], "f4"), np.array([0.229, 0.224, 0.225], "f4")
DIGITS_SCRIPT = """
import sys, pathlib, numpy as np, onnxruntime
from PIL import Image
session = onnxruntime.InferenceSession(sys.argv[1])
def pixels(path):
    image = Image.open(path).convert("L").resize((28, 28), Image.BILINEAR)
    return np.asarray(image, np.float32)[None, None] / 255
paths = sorted(pathlib.Path(sys.argv[2]).iterdir())
np.save(sys.argv[3], np.stack([session.run(None, {"image": pixels(path)})[0] for path in paths]))
"""


def crops(args: Settings, folder: Path, count: int) -> None:
    """Parts of real photographs, in turn as JPEG at full and at half chroma, PNG and BMP."""
    photos = [Image.open(it) for it in sorted(args.photos.iterdir()) if it.suffix in (".png", ".jpg")]
    photos = [it for it in photos if min(it.size) >= 300 and it.mode in ("RGB", "L")]
    random = np.random.default_rng(0)
    for index, photo in zip(range(count), itertools.cycle(photos)):
        width, height = (int(random.uniform(0.6, 1) * side) for side in photo.size)
        left, top = int(random.integers(photo.width - width)), int(random.integers(photo.height - height))
        kind = int(random.integers(4))
        path = folder / f"{index:04}.{('jpg', 'jpg', 'png', 'bmp')[kind]}"
        photo.crop((left, top, left + width, top + height)).save(path, quality=90, subsampling=2 * (kind % 2))


def pillow_pixels(path: Path) -> Any:
    image = Image.open(path).convert("RGB")
    short = min(image.size)
    image = image.resize((256 * image.width // short, 256 * image.height // short), Image.Resampling.BILINEAR)
    left, top = (image.width - 224) // 2, (image.height - 224) // 2
    return np.asarray(image.crop((left, top, left + 224, top + 224)), "f4") / 255


def resnet(args: Settings) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, images, model = Path(name), Path(name) / "images", resnet18()
        images.mkdir()
        crops(args, images, 200)
        model.graph.node.append(onnx.helper.make_node("Identity", ["image"], ["pixels"]))
        model.graph.output.append(onnx.helper.make_tensor_value_info("pixels", 1, ["batch", 3, 224, 224]))
        onnx.save(model, folder / "m.onnx")
        flags: list[Word] = [
            "--resize",
            256,
            "--mean",
            ",".join(map(str, MEAN)),
            "--std",
            ",".join(map(str, STD)),
        ]
        run(RELEASE / "real-data", folder / "m.onnx", images, *flags, "-o", folder / "out.npz")
        scores, ours = (it[:, 0] for it in np.load(folder / "out.npz").values())
        session = onnxruntime.InferenceSession(folder / "m.onnx")
        theirs = np.stack([pillow_pixels(path) for path in sorted(images.iterdir())])
    apart = 255 * np.abs(ours.transpose(0, 2, 3, 1) * STD + MEAN - theirs)
    inputs = ((theirs - MEAN) / STD).transpose(0, 3, 1, 2)
    expected = np.concatenate([session.run(None, {"image": it[None]})[0] for it in inputs])
    differs = scores.argmax(1) != expected.argmax(1)
    gaps = np.diff(np.sort(expected[differs])[:, -2:]).ravel()
    print(f"ResNet-18, top-1 as Pillow's: {(~differs).sum()} of {len(scores)}; the others' margins: {gaps}")
    print(f"Pixels from Pillow's: at most {apart.max():.2f}/255 (target 2)")


def digits(args: Settings) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        for count in 1000, 10_000:
            (folder / str(count)).mkdir()
            for index in range(count):
                Image.fromarray(random.integers(0, 256, (28, 28), "u1")).save(
                    folder / f"{count}/{index:05}.png"
                )

        def ours(count: int = 10_000) -> Any:
            return run(RELEASE / "real-data", DIGITS, folder / str(count), "-o", folder / "out.npz")

        def theirs() -> float:
            return run(
                sys.executable, "-c", DIGITS_SCRIPT, DIGITS, folder / "10000", folder / "out.npy"
            ).seconds

        times = alternate(args.rounds, ours=lambda: ours().seconds, theirs=theirs)
        (scores,) = np.load(folder / "out.npz").values()
        np.testing.assert_allclose(scores, np.load(folder / "out.npy"), atol=1e-3)
        print_ratio(
            "10,000 digits, Pillow's script / real-data", times["theirs"], times["ours"], ">= 1.5", "s"
        )
        print_ratio(
            "Peak memory, 10,000 files / 1,000", [ours().peak_mib], [ours(1000).peak_mib], "flat", "MiB"
        )


def server_p99(args: Settings, session: Any, rate: float, seed: int) -> float:
    """In ms, of a server that pads each batch to its longest. It shares nothing with accelrig."""
    random, count = np.random.default_rng(seed), int(rate * args.seconds)
    items = [random.integers(0, 30522, length) for length in random.integers(8, 129, count)]
    dues = time.perf_counter() + np.cumsum(random.exponential(1 / rate, count))
    latencies: list[float] = []
    while (first := len(latencies)) < count:
        full = dues[first + args.batch - 1] if first + args.batch <= count else np.inf
        time.sleep(max(0, min(full, dues[first] + args.delay / 1e3) - time.perf_counter()))
        end = min(first + args.batch, int(np.searchsorted(dues, time.perf_counter())))
        ids = np.zeros((end - first, max(map(len, items[first:end]))), np.int64)
        mask = np.zeros_like(ids)
        for row, item in enumerate(items[first:end]):
            ids[row, : len(item)], mask[row, : len(item)] = item, 1
        session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
        latencies.extend(time.perf_counter() - dues[first:end])
    return 1e3 * float(np.quantile(latencies, 0.99))


def search(*flags: Word) -> dict[str, Any]:
    result = accelrig("capacity", *flags, codes=(0, 1))
    print(
        f"  {result['elapsed_s']:.0f} s: confirmed {result['max_rate']}, predicted {result['predicted_rate']}"
    )
    for remark in filter(None, [result["reason"], *result["warnings"]]):
        print(f"    {remark}", flush=True)
    return result


def batching(args: Settings) -> None:
    flags: list[Word] = [
        "--lengths",
        "8~128",
        "--dim",
        f"batch_size={args.batch}",
        "--max-batch-delay",
        f"{args.delay}ms",
    ]
    ours = search(minilm(), *flags, "--threads", 1, "--slo", f"p99={args.limit}ms")["max_rate"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(minilm(), options, providers=["CPUExecutionProvider"])
    rates = ours * np.array([1.0, 1.2, 0.9, 1.1, 1.3])
    tails = [server_p99(args, session, rate, seed) for seed, rate in enumerate(rates)]
    print(
        "  the server's p99: "
        + ", ".join(f"{a:.3g}: {b:.0f} ms" for a, b in sorted(zip(rates, tails, strict=True)))
    )
    slope, height = np.polyfit(rates, np.log(tails), 1)
    theirs = (np.log(args.limit) - height) / slope
    print_ratio("MiniLM in batches, capacity / the server's", [ours], [theirs], "0.85 to 1.00", "a second")


def simulated_capacity(service: float, limit: float) -> float:
    """By Lindley's recursion on five million arrivals; it shares nothing with accelrig."""
    gaps = np.random.default_rng(0).exponential(size=5_000_000)
    low, high = 0.0, 1 / service
    for _ in range(14):
        rate = (low + high) / 2
        walk = np.cumsum(service - gaps / rate)
        waits = walk - np.minimum.accumulate(np.minimum(walk, 0))
        low, high = (rate, high) if np.quantile(waits, 0.99) + service <= limit else (low, rate)
    return low


def steady(args: Settings) -> None:
    results = [
        search(*SLOW_NULL, "--slo", "p99=10ms", "--budget", "30s", "--seed", it) for it in range(args.rounds)
    ]
    truth = [simulated_capacity(0.002, 0.010)] * len(results)
    for key, target in ("max_rate", "0.90 to 1.00"), ("predicted_rate", "0.95 to 1.05"):
        print_ratio(f"null, {key} / simulation", [it[key] or 0 for it in results], truth, target, "a second")


def prediction(args: Settings) -> None:
    flags: list[Word] = [
        minilm(),
        "--dim",
        "sequence_length=32",
        "--threads",
        1,
        "--slo",
        "p99=50ms",
        "--budget",
    ]
    before, long, after = (search(*flags, budget) for budget in (args.budget, "10m", args.budget))
    short = [it["predicted_rate"] for it in (before, after)]
    for key in "max_rate", "predicted_rate":
        print_ratio(
            f"MiniLM, prediction in {args.budget} / {key} in 10 min",
            short,
            [long[key]] * 2,
            "0.90 to 1.10",
            "a second",
        )


def sweep(args: Settings) -> None:
    flags: list[Word] = [
        minilm(),
        "--dim",
        "sequence_length=16",
        "--max-batch-delay",
        "2ms",
        "--slo",
        "p99=50ms",
    ]
    batches, counts = [1, 2, 3, 4, 8, 16], [1, 2]
    lists = ["--dim", f"batch_size={','.join(map(str, batches))}", "--streams", "1,2", "--threads", "1,2"]
    swept, began = search(*flags, *lists, "--budget", f"{3 * args.each}s"), time.perf_counter()
    picked = swept["best"]["batch"], swept["best"]["streams"], swept["best"]["threads"]

    def alone(batch: int, streams: int, threads: int) -> float:
        own: list[Word] = ["--dim", f"batch_size={batch}", "--streams", streams, "--threads", threads]
        return float(
            accelrig("capacity", *flags, *own, "--budget", f"{args.each}s", codes=(0, 1))["predicted_rate"]
        )

    first = {setting: alone(*setting) for setting in itertools.product(batches, counts, counts)}
    # The highest of 24 noisy figures is partly luck, so the leaders are measured afresh, in turns.
    leaders = {picked, *sorted(first, key=first.__getitem__)[-4:]}
    again = alternate(args.rounds, **{str(it): functools.partial(alone, *it) for it in leaders})
    means = {setting: statistics.mean(rates) for setting, rates in again.items()}
    print(f"  picked {picked}; first pass: " + ", ".join(f"{key}: {rate:.0f}" for key, rate in first.items()))
    print(f"  the leaders again: { {key: [round(it) for it in rates] for key, rates in again.items()} }")
    print_ratio(
        "The sweep's pick / the best", [means[str(picked)]], [max(means.values())], ">= 0.95", "a second"
    )
    print_ratio(
        "Its time / measuring each", [swept["elapsed_s"]], [time.perf_counter() - began], "<= 0.1", "s"
    )


def main() -> None:
    peers = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "peers"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--photos", type=Path, default=next(peers.glob("lib/*/*/skimage/data"), None))
    parser.add_argument("--budget", default="2m", help="for prediction: that of the shorter searches")
    parser.add_argument("--batch", type=int, default=8, help="for batching")
    parser.add_argument("--delay", type=float, default=5, help="for batching, in ms")
    parser.add_argument("--limit", type=float, default=200, help="for batching: the p99, in ms")
    parser.add_argument("--seconds", type=float, default=60, help="of each run of the server")
    parser.add_argument(
        "--each", type=float, default=20, help="for sweep: the seconds for each setting alone"
    )
    run_pieces(parser, resnet, digits, batching, steady, prediction, sweep)


if __name__ == "__main__":
    main()
