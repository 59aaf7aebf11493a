"""Draw a frame's true and predicted classes, and where they differ."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import PIL.Image
import pyarrow as pa

from gridrank.report.pictures.canvas import Canvas, ClassNames, Colour, Scene, Tag, panel_size
from gridrank.report.pictures.detections import WRONG
from gridrank.report.writeup import Panel
from gridrank.samples.sample import Image
from gridrank.tasks.semantic import Semantic
from gridrank.tasks.semantic.legend import Table
from gridrank.tasks.semantic.maps import class_maps
from gridrank_kernels.coco.columns import Flags
from gridrank_kernels.semantic import NO_CLASS

KEY = (
    "Each class is named on its widest region. Striped pixels are ignored, and black ones were "
    "given no class. Orange shows the wrong pixels, with the largest confusions named."
)
# Paul Tol's muted and light schemes, which were made for colour-blind readers.
_PALETTE = np.frombuffer(
    bytes.fromhex(
        "88ccee 882255 ddcc77 332288 44aa99 117733 cc6677 999933 aa4499 dddddd "
        "ee8866 77aadd bbcc33 ffaabb 44bb99 eedd88 99ddff aaaa00 777777"
    ),
    np.uint8,
).reshape(-1, 3)
_STRIPES = np.array([(40, 40, 40), (130, 130, 130)], np.uint8)
_CONFUSIONS_NAMED = 4
_FONT_SIZE = 16


def panels(
    task: Semantic,
    sample: int,
    scenes: Sequence[Scene],
    tables: Sequence[pa.Table],
    names: ClassNames,
) -> list[Panel]:
    """For each scene and its row of a bundle: the image, the truth, the prediction, the errors."""
    pairs = [class_maps(task, sample, table["labels"][0].as_py()) for table in tables]
    truth = _resized(whole_truth := pairs[0][0])
    predictions = [_resized(predicted) for _, predicted in pairs]
    colours = _colours(len(task.classes), [truth, *predictions])
    true_panel, drawn = _classes(truth, colours, names, truth == NO_CLASS).panel("truth"), []
    for scene, (_, whole), predicted in zip(scenes, pairs, predictions, strict=True):
        photo = Canvas(whole.shape, scene.pixels)
        if any(other.pixels is not None for other in scenes):
            drawn.append(photo.panel(scene.title))
        answer = _classes(predicted, colours, names).panel(f"{scene.label}: predicted")
        is_counted = whole_truth != NO_CLASS
        share = (whole != whole_truth)[is_counted].sum() / max(is_counted.sum(), 1)
        errors = _errors(truth, predicted, photo.pixels, names)
        drawn += [true_panel, answer, errors.panel(f"{scene.label}: {share:.1%} of pixels wrong")]
    return drawn


def _resized(classes: Table) -> Table:
    image = PIL.Image.fromarray(classes.astype(np.int32))
    return np.asarray(image.resize(panel_size(classes.shape), PIL.Image.Resampling.NEAREST))


def _by_area(values: Table) -> list[int]:
    found, pixels = np.unique(values, return_counts=True)
    return [value for value in found[np.argsort(-pixels, kind="stable")].tolist() if value >= 0]


def _colours(class_count: int, maps: list[Table]) -> Image:
    """By class, and last black for none. With many classes, each picture deals out the colours."""
    order = range(class_count) if class_count <= len(_PALETTE) else _by_area(np.stack(maps))
    colours = np.zeros((class_count + 1, 3), np.uint8)
    turns, places = divmod(np.arange(len(order)), len(_PALETTE))
    colours[list(order)] = _PALETTE[places] * 0.7 ** (turns[:, None] % 3)
    return colours


def _classes(
    classes: Table, colours: Image, names: ClassNames, ignored: Flags | None = None
) -> Canvas:
    canvas = _striped(colours[classes], ignored)
    for position in _by_area(classes):
        _name(canvas, classes == position, names[position], tuple(colours[position].tolist()))
    return canvas


def _errors(truth: Table, predicted: Table, photo: Image, names: ClassNames) -> Canvas:
    is_wrong = (truth != predicted) & (truth != NO_CLASS)
    grey = np.repeat(photo.mean(axis=2, keepdims=True), 3, axis=2)
    tinted = 0.25 * grey + 0.75 * np.array(WRONG.colour)
    pixels = np.where(is_wrong[..., None], tinted, 0.6 * grey).astype(np.uint8)
    canvas = _striped(pixels, truth == NO_CLASS)
    pairs = Counter(zip(truth[is_wrong].tolist(), predicted[is_wrong].tolist(), strict=True))
    for (label, said), _ in pairs.most_common(_CONFUSIONS_NAMED):
        region = (truth == label) & (predicted == said)
        _name(canvas, region, f"{names[label]} as {names[said]}", (255, 255, 255))
    return canvas


def _striped(pixels: Image, ignored: Flags | None) -> Canvas:
    if ignored is not None:
        down, across = np.nonzero(ignored)
        pixels[ignored] = _STRIPES[(down + across) // 3 % 2]
    return Canvas(pixels.shape[:2], pixels)


def _name(canvas: Canvas, region: Flags, text: str, colour: Colour) -> None:
    """At the point that is deepest inside the region."""
    from scipy.ndimage import distance_transform_cdt

    depths = distance_transform_cdt(np.pad(region, 1))[1:-1, 1:-1]
    deepest = np.argwhere(depths == depths.max())
    y, x = deepest[len(deepest) // 2].tolist()
    canvas.tag_at(x, y, Tag(text, colour, _FONT_SIZE))
