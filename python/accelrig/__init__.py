"""How fast a model runs on a device, how many devices a load needs, and whether the answers are right.

Each function does what one command does, and its keyword arguments are that command's flags, with `_` for
`-`. A failed check is a result whose `passed` is False. Bad input raises ValueError, and a failed device or
disk RuntimeError.
"""

from . import _native, popef
from ._jobs import assert_matches, bench, capacity, compare, dump, fix, profile, run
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

__all__ = [
    "BenchResult",
    "CapacityResult",
    "CompareResult",
    "DumpResult",
    "FixResult",
    "ProfileResult",
    "Result",
    "RunResult",
    "assert_matches",
    "bench",
    "capacity",
    "compare",
    "dump",
    "fix",
    "popef",
    "profile",
    "run",
]

__version__: str = _native.VERSION
