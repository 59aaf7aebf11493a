"""A view's detections as COCO results."""

from collections.abc import Iterable, Iterator
from typing import Any

from gridrank.errors import log, without_warnings
from gridrank.readers.coco_json import Annotation
from gridrank.readers.ids import id_text
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.coco.rows import Rows, from_table, mask_texts
from gridrank.tasks.coco.truth_formats import read_labels
from gridrank.tasks.family import Batch

Result = dict[str, Any]


def coco_results(task: Coco, batches: Iterable[Batch]) -> list[Result]:
    # pycocotools tells 7 from "7", and only the file says which it is.
    with without_warnings():
        images = read_labels(task.ground_truth, task.options, Annotation).images
    image_ids = {id_text(image.id): image.id for image in images}
    results = []
    for samples, table in batches:
        rows = from_table(table)
        for sample, result in zip(rows.each(samples).tolist(), _results(rows), strict=True):
            if counts := result.pop("counts", None):
                size = task.truth.sizes[sample].tolist()
                result["segmentation"] = {"size": size, "counts": counts}
            results.append({"image_id": image_ids[task.ids[sample]], **result})
    if len({"bbox" in result for result in results}) > 1:
        log.warning(
            "Only some detections have a box, and pycocotools takes all or none. The boxes are "
            "left out, which can change the scores by object size."
        )
        return [{key: r[key] for key in r if key != "bbox"} for r in results]
    return results


def _results(rows: Rows) -> Iterator[Result]:
    columns: dict[str, list[Any]] = {"category_id": rows.labels.tolist()}
    columns["score"] = rows.scores.tolist()
    if rows.points is not None:
        columns["keypoints"] = rows.points.tolist()
    if rows.masks is not None:
        columns["counts"] = mask_texts(rows.masks)
    boxes = iter(rows.boxes.tolist())
    for is_boxed, *values in zip(rows.each(rows.boxed).tolist(), *columns.values(), strict=True):
        yield dict(zip(columns, values, strict=True)) | ({"bbox": next(boxes)} if is_boxed else {})
