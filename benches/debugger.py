"""model print and modify --extract beside Polygraphy's inspect model and surgeon extract, on MiniLM."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
from side_by_side import RELEASE, Word, alternate, minilm, print_ratio, run

START = "/encoder/layer.1/output/LayerNorm/Add_1_output_0"
END = "/encoder/layer.3/output/LayerNorm/Add_1_output_0"


def race(title: str, rounds: int, theirs: list[Word], ours: list[Word], outputs: Path) -> None:
    def timed(*command: Word) -> Callable[[], float]:
        def once() -> float:
            # Both write a new file each time: replacing one would add a wait for the disk.
            (outputs / f"{Path(str(command[0])).name}.onnx").unlink(missing_ok=True)
            return run(*command).seconds

        once()
        return once

    times = alternate(rounds, theirs=timed(*theirs), ours=timed(RELEASE / "accelrig", "model", *ours))
    print_ratio(title, times["theirs"], times["ours"], "10x", "s")


def extract(title: str, rounds: int, inputs: list[str], output: str, folder: Path) -> None:
    model, cuts = minilm(), [folder / "polygraphy.onnx", folder / "accelrig.onnx"]
    theirs: list[Word] = ["polygraphy", "surgeon", "extract", model, "-o", cuts[0]]
    theirs += ["--inputs", *(f"{name}:auto:auto" for name in inputs), "--outputs", f"{output}:auto"]
    ours: list[Word] = ["modify", model, "-o", cuts[1], "--extract", f"input_names={','.join(inputs)}"]
    race(title, rounds, theirs, [*ours, f"output_names={output}"], folder)
    operators = [sorted(node.op_type for node in onnx.load(cut).graph.node) for cut in cuts]
    if operators[0] != operators[1]:
        sys.exit("the two tools cut out different operators")
    onnx.checker.check_model(cuts[1], full_check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    if not shutil.which("polygraphy"):
        sys.exit("polygraphy is not on PATH; pip install polygraphy onnx onnx-graphsurgeon onnxruntime")
    model = minilm()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inspect: list[Word] = ["polygraphy", "inspect", "model", model]
        race("print", rounds, inspect, ["print", model], folder)
        race(
            "print, every node",
            rounds,
            [*inspect, "--show", "layers", "attrs"],
            ["print", model, "--level", "tensor"],
            folder,
        )
        extract("extract two layers", rounds, [START, "attention_mask"], END, folder)
        extract(
            "extract from the inputs", rounds, ["input_ids", "attention_mask", "token_type_ids"], END, folder
        )


if __name__ == "__main__":
    main()
