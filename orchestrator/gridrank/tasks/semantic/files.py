"""List a folder's label maps, and look into a few of them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gridrank.errors import InputError
from gridrank.readers.label_maps import SUFFIXES, LabelMap, LabelMapError, decode
from gridrank.readers.text import read_bytes
from gridrank.tasks.frames import files_by_kind


def maps_by_kind(location: Path) -> list[dict[str, Path]]:
    return files_by_kind(location, SUFFIXES, "PNG or TIFF label maps")


def fullest_first(files: Iterable[Path]) -> list[Path]:
    """The maps with most in them compress worst, and tell most about how all were saved."""
    return sorted(files, key=_bytes, reverse=True)


def _bytes(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0


def readable(files: Iterable[Path]) -> Iterator[tuple[Path, LabelMap]]:
    """A faulty file is passed over: it is named when it is scored, which it may never be."""
    for file in files:
        with suppress(LabelMapError, InputError, OSError):
            yield file, decode(read_bytes(file))
