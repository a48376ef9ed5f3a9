"""Builds one folder of the zoo. zoo.py runs this in the environment of zoo.txt."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from zoo_variants import VARIANTS


def build_model(folder: Path, scratch: Path) -> None:
    # Importing PyTorch takes seconds, and the variants do without it.
    from zoo_models import MODELS

    requests = MODELS[folder.name](scratch / "model.onnx")
    (folder / "calibration").mkdir(exist_ok=True)
    np.savez(folder / "inputs.npz", allow_pickle=False, **requests[0])
    for number, request in enumerate(requests):
        np.savez(folder / f"calibration/{number}.npz", allow_pickle=False, **request)
    if folder.name == "piper":
        # Without noise the two sides' audio is comparable even if their random draws differ.
        noiseless = {**requests[0], "scales": np.array([0, 1, 0], np.float32)}
        np.savez(folder / "inputs-noiseless.npz", allow_pickle=False, **noiseless)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="+", choices=["model", *VARIANTS])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.files:
        # A file gets its name only when it is complete.
        with tempfile.TemporaryDirectory(dir=args.folder, prefix=".") as scratch:
            made = Path(scratch) / f"{name}.onnx"
            if name == "model":
                build_model(args.folder, Path(scratch))
            else:
                requests = [dict(np.load(path)) for path in sorted(args.folder.glob("calibration/*.npz"))]
                VARIANTS[name](args.folder / "model.onnx", made, requests)
            made.rename(args.folder / made.name)


if __name__ == "__main__":
    main()
