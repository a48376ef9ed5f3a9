"""Uses every public Python item of the release at commit f2bb663, as a user's program might.

mypy checks the types in CI. Running it where accelrig is installed checks the values too.
"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, assert_type

import accelrig
import accelrig.popef
import numpy as np
from accelrig.popef import Feed, Reader, write_feeds
from numpy.typing import ArrayLike, NDArray


def round_trip(
    path: str | os.PathLike[str], feeds: Mapping[str, ArrayLike | Sequence[ArrayLike]]
) -> list[Feed]:
    write_feeds(path, feeds)
    accelrig.popef.write_feeds(path=path, feeds=feeds)
    reader = Reader()
    reader.parseFile(path)
    reader.parseFile(path=path)
    return assert_type(reader.feeds(), list[Feed])


assert assert_type(accelrig.__version__, str)
with tempfile.TemporaryDirectory() as folder:
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    feed, _ = round_trip(Path(folder, "feed.popef"), {"x": values})
    assert assert_type(feed.name, str) == "x"
    assert assert_type(feed.count, int) == 2
    assert assert_type(feed.shape, tuple[int, ...]) == (3,)
    assert np.array_equal(assert_type(feed.data(), NDArray[Any]), values)
