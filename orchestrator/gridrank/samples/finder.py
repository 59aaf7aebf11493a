"""Find and digest the file of each sample that a predictor will be given."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

from gridrank.digests import FileDigests
from gridrank.errors import InputError, some
from gridrank.readers.folders import files_under
from gridrank.readers.ids import IdIndex
from gridrank.readers.pixels import IMAGE_SUFFIXES
from gridrank.samples.files import SampleFile

FrameName = Callable[[str], str]
"""See `TaskFamily.frame_name`."""


class SampleFinder:
    """Looks at each file once, however many suites have it, so it serves one moment."""

    def __init__(self, file_digests: FileDigests) -> None:
        self._file_digests = file_digests
        self._by_name: dict[Path, dict[str, tuple[str, str]]] = defaultdict(dict)
        """For each folder, the path and digest of the file that a name stands for."""

    def find(
        self,
        location: Path | None,
        samples: Mapping[int, tuple[str, str]],
        frame_name: FrameName = str,
    ) -> dict[int, SampleFile]:
        """`samples` maps a position to an id and the name that its file should have."""
        if location is None:
            return {position: SampleFile(sample) for position, (sample, _) in samples.items()}
        known = self._by_name[location]
        names = {i: name for i, (_, name) in samples.items() if name not in known}
        paths = locate(location, names, frame_name)
        if absent := [name for position, name in names.items() if position not in paths]:
            files = files_under(location)
            holds = f"It holds {some(files, 3)}" if files else "It is absent or empty"
            raise InputError(
                f"{location}: no single file for {some(absent)}. {holds}. Check `images`."
            )
        for i, sha256 in zip(paths, self._file_digests(list(paths.values())), strict=True):
            known[names[i]] = str(paths[i]), sha256
        return {i: SampleFile(sample, *known[name]) for i, (sample, name) in samples.items()}


def locate(location: Path, names: Mapping[int, str], frame_name: FrameName) -> dict[int, Path]:
    """The file of each name that has one."""
    paths = {position: location / name for position, name in names.items()}
    found = {i: path for i, path in paths.items() if not _leaves(names[i]) and path.is_file()}
    if len(found) == len(names):
        return found
    files = files_under(location)
    images = [name for name in files if Path(name).suffix.lower() in IMAGE_SUFFIXES]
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


def _leaves(name: str) -> bool:
    """A name in the ground truth is data, so it may not lead out of the folder."""
    return name.startswith("/") or ".." in name.split("/")


def _folder(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).parent.name
