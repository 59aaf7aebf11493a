"""Turn what a predictor returns for a frame into a bundle's row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrank.errors import some
from gridrank.readers.label_maps import LabelMapError, encode_png
from gridrank.tasks.semantic.legend import Legend, Table
from gridrank.tasks.semantic.options import VALUES
from gridrank.tasks.semantic.predictions import predicted_classes


def encode(output: Mapping[str, Any], legend: Legend, reading: Table) -> dict[str, Any]:
    """`reading` is the table for the output's labels. Its probabilities are in class order."""
    labels, probabilities = output.get("labels"), output.get("probabilities")
    if labels is None and probabilities is None:
        raise LabelMapError(f"has the keys {some(output)}. Return labels or probabilities.")
    row: dict[str, Any] = {}
    if probabilities is not None:
        planes = _checked_planes(probabilities, len(legend.classes))
        row["probabilities"] = [encode_png(_eight_bits(plane)) for plane in planes]
    if labels is None:
        return row | {"labels": encode_png(legend.values[planes.argmax(axis=0)])}
    values = _checked_labels(labels)
    if legend.options.prediction_map == "mask":
        reading = legend.ids_or_mask(values, reading)
    classes = predicted_classes(values, legend, reading)
    ids = values if reading is legend.predicted else legend.class_ids(classes)
    return row | {"labels": encode_png(ids)}


def _numbers(value: Any, name: str, axes: str) -> NDArray[Any]:
    """An output as an array with the given axes. Leading axes of length one are dropped."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise LabelMapError(f"has ragged {name}. Return a {axes} array.") from error
    while array.ndim > len(axes.split("x")) and len(array) == 1:
        array = array[0]
    if array.ndim != len(axes.split("x")) or array.dtype.kind not in "biuf" or not array.size:
        raise LabelMapError(
            f"has {name} of shape {array.shape} and type {array.dtype}. Return {axes} numbers."
        )
    return array


def _checked_labels(labels: Any) -> NDArray[np.uint16]:
    values = _numbers(labels, "labels", "HxW")
    whole = values.dtype.kind != "f" or (values == np.floor(values)).all()
    if not (whole and float(values.min()) >= 0 and float(values.max()) < VALUES):
        raise LabelMapError(
            f"has labels from {values.min()} to {values.max()}. Return class ids, as whole numbers."
        )
    return values.astype(np.uint16)


def _checked_planes(probabilities: Any, classes: int) -> NDArray[Any]:
    planes = _numbers(probabilities, "probabilities", "CxHxW")
    if len(planes) != classes:
        raise LabelMapError(
            f"has probabilities of shape {planes.shape} for {classes} classes. Return CxHxW."
        )
    # The margin is for rounding in half precision, and for resizing.
    if planes.dtype != np.uint8 and not (planes.min() >= -1e-3 and planes.max() <= 1 + 1e-3):
        raise LabelMapError(
            f"has probabilities from {planes.min()} to {planes.max()}. Apply softmax to logits."
        )
    if planes.dtype == np.uint8 and planes.max() == 1:  # one-hot, not 1/255
        return planes.astype(np.bool_)
    return planes


def _eight_bits(plane: NDArray[Any]) -> NDArray[np.uint8]:
    if plane.dtype != np.uint8:
        plane = np.rint(plane.astype(np.float32) * 255)
    return plane.astype(np.uint8)
