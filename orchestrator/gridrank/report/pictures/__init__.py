"""Galleries of samples, with the truth and the predictions drawn."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gridrank.errors import InputError, count
from gridrank.explanations.images import NoImagesError, SuiteImages
from gridrank.explanations.row import StoredRow
from gridrank.report.pictures import detections, label_maps
from gridrank.report.pictures.canvas import Canvas, ClassNames, Scene
from gridrank.report.writeup import Gallery, Panel, Picture
from gridrank.samples.sample import Image
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.joined import own_part
from gridrank.tasks.semantic import Semantic

_MOST_PROBLEMS = 3


class Shown(NamedTuple):
    """One side of a picture: a row's predictions in one view."""

    label: str
    row: StoredRow
    view: str
    threshold: float = 0.0
    """The lowest score of a detection that is drawn."""


class Wanted(NamedTuple):
    """`sample` is a position in the task's ids, which every side's view must have."""

    caption: str
    sample: int
    sides: Sequence[Shown]


def gallery(title: str, wanted: Sequence[Wanted], images: SuiteImages) -> Gallery:
    task = images.row.suite.task
    family, _ = own_part(task, np.zeros(1, np.int64))
    is_drawn_on = isinstance(family, Coco | Semantic) or bool(family.picture_key)
    rows = _bundle_rows(wanted) if is_drawn_on else {}
    backdrops, names, pictures = _Backdrops(images, is_drawn_on), ClassNames(task.classes), []
    for caption, sample, sides in wanted:
        part, start = own_part(task, np.array([sample]))
        scenes = [Scene(side.label, *backdrops.of(side.view, sample)) for side in sides]
        tables = [rows[side.row, side.view, sample] for side in sides if is_drawn_on]
        if isinstance(part, Coco):
            thresholds = [side.threshold for side in sides]
            panels = detections.panels(part, sample - start, scenes, tables, names, thresholds)
        elif isinstance(part, Semantic):
            panels = label_maps.panels(part, sample - start, scenes, tables, names)
        elif is_drawn_on:
            panels = _drawn_by(part, sample - start, scenes, tables)
        else:
            panels = _images_alone(scenes, {side.view for side in sides})
        pictures += [Picture(caption, panels)] if panels else []
    key = _key(family, wanted[0].sides) if pictures else ""
    return Gallery(title, pictures, " ".join(filter(None, [*backdrops.notes(), key, names.note()])))


def _key(family: TaskFamily, sides: Sequence[Shown]) -> str:
    if isinstance(family, Coco):
        return detections.key(family, {side.label: side.threshold for side in sides})
    return label_maps.KEY if isinstance(family, Semantic) else family.picture_key


class _Backdrops:
    """The images behind the drawings, and all that a reader has to know about them."""

    def __init__(self, images: SuiteImages, is_drawn_on: bool) -> None:
        self._images, self._is_drawn_on = images, is_drawn_on
        self._problems: list[str] = []
        self._last: dict[tuple[str, int], tuple[Image | None, str]] = {}

    def of(self, view: str, sample: int) -> tuple[Image | None, str]:
        """The pixels, and what a panel's label has to add. Two models share one image."""
        if (view, sample) not in self._last:
            self._last = {(view, sample): self._look_for(view, sample)}
        return self._last[view, sample]

    def notes(self) -> list[str]:
        problems = list(dict.fromkeys(self._problems))
        further = len(problems) - _MOST_PROBLEMS
        more = [f"And so on, for {count(further, 'more image')}."] if further > 0 else []
        return problems[:_MOST_PROBLEMS] + more

    def _look_for(self, view: str, sample: int) -> tuple[Image | None, str]:
        try:
            pixels, doubt = self._images.seen(view, sample)
        except NoImagesError as error:
            self._problems += [str(error)] * self._is_drawn_on
            return None, "no image"
        except (InputError, OSError) as error:
            self._problems.append(str(error))
            return None, "image missing"
        if doubt:
            self._problems.append(doubt.reason)
            return pixels, doubt.mark
        task = self._images.row.suite.task
        if self._is_drawn_on and task.declared_size(sample) not in (None, pixels.shape[:2]):
            self._problems.append(
                "An image that has another size than its labels is stretched to fit them."
            )
            return pixels, "stretched"
        return pixels, ""


def _bundle_rows(wanted: Sequence[Wanted]) -> dict[tuple[StoredRow, str, int], pa.Table]:
    """Each bundle is read once, for all pictures."""
    samples = defaultdict(set)
    rows: dict[tuple[StoredRow, str, int], pa.Table] = {}
    for picture in wanted:
        for side in picture.sides:
            samples[side.row, side.view].add(picture.sample)
    for (row, view), chosen in samples.items():
        for found, table in row.batches(view, np.array(sorted(chosen))):
            rows |= {(row, view, int(sample)): table.slice(i, 1) for i, sample in enumerate(found)}
    return rows


def _drawn_by(
    task: TaskFamily, sample: int, scenes: list[Scene], tables: list[pa.Table]
) -> list[Panel]:
    panels = []
    for scene, table in zip(scenes, tables, strict=True):
        drawn = task.pictures(sample, table).items()
        titled = {scene.title: scene.pixels} | {f"{scene.label}: {t}": image for t, image in drawn}
        shown = ((title, image) for title, image in titled.items() if image is not None)
        panels += [Canvas(image.shape[:2], image).panel(title) for title, image in shown]
    return panels


def _images_alone(scenes: list[Scene], views: set[str]) -> list[Panel]:
    if len(views) == 1:
        scenes = [scenes[0]._replace(label=" and ".join(scene.label for scene in scenes))]
    return [
        Canvas(scene.pixels.shape[:2], scene.pixels).panel(scene.title)
        for scene in scenes
        if scene.pixels is not None
    ]
