"""ort:cuda beside onnxruntime's Python API. Needs onnxruntime-gpu, and the release binaries."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from resnet import resnet18
from side_by_side import RELEASE, Word, accelrig, alternate, minilm, print_ratio, run
from throughput import TOKENS, rate, session_rate, tokens

DEVICE = ["--device", "ort:cuda"]


def examine(title: str, model: Path, inputs: dict[str, np.ndarray], flags: list[Word], rounds: int) -> None:
    # accelrig turns TF32 off, so that float32 means float32.
    session = onnxruntime.InferenceSession(model, providers=[("CUDAExecutionProvider", {"use_tf32": 0})])
    assert session.get_providers()[0] == "CUDAExecutionProvider"
    with tempfile.TemporaryDirectory() as folder:
        feed, output = Path(folder) / "feed.npz", Path(folder) / "output.npz"
        np.savez(feed, allow_pickle=False, **{name: array[None] for name, array in inputs.items()})
        run(RELEASE / "real-data", model, feed, "-o", output, *DEVICE)
        (ours,), (theirs,) = np.load(output).values(), session.run(None, inputs)
        print(f"{title}: largest difference from Python's output {np.abs(ours[0] - theirs).max():.1e}")

    checked = accelrig("bench-queues", model, "-n", 200, "--streams", 2, "--verify", *DEVICE, *flags)
    print(f"{title}: --verify passes {checked['requests']} requests on two streams of {checked['hardware']}")
    rates = alternate(
        rounds,
        callbacks=lambda: rate("bench-callbacks", model, 1, *DEVICE, *flags),
        python=lambda: session_rate(session, inputs, 1) * len(theirs),
        queues=lambda: rate("bench-queues", model, 1, *DEVICE, *flags),
    )
    for mode in ("callbacks", "queues"):
        print_ratio(f"{title}, bench-{mode} / Python", rates[mode], rates["python"], ">= 0.98", "a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    os.environ["ORT_DYLIB_PATH"] = str(Path(onnxruntime.__file__).parent / "capi")
    examine(f"MiniLM 1x{TOKENS}", minilm(), tokens(), ["--dim", f"sequence_length={TOKENS}"], rounds)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(resnet18(), model := Path(folder) / "resnet.onnx")
        images = np.random.default_rng(0).standard_normal((8, 3, 224, 224), np.float32)
        examine("ResNet-18 at batch 8", model, {"image": images}, ["--dim", "batch=8"], rounds)


if __name__ == "__main__":
    main()
