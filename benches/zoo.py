"""Fetches or builds trained models with realistic inputs, and converted variants of them.

Each model gets a folder with model.onnx, inputs.npz (one request) and <variant>.onnx. The halves are fixed:
set a rule on `tuning`, and only report on `held_out`. Building needs micromamba, for PyTorch,
and npm, for a voice of Kokoro's.
"""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from side_by_side import RELEASE

HERE = Path(__file__).resolve().parent
HALVES = ["tuning", "held_out"]
CONDA_PACKAGES = ["python=3.11", "pytorch-cpu=2.8.0", "pip"]


@dataclass(frozen=True)
class Entry:
    name: str
    half: str
    description: str
    variants: tuple[str, ...]
    # The NPU's simulator needs fixed shapes throughout, and takes minutes on a large model.
    fits_simulator: bool = False


ZOO = [
    Entry(
        "minilm",
        "tuning",
        "text encoder, Xenova's export",
        ("float16", "qdq-u8", "qnn-u8", "qnn-u16", "dynamic-int8", "4-bit", "extended", "transformers"),
        fits_simulator=True,
    ),
    Entry(
        "ppocr-det",
        "tuning",
        "text detector, RapidOCR's export",
        ("float16", "qdq-u8", "qnn-u8", "basic", "extended"),
        fits_simulator=True,
    ),
    Entry("piper", "tuning", "speech synthesiser with random operators, Piper's export", ("basic",)),
    Entry("distilbert", "tuning", "text classifier", ("float16", "dynamic-int8", "4-bit", "extended")),
    Entry(
        "resnet18",
        "tuning",
        "image classifier",
        ("float16", "qdq-u8", "qdq-u16", "qnn-u8", "basic"),
        fits_simulator=True,
    ),
    Entry("distilgpt2", "tuning", "decoder with a cache", ("float16", "dynamic-int8", "extended")),
    Entry(
        "ppocr-cls",
        "tuning",
        "text direction classifier, RapidOCR's export",
        ("float16", "qdq-u8", "qdq-u16", "qnn-u8", "qnn-u16", "basic"),
        fits_simulator=True,
    ),
    Entry(
        "ppocr-rec",
        "tuning",
        "text recogniser, RapidOCR's export",
        ("float16", "qdq-u8", "qnn-u8", "extended"),
        fits_simulator=True,
    ),
    Entry(
        "whisper-tiny",
        "tuning",
        "speech recogniser's encoder",
        ("float16", "qdq-u8", "qnn-u8", "dynamic-int8", "4-bit", "extended"),
        fits_simulator=True,
    ),
    Entry(
        "dinov2-small",
        "tuning",
        "vision transformer",
        ("float16", "dynamic-int8", "4-bit", "extended"),
        fits_simulator=True,
    ),
    Entry(
        "ms-marco",
        "tuning",
        "text reranker",
        ("float16", "qdq-u8", "dynamic-int8", "transformers"),
        fits_simulator=True,
    ),
    Entry("kokoro", "tuning", "speech synthesiser, onnx-community's export", ("basic",)),
    Entry("t5-small", "tuning", "decoder with a cache", ("float16", "dynamic-int8", "4-bit")),
    Entry("magika", "held_out", "file classifier, Google's export", ("float16", "qdq-u8", "extended")),
    Entry(
        "silero-vad",
        "held_out",
        "voice detector with an LSTM, Silero's export",
        ("float16", "qdq-u8", "basic"),
        fits_simulator=True,
    ),
    Entry(
        "e5-small",
        "held_out",
        "text encoder",
        ("float16", "qnn-u8", "4-bit", "transformers"),
        fits_simulator=True,
    ),
    Entry("resnet50", "held_out", "image classifier", ("float16", "qdq-u8", "qnn-u8"), fits_simulator=True),
    Entry("flan-t5", "held_out", "text encoder with gates", ("float16", "dynamic-int8", "extended")),
    Entry("wav2vec2", "held_out", "speech recogniser", ("float16", "dynamic-int8")),
    Entry("vit-base", "held_out", "vision transformer", ("float16", "4-bit")),
    Entry("smollm2", "held_out", "decoder with a cache", ("float16", "dynamic-int8", "4-bit")),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--zoo", type=Path, default=RELEASE.parent / "zoo", help="where the models are kept")
    parser.add_argument("--half", choices=HALVES, help="default: both")
    parser.add_argument("--models", nargs="+", choices=[entry.name for entry in ZOO])


def selected(args: argparse.Namespace, default: list[str] | None = None) -> list[Entry]:
    names = args.models or default or [entry.name for entry in ZOO]
    return [entry for entry in ZOO if entry.name in names and args.half in (None, entry.half)]


def builder_python(zoo: Path) -> Path:
    """Makes the environment that holds PyTorch and the converters, once."""
    tools, pins = zoo / ".tools", HERE / "zoo.txt"
    python, installed = tools / "bin/python", tools / pins.name
    if installed.exists() and installed.read_text() == pins.read_text():
        return python
    if not shutil.which("micromamba"):
        sys.exit("Building the zoo needs micromamba, to install PyTorch.")
    shutil.rmtree(tools, ignore_errors=True)
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", tools, "-c", "conda-forge", *CONDA_PACKAGES], check=True
    )
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", pins], check=True)
    # Copied last, so that an installation that was cut short is done again.
    shutil.copy(pins, installed)
    return python


def build(zoo: Path, entry: Entry, variants: bool = True) -> Path:
    """Builds whatever the model's folder lacks, and returns the folder."""
    folder = zoo.resolve() / entry.name
    wanted = ["model", *entry.variants] if variants else ["model"]
    if missing := [name for name in wanted if not (folder / f"{name}.onnx").exists()]:
        print(f"Building {entry.name}: {', '.join(missing)}", file=sys.stderr, flush=True)
        command = [builder_python(zoo.resolve()), HERE / "zoo_build.py", folder, *missing]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        subprocess.run(list(map(str, command)), env=environment, stdout=sys.stderr, check=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    args = parser.parse_args()
    for entry in selected(args):
        build(args.zoo, entry)
        print(f"{entry.name} ({entry.half}): {entry.description}; {', '.join(entry.variants)}", flush=True)


if __name__ == "__main__":
    main()
