"""What panoptic segmentation says of each frame: its scores, and what became of each segment."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gridrank.tasks.diagnosis import Confusions, Diagnosis, Objection
from gridrank_kernels import Indices
from gridrank_kernels.panoptic.segments import Flags, Matches, Outcomes, Segments

_LARGE = 0.02
"""Of a frame. A segment of this size, with the IoU below, was clearly seen as another class."""
_CLOSE = 0.8


class Frame(NamedTuple):
    sample: int
    truth: Segments
    is_crowd: Flags
    predicted: Segments
    matches: Matches

    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.truth, self.predicted, self.matches)

    def overlapping_classes(self) -> tuple[Indices, Indices]:
        """The true and the predicted class of each pair in `matches`."""
        matches = self.matches
        return self.truth.classes[matches.true], self.predicted.classes[matches.predicted]


def diagnose_frames(
    frames: Iterable[Frame], sample_count: int, names: Sequence[str], is_thing: Flags
) -> Diagnosis:
    from gridrank_kernels.panoptic.metrics import metrics, tally

    qualities = {key: np.full(sample_count, np.nan) for key in ("pq", "sq", "rq")}
    counts = np.zeros((3, sample_count), np.int64)
    pairs, objections = [np.empty((3, 0), np.int64)], list[Objection]()
    for frame in frames:
        alone, matches = tally({0: frame.outcomes()}, 1, is_thing), frame.matches
        for key, values in metrics(alone, np.ones((1, 1), np.bool_), list(qualities)).items():
            qualities[key][frame.sample] = values[0]
        fates = matches.is_match, matches.is_missed, matches.is_false
        counts[:, frame.sample] = [fate.sum() for fate in fates]
        said = np.full(len(frame.is_crowd), -1)
        said[matches.true] = frame.overlapping_classes()[1]
        columns = np.full(len(said), frame.sample), frame.truth.classes, said
        pairs.append(np.stack(columns)[:, ~frame.is_crowd])
        objections += _objections(frame, names)
    (samples, truth, predicted), times = np.unique(np.hstack(pairs), axis=1, return_counts=True)
    scores = {**qualities, **dict(zip(("matched", "missed", "false"), counts, strict=True))}
    confusions = Confusions(samples, truth, predicted, times, "segments")
    return Diagnosis(scores, confusions=confusions, objections=objections)


def _objections(frame: Frame, names: Sequence[str]) -> Iterator[Objection]:
    matches, (labels, said) = frame.matches, frame.overlapping_classes()
    is_large = frame.truth.areas[matches.true] >= _LARGE * frame.truth.runs.lengths.sum()
    is_clear = is_large & (matches.ious >= _CLOSE) & ~matches.is_match
    for text in {
        f"{names[said[n]]}, not {names[labels[n]]}": None for n in np.flatnonzero(is_clear)
    }:
        yield frame.sample, text
