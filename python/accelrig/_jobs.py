"""The jobs, and an assertion for tests."""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._command import CommandLine
from ._options import (
    BenchOptions,
    CapacityOptions,
    CompareOptions,
    Data,
    DumpOptions,
    File,
    FixOptions,
    ProfileOptions,
    RunOptions,
)
from ._results import (
    BenchResult,
    CapacityResult,
    CompareResult,
    DumpResult,
    FixResult,
    ProfileResult,
    Result,
    RunResult,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

_R = TypeVar("_R", bound=Result)
_LOGGER = logging.getLogger("accelrig")
# Without a handler of its own, logging prints warnings on standard error.
_LOGGER.addHandler(logging.NullHandler())

atexit.register(_native.shut_down)


def bench(
    model: File | Sequence[File],
    *,
    feeding: Literal["callbacks", "queues"] = "callbacks",
    **options: Unpack[BenchOptions],
) -> BenchResult:
    """Measure throughput and latency, as `bench-callbacks` or `bench-queues` does."""
    if feeding not in ("callbacks", "queues"):
        raise ValueError(f"feeding must be 'callbacks' or 'queues', not {feeding!r}")
    with _command_line(f"bench-{feeding}") as line:
        line.add(options, BenchOptions.__annotations__)
        return _execute(BenchResult, line, *_model_files(model))


def run(model: File, feed: Data | None = None, **options: Unpack[RunOptions]) -> RunResult:
    """Run every sample of a feed, as `real-data` does. The result's `outputs` holds the arrays."""
    with _command_line("real-data") as line:
        output = options["output"] = options.get("output") or line.scratch / "outputs.npz"
        line.add(options, RunOptions.__annotations__)
        result = _execute(
            RunResult, line, os.fspath(model), *([] if feed is None else line.data("feed", feed))
        )
        # A rank of mpirun or srun puts its number in the name.
        written = Path(output)
        if rank := getattr(result, "rank", None):
            written = written.with_suffix(f".rank{rank['index']}{written.suffix}")
        result.outputs = _read_outputs(written) if written.is_file() else {}
        return result


def capacity(model: File | Sequence[File], slo: str, **options: Unpack[CapacityOptions]) -> CapacityResult:
    """Find the highest rate that holds `slo`, such as "p99=20ms", and the devices that a demand needs."""
    with _command_line("capacity") as line:
        line.add({"slo": slo, **options}, {"slo", *CapacityOptions.__annotations__})
        return _execute(CapacityResult, line, *_model_files(model))


def profile(model: File, **options: Unpack[ProfileOptions]) -> ProfileResult:
    """Find where the time of a request goes, node by node, as `accelrig profile` does."""
    with _command_line("profile") as line:
        line.add(options, ProfileOptions.__annotations__)
        return _execute(ProfileResult, line, os.fspath(model))


def dump(model: File, **options: Unpack[DumpOptions]) -> DumpResult:
    """Save the output of every layer in a new tree under `output_path`, as `offline-dump` does."""
    with _command_line("offline-dump") as line:
        line.add(options, DumpOptions.__annotations__)
        line.add({"model_path": os.fspath(model)}, {"model_path"})
        return _execute(DumpResult, line)


def compare(
    reference: Data | RunResult, target: Data | RunResult, **options: Unpack[CompareOptions]
) -> CompareResult:
    """Compare two sides, and name the operators at fault.

    A side is a model, a dump, a file or folder of tensors, an array, a dict of arrays, or `run`'s result.
    """
    with _command_line("compare") as line:
        line.add(options, CompareOptions.__annotations__)
        sides = {"reference": reference, "target": target}
        paths = (
            line.side(role, side.outputs if isinstance(side, RunResult) else side)
            for role, side in sides.items()
        )
        return _execute(CompareResult, line, *paths)


def fix(
    reference: File, target: File | None = None, *, output: File, **options: Unpack[FixOptions]
) -> FixResult:
    """Write to `output` the cheapest model that meets a limit on the outputs, as `accelrig fix` does."""
    with _command_line("fix") as line:
        line.add({"output": output, **options}, {"output", *FixOptions.__annotations__})
        return _execute(FixResult, line, *(os.fspath(it) for it in (reference, target) if it is not None))


def assert_matches(
    reference: Data | RunResult, target: Data | RunResult, **options: Unpack[CompareOptions]
) -> CompareResult:
    """Like `compare`, but a failure raises AssertionError, with the report as its message."""
    __tracebackhide__ = True
    result = compare(reference, target, **options)
    if not result.passed:
        raise AssertionError(str(result))
    return result


@contextlib.contextmanager
def _command_line(command: str) -> Iterator[CommandLine]:
    with tempfile.TemporaryDirectory(prefix="accelrig-") as scratch:
        yield CommandLine(command, Path(scratch))


def _model_files(model: File | Sequence[File]) -> list[str]:
    return [os.fspath(path) for path in (model if isinstance(model, list | tuple) else [model])]  # type: ignore[arg-type]


def _execute(kind: type[_R], line: CommandLine, *operands: str) -> _R:
    def tidy(text: str) -> str:
        """The scratch folder will be gone, so an array is known by its file's name alone."""
        return text.replace(f"{line.scratch}{os.sep}", "")

    def log(level: str, text: str) -> None:
        getattr(_LOGGER, level)("%s", tidy(text))

    try:
        json_text, text, page, passed, tree = _native.run_job(line.words(*operands), log)
    except (ValueError, RuntimeError) as error:
        error.args = (tidy(str(error)).removesuffix("; see --help"),)
        raise
    result = kind(tidy(json_text), tidy(text), tidy(page), passed)
    if isinstance(result, DumpResult) and tree is not None:
        result.path = tree.absolute()
    for warning in result.warnings:
        log("warning", warning)
    return result


def _read_outputs(path: Path) -> dict[str, NDArray[Any] | list[NDArray[Any]]]:
    outputs: dict[str, NDArray[Any] | list[NDArray[Any]]] = {}
    for name, parts in _native.read_arrays(path):
        arrays = [np.frombuffer(elements, dtype).reshape(shape) for dtype, shape, elements in parts]
        if len(arrays) == 1:
            outputs[name] = arrays[0]
        elif path.suffix.lower() == ".popef":
            # That format stacks each run of equal shapes.
            outputs[name] = [request for stack in arrays for request in stack]
        else:
            outputs[name] = arrays
    return outputs
