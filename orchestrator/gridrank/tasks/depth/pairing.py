"""Find each frame's image or prediction. Names repeat in every drive, so the folders decide."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

_KIND_OF_FILE = re.compile(
    r"(?<=_sync_)(?:groundtruth_depth|image)_(?=\d{10})"  # KITTI's selection
    r"|(?<![^_])(?:sync_depth|depth|rgb)_(?=\d)"  # NYU
    r"|(?<=\d_)(?:depth|img)_"  # SHIFT
)
_KITTI_MARKS = re.compile(r"\d{4}_\d\d_\d\d_drive_\d{4}"), re.compile(r"image_0\d(?!\d)")
"""The drive and the camera, which a glob may have left out of a name."""
_Thing = TypeVar("_Thing")


class _File(NamedTuple):
    path: Path
    stem: str
    folders: tuple[str, ...]
    marks: tuple[str | None, ...]

    @classmethod
    def of(cls, name: str, path: Path) -> "_File":
        """`name` is relative, and has no extension."""
        *folders, stem = name.split("/")
        marks = (next(reversed(mark.findall(str(path))), None) for mark in _KITTI_MARKS)
        return cls(path, _plain(stem), tuple(folders), tuple(marks))

    def may_be(self, other: "_File") -> bool:
        pairs = zip(self.marks, other.marks, strict=True)
        return all(None in pair or pair[0] == pair[1] for pair in pairs)


def _plain(stem: str) -> str:
    stem = _KIND_OF_FILE.sub("", stem)
    return stem.lstrip("0") if stem.isdecimal() else stem


def paired(
    ids: Sequence[str], labels: Sequence[Path], files: Mapping[str, Path]
) -> dict[int, Path]:
    """The one file of each frame that has one. `files` are by their relative names."""
    frames = list(map(_File.of, ids, labels))
    shared = set(frames[0].folders).intersection(*(frame.folders for frame in frames))
    telling = {folder for frame in frames for folder in frame.folders} - shared

    def folders_of(file: _File) -> frozenset[str]:
        return frozenset(telling.intersection(file.folders))

    own = list(map(folders_of, frames))
    by_place: dict[tuple[str, frozenset[str]], list[int]] = defaultdict(list)
    by_stem: dict[str, list[int]] = defaultdict(list)
    for sample, frame in enumerate(frames):
        by_place[frame.stem, own[sample]].append(sample)
        by_stem[frame.stem].append(sample)
        if own[sample]:  # some programs join the folders and the name into one
            parts = (part for part in ids[sample].split("/") if part not in shared)
            by_stem[_plain("_".join(parts))].append(sample)

    found = [_File.of(name.rpartition(".")[0], path) for name, path in files.items()]
    # If some files are in the frames' folders, those in other folders are of other frames.
    depth = max((len(folders_of(file)) for file in found), default=0)
    claims: dict[int, list[tuple[int, Path]]] = defaultdict(list)
    for file in found:
        theirs = folders_of(file)
        fits = {
            sample: len(own[sample].intersection(file.path.parts))
            for sample in by_place.get((file.stem, theirs)) or by_stem[file.stem]
            if (theirs == own[sample] or (theirs < own[sample] and len(theirs) == depth))
            and file.may_be(frames[sample])
        }
        if (owner := _only_best([(fit, sample) for sample, fit in fits.items()])) is not None:
            claims[owner].append((fits[owner], file.path))
    best = {sample: _only_best(claimed) for sample, claimed in claims.items()}
    return {sample: path for sample, path in best.items() if path}


def _only_best(scored: Sequence[tuple[int, _Thing]]) -> _Thing | None:
    highest = max((score for score, _ in scored), default=0)
    best = [thing for score, thing in scored if score == highest]
    return best[0] if len(best) == 1 else None
