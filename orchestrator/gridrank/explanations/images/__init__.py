"""The images of a stored row, as its model saw them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gridrank.errors import InputError, log, some
from gridrank.explanations.images.evidence import Doubt, Evidence
from gridrank.explanations.images.sources import Source, sources_of
from gridrank.explanations.images.transforms import Transforms
from gridrank.explanations.row import StoredRow
from gridrank.plan.decodings import Files
from gridrank.readers.pixels import decode_image
from gridrank.samples.files import Decoding, SampleFile
from gridrank.samples.sample import Image
from gridrank.store.digest_cache import DigestCache


class NoImagesError(InputError):
    """The suite has no images to show, as opposed to having lost them."""


class Seen(NamedTuple):
    pixels: Image
    doubt: Doubt | None = None


class SuiteImages:
    """`grid` is a grid file that the user has named. Only that may bring the user's code."""

    def __init__(self, row: StoredRow, grid: Path | None = None) -> None:
        self.row, self._grid_file = row, grid
        self._digests = DigestCache(row.suite.store.layout)

    def files(self, view: str, samples: Sequence[int]) -> Files:
        """Each with its decoding. Under a transform, these are the files that it is applied to."""
        _, files, changed = self._found(view, samples)
        if changed:
            log.warning(
                f"The images of {some([files[sample].id for sample in changed])} may not be those "
                f"that {self.row.entry.label} was run on. Restore them, or run the grid again."
            )
        with suppress(OSError):  # reading results needs no writing
            self._digests.save()
        return files

    def seen(self, view: str, sample: int) -> Seen:
        """What the predictor was given or, with a doubt, the nearest that there is to it."""
        source, files, changed = self._found(view, [sample])
        pixels, doubt = _decoded(file := files[sample]), changed.get(sample)
        if self._stands_in:
            doubt = Doubt(
                "may differ",
                "Each condition has its own prediction file, and the suite has one set of images, "
                "so these may not be what the model saw. Put {condition} in `images`, and run "
                "the grid again.",
            )
        try:
            transformed = self._transforms.view(view)
            if transformed is None:
                return Seen(pixels, doubt)
            pixels = self._transforms.apply(transformed, pixels, file.id)
        except InputError as error:
            return Seen(pixels, Doubt("without the transform", str(error)))
        return Seen(pixels, doubt or self._evidence.about_transform(source, transformed))

    def _found(self, view: str, samples: Sequence[int]) -> tuple[Source, Files, dict[int, Doubt]]:
        """From the first source whose files have not changed, or else the first that has them."""
        found, errors = [], list[InputError]()
        for source in self._sources_with_images(view, errors):
            try:
                files = source.files(view, samples)
            except InputError as error:
                errors.append(error)
                continue
            found.append((source, files, self._evidence.changed(source, view, files)))
            if not found[-1][-1]:
                return found[-1]
        if found:
            return found[0]
        if errors:
            raise InputError(
                f"{errors[0]} If the images have moved, correct the grid, and name it with "
                "`--store GRID.yaml`."
            )
        is_copy = self._sources[0].copy_of(view)
        which, how = (f" for {view}", " with {condition} and {severity}") if is_copy else ("", "")
        raise NoImagesError(
            f"{self.row.suite.board.suite.reference} has no images{which}. In its grid, give the "
            f"suite `images`{how}, and name that grid with `--store GRID.yaml`."
        )

    def _sources_with_images(self, view: str, errors: list[InputError]) -> Iterator[Source]:
        for source in self._sources:
            try:
                if source.has_images(view):
                    yield source
            except InputError as error:
                errors.append(error)

    @cached_property
    def _stands_in(self) -> bool:
        """Whether the conditions are all of the same samples, and differ only in their files."""
        suite = self.row.suite
        first, *others = suite.scoring.conditions
        if suite.board.suite.protocol.gridrank.transforms or self.row.entry.listing.images_key:
            return False
        return bool(others) and all(other.samples == first.samples for other in others)

    @cached_property
    def _transforms(self) -> Transforms:
        return Transforms(self.row.suite, self._grid_file)

    @cached_property
    def _sources(self) -> list[Source]:
        return sources_of(self.row, self._transforms.declared, self._digests)

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.row, self._transforms, self._digests)


def _decoded(file: SampleFile) -> Image:
    if not file.is_image:
        raise NoImagesError(f"{file} is not an image, so it cannot be shown.")
    decoding = file.decoding or Decoding()
    if decoding.problem:
        raise InputError(f"{file}: {decoding.problem}")
    return decode_image(file.read(), file, decoding.orientation, decoding.pixel_range)
