"""Read a detector's outputs, in torchvision's form or in DETR's."""

from typing import Any

import numpy as np

from gridrank.errors import InputError, some
from gridrank.predictors.onnx import arrays
from gridrank.predictors.onnx.session import Array, Outputs
from gridrank.predictors.outputs import Size
from gridrank.predictors.settings import TASKS_WITHOUT_MASKS

_LOGITS = ("logits", "pred_logits")
_TASKS_WITHOUT_KEYPOINTS = ("bbox", "segm", "boundary")


def read_detections(
    outputs: Outputs, seen: Size, size: Size, task: str, activation: str | None, max_det: int
) -> dict[str, Any]:
    """For one image of `size`, which the model has `seen` resized. A batch axis is optional."""
    if "pred_boxes" in outputs and (name := next((n for n in _LOGITS if n in outputs), None)):
        boxes, logits = (_without_batch(outputs[key]) for key in ("pred_boxes", name))
        found = _from_queries(boxes, logits, activation, max_det)
        return found | {"boxes": found["boxes"] * np.tile(size[::-1], 2)}
    found, scale = _by_role(outputs), np.divide(size, seen)[::-1]
    found["boxes"] = found["boxes"] * np.tile(scale, 2)
    masks, points = found.pop("masks", None), found.pop("keypoints", None)
    if points is not None and task not in _TASKS_WITHOUT_KEYPOINTS:
        found["keypoints"] = points * [*scale, 1][: points.shape[-1]]
    if masks is not None and task not in TASKS_WITHOUT_MASKS:
        found["masks"] = arrays.resized(masks, size)
    return found


def _from_queries(
    boxes_cxcywh: Array, logits: Array, activation: str | None, max_det: int
) -> dict[str, Any]:
    from scipy.special import expit, softmax

    arrays.check_numbers(logits)
    if activation == "softmax":  # the last class stands for no object
        shares = softmax(logits, axis=1)[:, :-1]
        queries, labels = np.arange(len(shares)), shares.argmax(1)
    elif activation == "sigmoid":
        shares = expit(logits)
        queries, labels = np.divmod(arrays.best_first(logits)[:max_det], logits.shape[1])
    else:
        raise InputError(
            "The model gives DETR's logits, and its file does not say how they become scores. Set "
            "`predictor.activation` to softmax for DETR or YOLOS, and to sigmoid for Deformable "
            "DETR, RT-DETR and most later ones."
        )
    boxes = arrays.corners(boxes_cxcywh[queries])
    return {"boxes": boxes, "scores": shares[queries, labels], "labels": labels}


def _by_role(outputs: Outputs) -> dict[str, Any]:
    """An export's outputs are often named by numbers, so each is also known by its form."""
    # Boxes tell whether there is a batch axis.
    is_batched = not any(value.ndim == 2 and value.shape[1] == 4 for value in outputs.values())
    is_batched |= not any(value.ndim == 1 for value in outputs.values())
    rows = {name: v[0] if is_batched and v.ndim and len(v) else v for name, v in outputs.items()}
    found: dict[str, list[Array]] = {}
    for value in rows.values():
        found.setdefault(_role(value), []).append(value)
    roles = ("boxes", "scores", "labels", "masks", "keypoints")
    chosen = {role: found[role][0] for role in roles if len(found.get(role, ())) == 1}
    chosen |= {role: rows[role] for role in roles if role in rows}
    shapes = {role: chosen[role].shape for role in roles[:3] if role in chosen}
    count = shapes.get("scores", (0,))[:1]
    if shapes != {"boxes": (*count, 4), "scores": count, "labels": count}:
        described = some([f"{name} {value.shape}" for name, value in outputs.items()])
        raise InputError(
            f"The model's outputs are {described}. Export it with torchvision's `boxes`, `scores` "
            "and `labels`, or with DETR's `logits` and `pred_boxes`, or run it in a predictor of "
            "your own."
        )
    return chosen


def _role(value: Array) -> str:
    if value.ndim == 1:
        return "scores" if value.dtype.kind == "f" else "labels"
    if value.ndim == 2:
        return "boxes" if value.shape[1] == 4 else ""
    return "keypoints" if value.ndim == 3 and value.shape[2] in (2, 3) else "masks"


def _without_batch(value: Array) -> Array:
    return value[0] if value.ndim > 2 else value
