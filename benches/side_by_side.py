"""What the side-by-side scripts share: alternating rounds, median ratios and the table of results."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROOT = Path(__file__).resolve().parent.parent
RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"
Word = str | int | float | Path


@dataclass
class Finished:
    stdout: str
    seconds: float
    peak_mib: float


def run(*command: Word, codes: Sequence[int] = (0,), cwd: Path | None = None) -> Finished:
    """Runs a command, which must exit with one of `codes`."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        # GNU time is the parent, since a child of this process would inherit its peak memory.
        words = ["/usr/bin/time", "--quiet", "--format=\n%M", *map(str, command)]
        code = subprocess.run(words, stdout=out, stderr=errors, cwd=cwd, check=False).returncode
        seconds = time.perf_counter() - start
        out.seek(0)
        errors.seek(0)
        stdout, stderr = out.read(), errors.read()
    if code not in codes:
        sys.exit(f"{command[0]} exited with {code}:\n{stdout[-2000:]}{stderr[-2000:]}")
    return Finished(stdout, seconds, int(stderr.split()[-1]) / 1024)


def accelrig(*arguments: Word, codes: Sequence[int] = (0,)) -> dict[str, Any]:
    """The JSON result of one of our commands."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        run(RELEASE / "accelrig", *arguments, "--json", report, codes=codes)
        return dict(json.loads(report.read_text()))


def run_pieces(parser: argparse.ArgumentParser, *pieces: Callable[[argparse.Namespace], None]) -> None:
    """Adds --only, and runs the pieces that it names."""
    names = [piece.__name__ for piece in pieces]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    args = parser.parse_args()
    for piece in pieces:
        if piece.__name__ in args.only:
            piece(args)


def minilm(file: str = "model.onnx") -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))


def alternate(rounds: int, **contenders: Callable[[], float]) -> dict[str, list[float]]:
    """Each round runs all contenders, in reversed order every other time, so that drift hits all alike."""
    results: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in reversed(contenders) if number % 2 else contenders:
            results[name].append(contenders[name]())
    return results


def print_ratio(title: str, top: Sequence[float], bottom: Sequence[float], target: str, unit: str) -> None:
    """The median of the rounds' own ratios, with their range."""
    ratios = [a / b for a, b in zip(top, bottom, strict=True)]
    figures = f"{statistics.median(top):.6g} / {statistics.median(bottom):.6g} {unit}"
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(
        f"{title}: {statistics.median(ratios):.2f}x (target {target}; rounds {spread}; {figures})", flush=True
    )
