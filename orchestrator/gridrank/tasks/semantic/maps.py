"""A frame's true and predicted classes, pixel by pixel."""

from gridrank.readers.label_maps import decode_png
from gridrank.tasks.semantic.family import Semantic
from gridrank.tasks.semantic.legend import Table
from gridrank.tasks.semantic.predictions import predicted_classes


def class_maps(task: Semantic, sample: int, predicted_png: bytes) -> tuple[Table, Table]:
    """Positions in `task.classes`. `NO_CLASS` is ignored in the first, and a miss in the second."""
    labels = task._labels
    predicted = predicted_classes(decode_png(predicted_png), labels.legend, labels.legend.predicted)
    return labels.classes(sample, *labels.read(sample)), predicted
