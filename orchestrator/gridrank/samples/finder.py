"""Find and digest the file of each sample that a predictor will be given."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath

from gridrank.digests import FileDigests
from gridrank.errors import InputError, log, some
from gridrank.readers.folders import files_under
from gridrank.readers.ids import IdIndex
from gridrank.readers.pixels import IMAGE_SUFFIXES
from gridrank.samples.files import SampleFile
from gridrank.tasks.family import TaskFamily

_LABELS_WITH_ENDING = (
    " If the labels' names have an ending that the images' lack, put it in `ground_truth`, as in "
    "masks/*_mask.png."
)


class SampleFinder:
    """Looks at each file once, however many suites have it, so it serves one moment."""

    def __init__(self, file_digests: FileDigests) -> None:
        self._file_digests = file_digests
        self._by_name: dict[object, dict[str, tuple[str, str]]] = defaultdict(dict)
        """For each folder, the path and digest of the file that a name stands for."""

    def find(
        self,
        location: Path | None,
        samples: Mapping[int, tuple[str, str]],
        task: TaskFamily | None = None,
    ) -> dict[int, SampleFile]:
        """`samples` maps a position to an id and the name that its file should have."""
        if location is None:
            return {position: SampleFile(sample) for position, (sample, _) in samples.items()}
        known = self._by_name[location, task.ground_truth if task and task.label_files else None]
        names = {i: name for i, (_, name) in samples.items() if name not in known}
        paths = locate(location, names, task)
        if absent := [name for position, name in names.items() if position not in paths]:
            files = files_under(location)
            holds = f"It holds {some(files, 3)}" if files else "It is absent or empty"
            advice = _LABELS_WITH_ENDING if task and task.label_files else ""
            raise InputError(
                f"{location}: no single file for {some(absent)}. {holds}. Check `images`.{advice}"
            )
        for i, sha256 in zip(paths, self._file_digests(list(paths.values())), strict=True):
            known[names[i]] = str(paths[i]), sha256
        return {i: SampleFile(sample, *known[name]) for i, (sample, name) in samples.items()}


def locate(location: Path, names: Mapping[int, str], task: TaskFamily | None) -> dict[int, Path]:
    """The file of each name that has one."""
    paths = {position: location / name for position, name in names.items()}
    found = {i: path for i, path in paths.items() if not _leaves(names[i]) and path.is_file()}
    if len(found) == len(names):
        return found
    files = _without_labels(location, (task and task.label_files) or ())
    images = [name for name in files if _is_image(name)]
    if task and (own := task.pair_files({n: files[n] for n in images or files})) is not None:
        return {position: own[position] for position in names if position in own}
    frame_name: Callable[[str], str] = task.frame_name if task else str
    # By the end of the path, with any extension. Images come before other files.
    matched: dict[int, str] = {}
    for candidates, spelling in ((images, str), (images, frame_name), (list(files), str)):
        if wanted := [i for i in names if i not in found and i not in matched]:
            index = IdIndex(list(map(spelling, candidates)))
            places = ((i, index.find_id_or_file(spelling(names[i]))) for i in wanted)
            matched |= {i: candidates[place] for i, place in places if place is not None}
    in_own_folder = {i for i, name in matched.items() if _folder(name) in ("", _folder(names[i]))}
    taken = {*found.values(), *(files[matched[i]] for i in in_own_folder)}
    for position, name in matched.items():
        # `dog/1.jpg` must not stand in for a `cat/1.jpg` that is missing.
        if position in in_own_folder or not _folder(names[position]) or files[name] not in taken:
            found[position] = files[name]
    return found


def _without_labels(location: Path, label_files: Iterable[Path]) -> dict[str, Path]:
    """A label file often has its sample's very name, and would give a model the answer."""
    files, labels = files_under(location), set(map(os.path.abspath, label_files))
    others = {name: path for name, path in files.items() if os.path.abspath(path) not in labels}
    if len(others) == len(files) or any(map(_is_image, others)):
        return others
    log.warning(f"{location}: its only images are the ground truth itself. Check `images`.")
    return files


def _is_image(name: str) -> bool:
    return Path(name).suffix.lower() in IMAGE_SUFFIXES


def _leaves(name: str) -> bool:
    """A name in the ground truth is data, so it may not lead out of the folder."""
    return name.startswith("/") or ".." in name.split("/")


def _folder(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).parent.name
