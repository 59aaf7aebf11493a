"""Measure the brightness, contrast and sharpness of images, and cut each into thirds."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gridrank.errors import InputError
from gridrank.readers.pixels import decode_image
from gridrank.samples.files import Decoding, SampleFile
from gridrank.samples.sample import Image
from gridrank.tasks.threads import run_ahead
from gridrank_kernels import Floats

CONDITIONS = {
    "brightness": ("dark", "mid_brightness", "bright"),
    "contrast": ("low_contrast", "mid_contrast", "high_contrast"),
    "sharpness": ("blurry", "mid_sharpness", "sharp"),
}
"""The names of each measure's thirds, from the lowest values to the highest."""
MEASURES = tuple(CONDITIONS)

Remember = Callable[[str, str, Callable[[], str]], str]
"""`Facts.about`: given a digest, a kind of fact and a way to find it out, finds it once."""

_KIND = "measures-1"  # raise it when an image would measure otherwise
_PIXELS = 256 * 256
_FILES_PER_JOB = 16


class Cut(NamedTuple):
    labels: list[str]
    """Each value's condition."""
    bounds: dict[str, tuple[float, float]]
    """Each condition's lowest and highest value, from the lowest condition to the highest."""


def measured(files: Sequence[SampleFile], remember: Remember) -> dict[str, Floats]:
    """Each of `MEASURES` for each file, of the pixels that a predictor is given."""

    def measure_from(start: int) -> list[list[float]]:
        return [_of_file(file, remember) for file in files[start : start + _FILES_PER_JOB]]

    jobs = (partial(measure_from, start) for start in range(0, len(files), _FILES_PER_JOB))
    rows = np.array([*itertools.chain.from_iterable(run_ahead(jobs))], np.float64)
    return dict(zip(MEASURES, rows.reshape(-1, len(MEASURES)).T, strict=True))


def cut(axis: str, values: Floats) -> Cut:
    """Thirds by rank. Equal values go together, to the third that holds their middle rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    thirds = 3 * (2 * np.cumsum(counts) - counts) // (2 * max(len(values), 1))
    if len(np.unique(thirds)) == 2:  # or many black images would be of middling brightness
        thirds = 2 * (thirds > thirds[0])
    names, third_of = CONDITIONS[axis], thirds[places]
    parts = {names[third]: values[third_of == third] for third in np.unique(thirds)}
    bounds = {name: (float(part.min()), float(part.max())) for name, part in parts.items()}
    return Cut([names[third] for third in third_of], bounds)


def _of_file(file: SampleFile, remember: Remember) -> list[float]:
    decoding = file.decoding or Decoding()
    if not file.is_image:
        raise InputError(f"{file}: not an image, so it cannot be measured. Check `images`.")
    if decoding.problem:
        raise InputError(f"{file}: {decoding.problem}.")

    def find_out() -> str:
        image = decode_image(file.read(), file, decoding.orientation, decoding.pixel_range)
        # Further digits could differ between processors.
        return " ".join(f"{value:.5f}" for value in _of_image(image))

    return [float(text) for text in remember(str(file.content_key), _KIND, find_out).split()]


def _of_image(image: Image) -> tuple[float, float, float]:
    """The mean and deviation of luma from 0 to 1, and the size of its Laplacian beside that."""
    import PIL.Image

    # At one size, so that a large image is no blurrier than its own thumbnail.
    height, width = image.shape[:2]
    scale = math.sqrt(_PIXELS / (height * width))
    size = max(3, round(width * scale)), max(3, round(height * scale))
    grey = PIL.Image.fromarray(image).convert("F").resize(size, PIL.Image.Resampling.BICUBIC)
    luma = np.asarray(grey, np.float64) / 255
    neighbours = luma[:-2, 1:-1] + luma[2:, 1:-1] + luma[1:-1, :-2] + luma[1:-1, 2:]
    edges = math.sqrt(np.square(neighbours - 4 * luma[1:-1, 1:-1]).mean())
    # Dividing by the contrast keeps a dark or hazy image from counting as blurry.
    contrast = float(luma.std())
    return float(luma.mean()), contrast, edges / contrast if contrast > 1e-5 else 0.0
