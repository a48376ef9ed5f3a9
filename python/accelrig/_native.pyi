from collections.abc import Iterable
from pathlib import Path
from typing import Final, final

__all__ = ["VERSION", "FeedBlob", "read_feeds", "write_feeds"]

VERSION: Final[str]

@final
class FeedBlob:
    @property
    def name(self) -> str: ...
    @property
    def count(self) -> int: ...
    @property
    def shape(self) -> list[int]: ...
    def read(self) -> tuple[str, bytearray]: ...

def read_feeds(path: Path) -> list[FeedBlob]: ...
def write_feeds(path: Path, blobs: Iterable[tuple[str, str, tuple[int, ...], bytes]]) -> None: ...
