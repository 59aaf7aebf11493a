"""What segmentation says of each frame: its scores, and which pixels became which class."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gridrank.tasks.diagnosis import Confusions, Diagnosis, Objection
from gridrank_kernels import Indices
from gridrank_kernels.semantic import NO_CLASS
from gridrank_kernels.subsets import Tally, mean_of_defined, ratio

_LARGE = 0.02
"""A region of this share of a frame is no slip along an edge."""


class Frame(NamedTuple):
    """A frame's tally, and its pixels for each pair of a true and a predicted class."""

    sample: int
    tally: Tally
    truth: Indices
    predicted: Indices
    pixels: Indices


def diagnose_frames(frames: Iterable[Frame], sample_count: int, names: Sequence[str]) -> Diagnosis:
    mean_iou, accuracy = np.full((2, sample_count), np.nan)
    pairs, objections = [], list[Objection]()
    for frame in frames:
        correct, labelled, predicted = frame.tally["labels"][0].astype(np.int64)
        mean_iou[frame.sample] = mean_of_defined(ratio(correct, labelled + predicted - correct))
        accuracy[frame.sample] = ratio(correct.sum(), labelled.sum())
        columns = np.full(len(frame.truth), frame.sample), frame.truth, frame.predicted
        pairs.append(np.stack([*columns, frame.pixels])[:, frame.truth != NO_CLASS])
        objections += _objections(pairs[-1], labelled, names)
    samples, truth, predicted, pixels = np.concatenate(pairs, axis=1)
    scores = {"mIoU": mean_iou, "pixel_accuracy": accuracy}
    confusions = Confusions(samples, truth, predicted, pixels, "pixels")
    return Diagnosis(scores, 1 - accuracy, confusions, objections)


def _objections(pairs: Indices, labelled: Indices, names: Sequence[str]) -> Iterator[Objection]:
    """A large region that is most of its class in the frame, and is taken for one other class."""
    _, truth, predicted, pixels = pairs
    is_large = (pixels >= _LARGE * labelled.sum()) & (2 * pixels > labelled[truth])
    is_wrong = (truth != predicted) & (predicted != NO_CLASS)
    for sample, label, said, _ in pairs[:, is_large & is_wrong].T.tolist():
        yield sample, f"{names[said]}, not {names[label]}"
