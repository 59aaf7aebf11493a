"""Find and digest the file of each sample that a predictor will be given."""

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


def find_sample_files(
    location: Path | None, samples: Mapping[int, tuple[str, str]], file_digests: FileDigests
) -> dict[int, SampleFile]:
    """`samples` maps a position to an id and the name that its file should have."""
    if location is None:
        return {position: SampleFile(sample) for position, (sample, _) in samples.items()}
    paths = {position: location / name for position, (_, name) in samples.items()}
    astray = [i for i, (_, name) in samples.items() if _leaves(name) or not paths[i].is_file()]
    if astray:
        paths |= _search(location, {position: samples[position][1] for position in astray})
    hashed = zip(paths, file_digests(list(paths.values())), strict=True)
    return {i: SampleFile(samples[i][0], str(paths[i]), sha256) for i, sha256 in hashed}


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
