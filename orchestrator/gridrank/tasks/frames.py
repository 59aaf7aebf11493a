"""What the families share whose ground truth and predictions are a file for each frame."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from gridrank.errors import InputError, PredictionSchemaError, check_utf8, some
from gridrank.readers.folders import files_under
from gridrank.readers.ids import IdIndex
from gridrank.readers.label_maps import LabelMapError
from gridrank.tasks.family import RowError
from gridrank_kernels import Indices


class FrameIndex(IdIndex):
    """Also finds a frame by any name that `frame_name` makes the same, such as its image's."""

    def __init__(self, ids: Sequence[str], frame_name: Callable[[str], str]) -> None:
        super().__init__(ids)
        self._frame_name = frame_name

    def find_id_or_file(self, text: str) -> int | None:
        position = super().find_id_or_file(text)
        if position is None:
            return self._frames.find_id_or_file(self._frame_name(text))
        return position

    @cached_property
    def _frames(self) -> IdIndex:
        return IdIndex(list(map(self._frame_name, self._ids)))


def files_by_kind(
    location: Path, suffixes: Sequence[tuple[str, ...]], wanted: str
) -> list[dict[str, Path]]:
    """For each kind of file that is there, in the order of `suffixes`, its files by their names."""
    found = files_under(location)
    kinds = [{n: f for n, f in found.items() if n.lower().endswith(kind)} for kind in suffixes]
    if not any(kinds):
        seen = f"only {some(found, 3)}" if found else "no file at all"
        raise InputError(f"{location}: holds no {wanted}, {seen}. Check the path.")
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


def refuse_unknown(path: Path, unknown: Sequence[str], labels: Path, ids: Sequence[str]) -> None:
    if unknown:
        raise PredictionSchemaError(
            f"{path}: no single label file in {labels} goes with "
            f"{some(unknown)}. Its frames have names such as {some(ids[:3])}. "
            "Add the missing labels, or name the predictions as the labels are named."
        )


def check_every_frame(
    path: Path, files: Mapping[int, Path], samples: Indices, ids: Sequence[str]
) -> None:
    if missing := [ids[sample] for sample in samples if sample not in files]:
        kind = next(iter(files.values())).suffix[1:].upper()
        raise PredictionSchemaError(
            f"{path}: no {kind} for {some(missing)}. Predict every frame of the suite."
        )


@contextmanager
def naming_file(subject: object, kind: type[InputError] = InputError) -> Iterator[None]:
    try:
        yield
    except LabelMapError as error:
        raise kind(f"{subject} {error}") from error
    except OSError as error:
        raise kind(f"{subject}: {error.strerror}. Every frame needs its label file.") from error


@contextmanager
def naming_row(row: int) -> Iterator[None]:
    try:
        yield
    except LabelMapError as error:
        raise RowError(f"the prediction {error}", [row]) from error
