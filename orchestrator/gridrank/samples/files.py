"""Find and digest the file of each sample that a predictor will be given."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec

from gridrank.digests import FileDigests, digest_bytes
from gridrank.errors import InputError, changed_since_planned, some
from gridrank.readers.folders import files_under
from gridrank.readers.ids import IdIndex

IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


class SampleFile(msgspec.Struct, frozen=True, array_like=True):
    """A sample's file as it was when the run was planned. A row of a table may have no file."""

    id: str
    path: str | None = None
    sha256: str | None = None

    def __str__(self) -> str:
        return f"{self.path} (sample {self.id!r})"

    @property
    def content_key(self) -> str | None:
        """Stands for what a predictor is given of this sample."""
        return self.sha256

    def read(self) -> bytes:
        """The file's bytes, if they are still the planned ones."""
        try:
            data = Path(str(self.path)).read_bytes()
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(
                f"{self}: {error.strerror}. Every worker must be able to read the samples."
            ) from error
        if digest_bytes(data) != self.sha256:
            raise changed_since_planned(self.path)
        return data


class SampleFinder:
    """Looks at each file once, however many suites have it, so it serves one moment."""

    def __init__(self, file_digests: FileDigests) -> None:
        self._file_digests = file_digests
        self._by_name: dict[Path, dict[str, tuple[str, str]]] = defaultdict(dict)
        """For each folder, the path and digest of the file that a name stands for."""

    def find(
        self, location: Path | None, samples: Mapping[int, tuple[str, str]]
    ) -> dict[int, SampleFile]:
        """`samples` maps a position to an id and the name that its file should have."""
        if location is None:
            return {position: SampleFile(sample) for position, (sample, _) in samples.items()}
        known = self._by_name[location]
        names = {i: name for i, (_, name) in samples.items() if name not in known}
        paths = {position: location / name for position, name in names.items()}
        if astray := {i: n for i, n in names.items() if _leaves(n) or not paths[i].is_file()}:
            paths |= _search(location, astray)
        for i, sha256 in zip(paths, self._file_digests(list(paths.values())), strict=True):
            known[names[i]] = str(paths[i]), sha256
        return {i: SampleFile(sample, *known[name]) for i, (sample, name) in samples.items()}


def _leaves(name: str) -> bool:
    """A name in the ground truth is data, so it may not lead out of the folder."""
    return name.startswith("/") or ".." in name.split("/")


def _search(location: Path, wanted: Mapping[int, str]) -> dict[int, Path]:
    """Match by the end of the path, with any extension. Images come before other files."""
    files = files_under(location)
    images = [name for name in files if Path(name).suffix.lower() in IMAGE_SUFFIXES]
    found: dict[int, Path] = {}
    for names in (images, list(files)):
        index = IdIndex(names)
        for position, name in wanted.items():
            if position not in found and (match := index.find_id_or_file(name)) is not None:
                found[position] = files[names[match]]
    if absent := [name for position, name in wanted.items() if position not in found]:
        holds = f"It holds {some(files, 3)}" if files else "It is absent or empty"
        raise InputError(f"{location}: no single file for {some(absent)}. {holds}. Check `images`.")
    return found
