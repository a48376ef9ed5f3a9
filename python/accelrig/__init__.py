"""The Python side of accelrig: `accelrig.popef` reads and writes the feeds that its commands use."""

from . import _native

__version__: str = _native.VERSION
