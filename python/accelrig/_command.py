"""Turns a call's arguments into a command line, whose one parser then checks them."""

import difflib
import os
import zipfile
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import popef

_TIMES = {"budget", "compile_timeout", "duration", "max_batch_delay", "timeout"}
_LISTS = {"buckets", "crop", "lengths", "mean", "resize", "std"}
_SWITCHES = {
    "bgr",
    "check",
    "dump_inputs",
    "estimate",
    "kl",
    "pad_batches",
    "until_stable",
    "verify",
    "whole",
}


class CommandLine:
    """Arrays are saved in `scratch`, so that they are read exactly as files are."""

    def __init__(self, command: str, scratch: Path) -> None:
        self.command = command
        self.scratch = scratch
        self._flags: list[str] = []
        self._saved = 0

    def words(self, *operands: str) -> list[str]:
        return [self.command, *self._flags, "--", *operands]

    def add(self, options: Mapping[str, Any], known: Collection[str]) -> None:
        for name, value in options.items():
            if name not in known:
                near = difflib.get_close_matches(name, known, n=1)
                raise TypeError(
                    f"there is no option {name!r}" + "".join(f"; did you mean {other!r}?" for other in near)
                )
            if value is None:
                continue
            if name not in _SWITCHES:
                self._flags += (f"--{name}={text}" for text in self._values(name, value))
            elif not isinstance(value, bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {value!r}")
            elif value:
                self._flags.append(f"--{name}")

    def _values(self, name: str, value: Any) -> list[str]:
        if name in ("feed", "input_data"):
            return self.data(name, value)
        if name == "labels":
            return [self._file(name, value)]
        if name in _TIMES and not isinstance(value, str):
            seconds = value.total_seconds() if isinstance(value, timedelta) else float(value)
            return [f"{seconds:.9f}s"]
        if isinstance(value, Mapping):
            return [self._pair(name, key, entry) for key, entry in value.items()]
        texts = [_text(entry) for entry in _several(name, value)]
        return [",".join(texts)] if name in _LISTS else texts

    def _pair(self, name: str, key: object, value: object) -> str:
        # A dump takes a list of sizes as msprobe writes it.
        separator = "-" if (self.command, name) == ("offline-dump", "dim") else ","
        entries = (
            value if name == "input_shape" and isinstance(value, tuple | list) else _several(name, value)
        )
        return _text(key) + (":" if name == "input_shape" else "=") + separator.join(map(_text, entries))

    def data(self, role: str, value: Any) -> list[str]:
        """The words for a feed, or for `input_data`."""
        if isinstance(value, Mapping) and value:
            return [f"{name}={self._file(role, entry)}" for name, entry in value.items()]
        if isinstance(value, list | tuple) and value and all(map(_is_path, value)):
            paths = [os.fspath(path) for path in value]
            return [",".join(paths)] if role == "input_data" else paths
        return [self._file(role, value)]

    def side(self, role: str, value: Any) -> str:
        """The path of one side of a comparison."""
        if _is_ragged(value):
            value = {"arr_0": value}
        if not isinstance(value, Mapping):
            return self._file(role, value)
        path = self.scratch / f"{role}.npz"
        # Not numpy.savez, whose own parameters would clash with tensors called `file` or `allow_pickle`.
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in _members(role, value):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        return str(path)

    def _file(self, role: str, value: Any) -> str:
        if _is_path(value):
            return os.fsdecode(value)
        self._saved += 1
        is_feed = role in ("feed", "input_data")
        stem = self.scratch / (f"{role}{self._saved}" if is_feed else role)
        if _is_list_of_arrays(value) and is_feed:
            # An array of this name goes to the model's first input, as it does from numpy.savez.
            popef.write_feeds(f"{stem}.popef", {"arr_0": [_array(role, entry) for entry in value]})
            return f"{stem}.popef"
        np.save(f"{stem}.npy", _array(role, value), allow_pickle=False)
        return f"{stem}.npy"


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_list_of_arrays(value: object) -> bool:
    return (
        isinstance(value, list | tuple)
        and bool(value)
        and all(isinstance(entry, np.ndarray) for entry in value)
    )


def _is_ragged(value: Any) -> bool:
    return _is_list_of_arrays(value) and len({entry.shape for entry in value}) > 1


def _members(role: str, arrays: Mapping[str, Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    """As real-data writes outputs: requests of one shape stacked, and others as NAME/0, NAME/1 and so on."""
    for name, value in arrays.items():
        if _is_ragged(value):
            yield from ((f"{name}/{index}", _array(role, entry)) for index, entry in enumerate(value))
        else:
            yield name, _array(role, value)


def _array(role: str, value: object) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray):
        raise ValueError(f"{role} has a mask, which would be lost; call filled() on it")
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{role} must be a path or real numbers, not a {type(value).__name__} of {array.dtype}"
        )
    return array


def _several(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | range | np.ndarray):
        return [value]
    # Leaving the flag out would mean its default, which for `include` is everything.
    if len(value) == 0 and name != "exclude":
        raise ValueError(f"{name} is empty; pass None for the default")
    return list(value)


def _text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
