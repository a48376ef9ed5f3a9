"""Feeds in PopEF-style files, read and written as NumPy arrays."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native

__all__ = ["Feed", "Reader", "write_feeds"]


class Feed:
    """A run of tensors of one name, type and shape. `Reader.feeds` makes these."""

    def __init__(self, blob: _native.FeedBlob) -> None:
        self._blob = blob

    @property
    def name(self) -> str:
        return self._blob.name

    @property
    def count(self) -> int:
        """The number of tensors."""
        return self._blob.count

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one tensor."""
        return tuple(self._blob.shape)

    def data(self) -> NDArray[Any]:
        """Read the tensors into a new array, whose first axis counts them.

        Raises ValueError if the file has changed or gone since it was parsed, or the type is a float8.
        """
        dtype, elements = self._blob.read()
        return np.frombuffer(elements, dtype).reshape(self.count, *self.shape)

    def __repr__(self) -> str:
        return f"Feed(name={self.name!r}, count={self.count}, shape={self.shape})"


class Reader:
    """Collects the feeds of one or more files. The method names are those of Graphcore's `popef`."""

    def __init__(self) -> None:
        self._feeds: list[Feed] = []

    def parseFile(self, path: str | os.PathLike[str]) -> None:
        """Add a file's feeds, without reading their data yet.

        Raises OSError if the file cannot be opened, and ValueError if it is not a whole PopEF file.
        """
        # For the exact OSError, which the native reader gives only as text. A pipe must not make this wait.
        open(os.fspath(path), "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)).close()
        # The data is read later, perhaps from another current folder.
        self._feeds += map(Feed, _native.read_feeds(Path(path).absolute()))

    def feeds(self) -> list[Feed]:
        """In the order of the files. A name whose shape varies has a feed for each run of equal shapes."""
        return list(self._feeds)


def write_feeds(path: str | os.PathLike[str], feeds: Mapping[str, ArrayLike | Sequence[ArrayLike]]) -> None:
    """Write each name's tensors: an array whose first axis counts them, or a list, whose shapes may vary.

    Raises TypeError for a type that a feed cannot hold, ValueError if there is nothing to write, and
    OSError if the file cannot be written. After any error, an earlier file of that name is as it was.
    """
    if not isinstance(feeds, Mapping):
        raise TypeError(f"feeds must map input names to arrays, and is a {type(feeds).__name__}")
    if not feeds:
        raise ValueError("there is no feed to write")
    for name in feeds:
        if not isinstance(name, str):
            raise TypeError(f"the name of a feed must be a str, not {name!r}")
    blobs = (
        (name, run.dtype.name, run.shape, run.tobytes(order="C"))
        for name, tensors in feeds.items()
        for run in _runs(name, tensors)
    )
    _native.write_feeds(Path(path), blobs)


def _runs(name: str, tensors: ArrayLike | Sequence[ArrayLike]) -> Iterator[NDArray[Any]]:
    """One array for each run of tensors of equal type and shape."""
    if not isinstance(tensors, list | tuple):
        yield _plain_array(name, tensors)
        return
    if not tensors:
        raise ValueError(f"the feed {name!r} is an empty list, which has no type; pass an empty array")
    arrays = (_plain_array(name, tensor) for tensor in tensors)
    for _, run in itertools.groupby(arrays, lambda array: (array.dtype, array.shape)):
        yield np.stack(list(run))


def _plain_array(name: str, values: object) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        raise TypeError(f"the feed {name!r} has a mask, which a file cannot hold; call filled() on it")
    array = np.asarray(values)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
