"""List a folder's label maps, and look into a few of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gridrank.errors import InputError, check_utf8, some
from gridrank.readers.folders import files_under
from gridrank.readers.label_maps import SUFFIXES, LabelMap, LabelMapError, decode
from gridrank.readers.text import read_bytes


def maps_by_kind(location: Path) -> list[dict[str, Path]]:
    """For each kind of file that is there, in the order of `SUFFIXES`, its files by their names."""
    found = files_under(location)
    kinds = [{n: f for n, f in found.items() if n.lower().endswith(kind)} for kind in SUFFIXES]
    if not any(kinds):
        seen = f"only {some(found, 3)}" if found else "no file at all"
        raise InputError(f"{location}: holds no PNG or TIFF label maps, {seen}. Check the path.")
    return list(filter(None, kinds))


def by_frame(files: Mapping[str, Path], frame_name: Callable[[str], str] = str) -> dict[str, Path]:
    """The files by their relative path without the extension."""
    frames: dict[str, Path] = {}
    for name, file in files.items():
        frame = frame_name(name).rpartition(".")[0]
        if frames.setdefault(frame, file) != file:
            raise InputError(f"{frames[frame]} and {file} are one frame. Keep one.")
    check_utf8(frames.values())
    return frames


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


@contextmanager
def naming_file(subject: object, kind: type[InputError] = InputError) -> Iterator[None]:
    try:
        yield
    except LabelMapError as error:
        raise kind(f"{subject} {error}") from error
    except OSError as error:
        raise kind(f"{subject}: {error.strerror}. Every frame needs its label file.") from error
