"""A sample's file as it was planned, and how it is decoded."""

import functools
import pickle
import zlib
from pathlib import Path

import msgspec

from gridrank.digests import digest_bytes, digest_value
from gridrank.errors import InputError, changed_since_planned
from gridrank.readers.embedded import Embedded
from gridrank.readers.pixels import IMAGE_SUFFIXES, PixelRange


class Decoding(msgspec.Struct, frozen=True):
    """How an image is brought to the pixels that were labelled. Most images need none."""

    orientation: int = 1
    pixel_range: PixelRange | None = None
    problem: str | None = None
    """Why its pixels cannot be given. Only a predictor that asks for them is refused."""


class SampleFile(msgspec.Struct, frozen=True, array_like=True):
    """A sample's file as it was when the run was planned. A row of a table may have no file."""

    id: str
    path: str | None = None
    sha256: str | None = None
    embedded: Embedded | None = None
    decoding: Decoding | None = None

    def __str__(self) -> str:
        return f"{self.path or self.embedded} (sample {self.id!r})"

    @property
    def is_image(self) -> bool:
        return self.embedded is not None or Path(self.path or "").suffix.lower() in IMAGE_SUFFIXES

    @property
    def content_key(self) -> str | None:
        """Stands for what a predictor is given of this sample."""
        if (decoding := self.decoding) is None:
            return self.sha256
        is_refused = decoding.problem is not None
        return digest_value(self.sha256, decoding.orientation, decoding.pixel_range, is_refused)

    def read(self) -> bytes:
        """The file's bytes, if they are still the planned ones."""
        try:
            data = self.embedded.read() if self.embedded else Path(str(self.path)).read_bytes()
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(
                f"{self}: {error.strerror}. Every worker must be able to read the samples."
            ) from error
        if digest_bytes(data) != self.sha256:
            raise changed_since_planned(self.embedded or self.path)
        return data


class PackedFiles(msgspec.Struct, frozen=True):
    """A view's files by position. ImageNet-C has millions, of which a worker needs one folder."""

    data: bytes

    @classmethod
    def of(cls, files: dict[int, SampleFile]) -> "PackedFiles":
        return cls(zlib.compress(pickle.dumps(files, pickle.HIGHEST_PROTOCOL), 1))

    def unpacked(self) -> dict[int, SampleFile]:
        return _unpacked(self.data)


@functools.lru_cache(2)
def _unpacked(data: bytes) -> dict[int, SampleFile]:
    """The bytes come only from the run's own plan, which is a pickle too."""
    files: dict[int, SampleFile] = pickle.loads(zlib.decompress(data))
    return files
