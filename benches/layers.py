"""offline-dump and compare beside NumPy, msprobe and Polygraphy."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from side_by_side import RELEASE, Finished, Word, accelrig, alternate, minilm, print_ratio, run

ACCELRIG = RELEASE / "accelrig"
SHAPE = (8, 256)
FURTHER_SAMPLES = 32
CHUNK = 1 << 16


def read_only(files: list[Path]) -> float:
    """The floor: both files through one cache-sized buffer."""
    buffer, start = bytearray(4 * CHUNK), time.perf_counter()
    for path in files:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def chunked_numpy(files: list[Path]) -> float:
    """The sums behind the same metrics, in float64."""
    start = time.perf_counter()
    reference, target = (np.load(path, mmap_mode="r") for path in files)
    sums, largest = np.zeros(9), np.zeros(2)
    for first in range(0, len(reference), CHUNK):
        r, t = (array[first : first + CHUNK].astype(np.float64) for array in (reference, target))
        size, error = np.abs(r), np.abs(t - r)
        relative = np.divide(error, size, out=np.zeros_like(r), where=size > 0)
        outside = np.count_nonzero(error > 1e-5 + 1e-5 * size)
        sums += [r @ r, t @ t, r @ t, error @ error, r.sum(), t.sum(), error.sum(), relative.sum(), outside]
        largest = np.maximum(largest, [error.max(), relative.max()])
    return time.perf_counter() - start


def two_arrays(folder: Path, rounds: int) -> None:
    files = [folder / "reference.npy", folder / "target.npy"]
    values = np.random.default_rng(0).standard_normal(1 << 26, dtype=np.float32)
    np.save(files[0], values)
    np.save(files[1], values * np.float32(1.0001))
    seconds = alternate(
        3 * rounds,
        ours=lambda: run(ACCELRIG, "compare", *files).seconds,
        read=lambda: read_only(files),
        numpy=lambda: chunked_numpy(files),
    )
    print_ratio("Two 256 MiB arrays, compare / reading", seconds["ours"], seconds["read"], "<= 1.5", "s")
    print_ratio("Two 256 MiB arrays, NumPy / compare", seconds["numpy"], seconds["ours"], ">= 5", "s")
    print(f"Two 256 MiB arrays, memory: {run(ACCELRIG, 'compare', *files).peak_mib:.0f} MiB (target < 64)")


def tokens(shape: tuple[int, ...]) -> dict[str, Any]:
    ids = np.random.default_rng(0).integers(0, 30522, shape)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def token_files(folder: Path, shape: tuple[int, int] = SHAPE) -> dict[str, Path]:
    arrays = tokens(shape)
    for name, array in arrays.items():
        array.tofile(folder / f"{name}.bin")
    return {name: folder / f"{name}.bin" for name in arrays}


def input_flags(folder: Path, shape: tuple[int, int] = SHAPE) -> list[Word]:
    files = token_files(folder, shape)
    shapes = ";".join(f"{name}:{shape[0]},{shape[1]}" for name in files)
    return ["--input_shape", shapes, "--input_data", ",".join(map(str, files.values()))]


def dump(folder: Path, rounds: int, shape: tuple[int, int]) -> None:
    flags = ["--model_path", folder / "model.onnx", "-o", folder / "dump", *input_flags(folder, shape)]
    runs: dict[str, list[Finished]] = {"offline-dump": [], "offline_dump": []}

    def timed(program: Word, command: str) -> float:
        runs[command].append(run(program, command, *flags))
        shutil.rmtree(folder / "dump")
        return runs[command][-1].seconds

    seconds = alternate(
        rounds, ours=lambda: timed(ACCELRIG, "offline-dump"), peer=lambda: timed("msprobe", "offline_dump")
    )
    ours, peer = ([it.peak_mib for it in finished] for finished in runs.values())
    title = f"MiniLM {shape[0]}x{shape[1]} dump"
    print_ratio(f"{title}, msprobe / offline-dump", seconds["peer"], seconds["ours"], ">= 4", "s")
    if shape == SHAPE:
        print_ratio(f"{title}, memory, offline-dump / msprobe", ours, peer, "<= 0.25", "MiB")


def further_samples(folder: Path, rounds: int) -> None:
    """What each 1x32 sample after the first adds to a command, in plain runs of the model."""
    model, out, one, many = (folder / name for name in ("model.onnx", "dump", "one.npz", "many.npz"))
    np.savez(one, **tokens((1, 1, 32)))
    np.savez(many, **tokens((1 + FURTHER_SAMPLES, 1, 32)))

    def seconds_with(feed: Path, *command: Word) -> float:
        seconds = run(ACCELRIG, *command, "--input_data", feed).seconds
        shutil.rmtree(out, ignore_errors=True)
        return seconds

    def added(*command: Word) -> float:
        return (seconds_with(many, *command) - seconds_with(one, *command)) / FURTHER_SAMPLES

    seconds = alternate(
        rounds,
        plain=lambda: 1 / accelrig("bench-callbacks", model, "--feed", many, "-n", 100)["requests_per_sec"],
        compare=lambda: added("compare", model, model),
        dump=lambda: added("offline-dump", "--model_path", model, "-o", out),
    )
    for name in ("compare", "dump"):
        title = f"MiniLM 1x32, a further sample of {name} / a plain run"
        print_ratio(title, seconds[name], seconds["plain"], "<= 10", "s")
    peak = run(ACCELRIG, "compare", model, model, "--input_data", many).peak_mib
    print(f"MiniLM 1x32, memory of compare with many samples: {peak:.0f} MiB (target < 768)")


def same_tree(folder: Path) -> None:
    """Whether both tools write the same node outputs under the same names, apart from the time."""
    trees = []
    for program, command in [(str(ACCELRIG), "offline-dump"), ("msprobe", "offline_dump")]:
        out = folder / command
        run(program, command, "--model_path", folder / "model.onnx", "-o", out, *input_flags(folder))
        files = out.glob("*/dump_data/onnx/*.npy")
        trees.append({it.name.rsplit(".", 2)[0]: it for it in files if not it.name.startswith("input_")})
    ours, peer = trees
    equal = sum(
        np.array_equal(np.load(ours[name]), np.load(peer[name])) for name in ours.keys() & peer.keys()
    )
    print(f"MiniLM 8x256 dump: {len(ours)} files, msprobe {len(peer)}; {equal} equal in name and values")
    for command in ("offline-dump", "offline_dump"):
        shutil.rmtree(folder / command)


def all_layers(folder: Path) -> None:
    model, damaged, saved = folder / "model.onnx", folder / "damaged.onnx", folder / "outputs.json"
    proto = onnx.load(model)
    for weight in [it for it in proto.graph.initializer if "MatMul" in it.name][5::12]:
        weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) * np.float32(1.1), weight.name))
    onnx.save(proto, damaged)
    loader = folder / "loader.py"
    files = {name: str(path) for name, path in token_files(folder).items()}
    sample = f"{{name: np.fromfile(path, np.int64).reshape{SHAPE} for name, path in {files}.items()}}"
    loader.write_text(f"import numpy as np\ndef load_data():\n    yield {sample}\n")
    flags: list[Word] = ["--onnxrt", "--onnx-outputs", "mark", "all", "--data-loader-script", loader]

    ours = [run(ACCELRIG, "compare", model, damaged, *input_flags(folder), codes=[1])]
    save = run("polygraphy", "run", model, *flags, "--save-outputs", saved)
    check = run("polygraphy", "run", damaged, *flags, "--load-outputs", saved, codes=[1])
    ours.append(run(ACCELRIG, "compare", model, damaged, *input_flags(folder), codes=[1]))
    if "3 culprits" not in ours[0].stdout:
        sys.exit(f"the three damaged weights were not found:\n{ours[0].stdout}")
    peer = [save.seconds + check.seconds] * 2
    print_ratio("Two MiniLMs, Polygraphy / compare", peer, [it.seconds for it in ours], ">= 30", "s")
    memory = f"{max(it.peak_mib for it in ours):.0f} MiB (target < 768)"
    print(f"Two MiniLMs, memory: {memory}; Polygraphy {max(save.peak_mib, check.peak_mib):.0f} MiB")


def main() -> None:
    names = ["arrays", "dump", "samples", "all-layers"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copyfile(minilm(), folder / "model.onnx")
        if "arrays" in args.only:
            two_arrays(folder, args.rounds)
        if "dump" in args.only:
            dump(folder, args.rounds, SHAPE)
            dump(folder, args.rounds, (2, 128))
            same_tree(folder)
        if "samples" in args.only:
            further_samples(folder, args.rounds)
        if "all-layers" in args.only:
            all_layers(folder)


if __name__ == "__main__":
    main()
