"""Score one file of predictions against COCO ground truth."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from gridrank.bundles.contract import rows_from_file
from gridrank.bundles.parquet import is_bundle, read_bundle
from gridrank.cocoeval.summary import ClassScore, ImageScores, SliceScores, Summary
from gridrank.errors import InputError, PredictionSchemaError, log, suggest
from gridrank.readers.manifests import Axes, Slice, all_slices, find_axis, read_manifest
from gridrank.suites.scores import finite
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.registry import open_task
from gridrank_kernels.coco.columns import CocoTally
from gridrank_kernels.coco.protocol import USUAL_CAP

IOU_TYPES = ("bbox", "segm", "boundary", "keypoints")
_Names = Sequence[str] | Mapping[int, str] | str | PathLike[str]


def evaluate(
    ground_truth: str | PathLike[str],
    predictions: str | PathLike[str],
    *,
    iou_type: str,
    manifest: str | PathLike[str] | None = None,
    cross: Sequence[Sequence[str]] = (),
    label: str | None = None,
    per_class: bool = False,
    parity_mode: Literal["strict", "corrected", "aligned"] = "strict",
    max_dets: Sequence[int] | None = None,
    use_cats: bool = True,
    sigmas: Sequence[float] | Mapping[int, Sequence[float]] | None = None,
    boundary_ratio: float | None = None,
    box_format: Literal["xywh", "xyxy", "cxcywh"] | None = None,
    box_units: Literal["pixels", "normalized"] | None = None,
    category_map: Mapping[int, int] | Literal["zero-based", "one-based"] | None = None,
    predicted_classes: _Names | None = None,
    score_column: Literal["last", "second"] | None = None,
    format: Literal["coco", "yolo", "voc", "bdd100k"] | None = None,
    split: str | None = None,
    classes: _Names | None = None,
    first_pixel: Literal[0, 1] | None = None,
    crowds_as_objects: bool = False,
    object_area: Literal["mask", "box", "crowdpose"] | None = None,
    axes: Sequence[str] = (),
    rules: Literal["coco", "lvis"] | None = None,
) -> Summary:
    """Score a model's predictions, or a Parquet bundle, on all images and on slices of them.

    The slices are those of a `manifest`, and of the ground truth's own `axes`. `cross` lists
    groups of axes to slice jointly, as in `[("weather", "time_of_day")]`. The options from
    `parity_mode` to `object_area`, and `rules`, are those of a COCO suite. Bad input raises
    `InputError`.
    """
    source = Path(predictions)
    conventions: dict[str, Any] = {
        "box_format": box_format,
        "box_units": box_units,
        "category_map": category_map,
        "predicted_classes": predicted_classes,
        "score_column": score_column,
    }
    if iou_type not in IOU_TYPES:
        raise InputError(f"There is no IoU type {iou_type!r}. {suggest(iou_type, IOU_TYPES)}")
    sliced = manifest is not None or bool(axes)
    if cross and not sliced:
        raise InputError("There are axes to cross, but no manifest. Give the one that has them.")
    if per_class and not use_cats:
        raise InputError("There is no AP per class when categories are pooled. Choose one.")
    if is_bundle(source) and (stated := [name for name, value in conventions.items() if value]):
        raise InputError(
            f"{source}: a bundle holds xywh boxes in pixels and the ground truth's category ids, "
            f"so {stated[0]} does not apply. Set it where the bundle is written."
        )
    options: dict[str, Any] = {"use_cats": use_cats, **conventions}
    options |= {"parity_mode": parity_mode, "max_dets": max_dets, "rules": rules}
    options |= {"sigmas": sigmas, "boundary_ratio": boundary_ratio}
    options |= {"format": format, "split": split, "classes": classes, "first_pixel": first_pixel}
    options |= {"crowds_as_objects": crowds_as_objects or None, "object_area": object_area}
    chosen = {name: _plain(value) for name, value in options.items() if value is not None}
    task = cast(Coco, open_task(iou_type, Path(ground_truth), chosen))
    slices = _slices(task, manifest, axes, cross) if sliced else []
    overall, *parts = _scores(task, _tally(task, source), slices, per_class)

    plan, is_lvis = task.summary.copy(), task.truth.federation is not None
    if task.strict and iou_type != "keypoints" and not is_lvis and USUAL_CAP not in task.caps:
        log.warning(
            f"the first row is -1, as in pycocotools, because {USUAL_CAP} is not among the caps. "
            f"The parity mode corrected gives it at {task.caps[-1]}: "
            f"{overall.stats[0]:.3f}."
        )
        plan[0] = plan[0]._replace(cap=USUAL_CAP)
        for scores in (overall, *parts):
            scores.metrics[plan[0].key] = None
    named = [
        SliceScores(**vars(scores), axis=part.axis, value=part.value)
        for part, scores in zip(slices, parts, strict=True)
    ]
    return Summary(
        **vars(overall),
        slices=named if sliced else None,
        label=label,
        iou_type=iou_type,
        parity_mode=task.settings()["parity_mode"],
        max_dets=task.caps,
        use_cats=use_cats,
        plan=plan,
        rules="lvis" if is_lvis else "coco",
    )


def _plain(value: Any) -> Any:
    """An option's value with its NumPy arrays and numbers as plain Python ones."""
    if isinstance(value, PathLike):
        return str(value)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _slices(
    task: Coco,
    manifest: str | PathLike[str] | None,
    own: Sequence[str],
    cross: Sequence[Sequence[str]],
) -> list[Slice]:
    if any(isinstance(names, str) for names in cross):
        raise InputError(f"cross is {cross!r}. Give groups of axes, as in [('weather', 'site')].")
    axes: Axes = {}
    if manifest is not None:
        axes = read_manifest(Path(manifest), "image_id").assign(task.ids, task.file_names)
    table = task.axis_columns() if own else None
    columns = {} if table is None else table.to_pydict()
    for name in [own] if isinstance(own, str) else own:
        axis = find_axis(columns, name)
        axes.setdefault(axis, columns[axis])
    return all_slices(axes, cross)


def _tally(task: Coco, path: Path) -> CocoTally:
    samples = np.arange(len(task.ids))
    try:
        if is_bundle(path):
            return task.tally(read_bundle(path, task, samples))
        return task.tally(rows_from_file(task, samples, path))
    except PredictionSchemaError as error:
        if str(error).startswith(str(path)):
            raise
        raise PredictionSchemaError(f"{path}: {error}") from error  # a tally knows of no file


def _scores(
    task: Coco, tally: CocoTally, slices: Sequence[Slice], per_class: bool
) -> list[ImageScores]:
    """The scores of all images, and then those of each slice."""
    subsets = np.zeros((1 + len(slices), len(task.ids)), np.bool_)
    subsets[0] = True
    for members, part in zip(subsets[1:], slices, strict=True):
        members[part.samples] = True
    metrics = task.metrics(tally, subsets, [row.key for row in task.summary])
    classes = task.by_class(tally, subsets) if per_class else None
    found = []
    for index, members in enumerate(subsets):
        values = {key: finite(by_subset[index]) for key, by_subset in metrics.items()}
        sizes = int(members.sum()), int(tally.detection_counts[members].sum())
        aps = zip(task.truth.categories.items(), classes[1][index], strict=True) if classes else ()
        class_scores = [ClassScore(*category, finite(ap)) for category, ap in aps]
        found.append(ImageScores(values, *sizes, class_scores or None))
    return found
