"""What the functions return."""

import copy
import html
import json
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray


class Result:
    """Its attributes are the keys of the command's JSON, and `str` gives what the command prints.

    The keys declared on each subclass are the common ones; the rest are attributes all the same.
    """

    kind: str
    warnings: list[str]
    #: Whether every check that was asked for passed.
    passed: bool

    def __init__(self, json_text: str, text: str, page: str, passed: bool) -> None:
        self._keys: dict[str, Any] = json.loads(json_text)
        self._text = text.rstrip("\n")
        self._page = page
        self.passed = passed

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        return copy.deepcopy(self._keys)

    def to_html(self) -> str:
        """What `--html` writes: one page that needs no network."""
        return self._page

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_keys"][name]
        except KeyError:
            raise AttributeError(f"this {type(self).__name__} has no key {name!r}") from None

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._keys})

    def __bool__(self) -> bool:
        """So that `assert compare(a, b)` cannot pass a failure."""
        return self.passed

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'


class BenchResult(Result):
    """Times are in nanoseconds, under the keys `min`, `mean`, `p50`, `p90`, `p99`, `p999` and `max`."""

    device: str
    precision: str
    simulated: bool
    batch: int
    requests: int
    items: int
    elapsed_s: float
    items_per_sec: float
    requests_per_sec: float
    latency_ns: dict[str, float]
    waiting_ns: dict[str, float]
    service_ns: dict[str, float]
    unstable: bool


class RunResult(BenchResult):
    #: Each output with its requests stacked on a new first axis, or as a list if their shapes differ.
    outputs: dict[str, NDArray[Any] | list[NDArray[Any]]]


class CapacityResult(Result):
    """Rates are in items a second. `max_rate` is None where no rate was confirmed, and `reason` says why."""

    device: str
    max_rate: float | None
    reason: str | None
    best: dict[str, Any] | None
    devices_needed: int | None
    cost_per_million_items: float | None


class DumpResult(Result):
    """Also a path: that of its tree."""

    path: Path
    device: str
    precision: str
    samples: list[dict[str, Any]]

    def __fspath__(self) -> str:
        return str(self.path)


class CompareResult(Result):
    verdict: Literal["pass", "fail"]
    causes: list[str]
    compared: int
    failed: int
    first_divergence: str | None
    outputs: list[dict[str, Any]]
    undecided: list[dict[str, Any]]
    reference_faults: list[dict[str, Any]]
    culprits: list[dict[str, Any]]
    tensors: list[dict[str, Any]]


class FixResult(Result):
    """`before` and `after` have the keys `rel_l2`, `flips` and `latency_ns`."""

    met: bool
    reason: str | None
    kept: list[dict[str, Any]]
    before: dict[str, Any]
    after: dict[str, Any]
    trials: int


class ProfileResult(Result):
    """`operators` has the slowest first."""

    method: Literal["profiler", "estimate"]
    total_ns: int
    unattributed_share: float
    operators: list[dict[str, Any]]
