"""A sample's file as it was planned, and how it is decoded."""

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
