"""Draw an image's objects and detections, each in the colour of its verdict."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gridrank.report.pictures.canvas import Canvas, ClassNames, Pen, Scene, Tag
from gridrank.report.writeup import Panel
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.coco.outlines import Outline, corners, of_detection, of_edges
from gridrank.tasks.coco.rows import MASKS, from_table
from gridrank_kernels.coco.columns import Flags, Ints

# After the palette of Okabe and Ito. Width and dashes say the same without colour.
NOT_COUNTED = Pen((170, 170, 170), 1.5, is_dashed=True)
FOUND = Pen((255, 255, 255), 1.5)
RIGHT = Pen((86, 180, 233), 1.5)
NOT_FOUND = Pen((240, 228, 66), 2.5, is_dashed=True)
WRONG = Pen((235, 110, 20), 2.5)
_BOTTOM_TO_TOP = (NOT_COUNTED, FOUND, RIGHT, WRONG, NOT_FOUND)
_MOST_ALIKE = 3
_SMALL = 60
"""A tag would hide much of a shape with shorter sides on the panel."""


class _Mark(NamedTuple):
    shape: Outline
    pen: Pen
    text: str = ""


def key(task: Coco, thresholds: Mapping[str, float]) -> str:
    """`thresholds` has the lowest score that is drawn, by the label of each side."""
    lowest = {f"{threshold:.3g}": label for label, threshold in thresholds.items()}
    which = " and ".join(
        f"{score} for {label}" if len(lowest) > 1 else score for score, label in lowest.items()
    )
    return (
        f"Detections from a score of {which} are drawn, and judged at an "
        f"{'OKS' if task.keypoints else 'IoU'} of 0.5. "
        "A right one is blue. Thick orange is a wrong one, with its class, score and type of "
        "error, where “both” means a wrong class in a wrong place. "
        "Dashed yellow is an object that was not found, and thin white is one that was. "
        "Dashed grey does not count, as a crowd does not. "
        "Text is left out if it has no room, or repeats."
    )


def panels(
    task: Coco,
    sample: int,
    scenes: Sequence[Scene],
    tables: Sequence[pa.Table],
    names: ClassNames,
    thresholds: Sequence[float],
) -> list[Panel]:
    """`tables` has each scene's row of its bundle, and `thresholds` its lowest score to draw."""
    sides = zip(tables, thresholds, strict=True)
    marks = [list(_marks(task, sample, table, names, threshold)) for table, threshold in sides]
    sizes = (scene.pixels.shape[:2] for scene in scenes if scene.pixels is not None)
    frame = task.declared_size(sample) or next(sizes, None) or _extent(marks)
    return [_drawn(scene, frame, its) for scene, its in zip(scenes, marks, strict=True)]


def _marks(
    task: Coco, sample: int, table: pa.Table, names: ClassNames, threshold: float
) -> Iterator[_Mark]:
    from gridrank_kernels.coco.verdicts import HIT, IGNORED, KINDS

    judged = task.diagnose([(np.array([sample]), table)], threshold)
    verdicts, objects, rows = judged.verdicts, judged.objects, from_table(table)
    height = int(task.truth.sizes[sample, 0])
    for i in np.argsort(-verdicts.scores, kind="stable"):
        shape, kind = of_detection(rows, verdicts.places[i], height), verdicts.kinds[i]
        # The verdict's class is none if the suite pools them.
        label = int(rows.labels[verdicts.places[i]])
        known = np.flatnonzero(task.truth.category_ids == label)
        text = f"{names[known[0]] if len(known) else f'#{label}'} {verdicts.scores[i]:.2f}"
        if kind == IGNORED:
            yield _Mark(shape, NOT_COUNTED)
        else:
            yield _Mark(
                shape, *((RIGHT, text) if kind == HIT else (WRONG, f"{text} {KINDS[kind]}"))
            )
    found, required = verdicts.targets[verdicts.kinds == HIT], objects.required
    for i in range(objects.starts[sample], objects.starts[sample + 1]):
        if not required[i] or i in found:
            yield _Mark(_labelled(task, i, height), FOUND if required[i] else NOT_COUNTED)
        else:
            yield _Mark(
                _labelled(task, i, height), NOT_FOUND, f"{names[objects.classes[i]]} not found"
            )


def _labelled(task: Coco, i: int, height: int) -> Outline:
    box = corners(np.nan_to_num(task.truth.boxes[i]))
    if MASKS.name in task.schema.names:
        shapes = task.shapes
        return of_edges(shapes.edges[shapes.starts[i] : shapes.starts[i + 1]], height, box)
    if (poses := task.truth.points) is not None:
        return Outline(box, points=poses[i, poses[i, :, 2] > 0, :2])
    return Outline(box)


def _mask(edges: Ints, frame: Sequence[int]) -> Flags:
    runs = np.diff(edges, prepend=0, append=frame[0] * frame[1])
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(frame, order="F")


def _extent(marks: list[list[_Mark]]) -> tuple[int, int]:
    """Of all that is drawn, for an image of which nothing is known."""
    ends = np.array([(1, 1), *(mark.shape.box[2:] for side in marks for mark in side)])
    width, height = np.ceil(1.05 * ends.max(axis=0).clip(max=1e9))
    return int(height), int(width)


def _drawn(scene: Scene, frame: Sequence[int], marks: list[_Mark]) -> Panel:
    canvas = Canvas(frame, scene.pixels)
    for shape, pen, _ in sorted(marks, key=lambda mark: _BOTTOM_TO_TOP.index(mark.pen)):
        if shape.edges is not None:
            canvas.mask(_mask(shape.edges, frame), pen)
        elif shape.points is None or pen not in (FOUND, RIGHT):
            canvas.box(shape.box, pen)
        if shape.points is not None:
            canvas.points(shape.points, pen)
    _tag(canvas, [mark for mark in marks if mark.text])
    return canvas.panel(scene.title)


def _tag(canvas: Canvas, marks: list[_Mark]) -> None:
    """Wrong detections and lost objects take turns, and right detections get what room is left."""
    boxes = {
        pen: [(canvas.on_panel(m.shape.box), m) for m in marks if m.pen == pen]
        for pen in _BOTTOM_TO_TOP
    }
    small = [b for b, _ in chain(*boxes.values()) if max(b[2] - b[0], b[3] - b[1]) < _SMALL]
    mistakes = filter(None, chain(*zip_longest(boxes[WRONG], boxes[NOT_FOUND])))
    times = Counter[str]()
    for box, (_, pen, text) in chain(mistakes, boxes[RIGHT]):
        room, font_size, reach = (0.07, 11, 1) if pen == RIGHT else (0.15, 12, 6)
        times[text] += 1
        if canvas.share_under_tags < room and times[text] <= _MOST_ALIKE:
            canvas.tag_beside(box, Tag(text, pen.colour, font_size), small, reach)
