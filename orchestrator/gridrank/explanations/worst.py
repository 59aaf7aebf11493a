"""The worst samples, and those that are worse than on the other side."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrank.explanations.explanation import Breakage, SampleReport
from gridrank.statistics.rates import Rate, RateTest
from gridrank.suites.scores import finite
from gridrank.tasks.family import TaskFamily
from gridrank_kernels import Floats, Indices


class ViewScores(NamedTuple):
    """`scores` and `loss` go with `samples`, which are in order."""

    view: str
    samples: Indices
    scores: Mapping[str, NDArray[Any]]
    loss: Floats
    """Higher is worse."""

    def row(self, sample: int) -> dict[str, Any] | None:
        place = int(np.searchsorted(self.samples, sample))
        if place == len(self.samples) or self.samples[place] != sample:
            return None
        values = {
            name: column[place : place + 1].tolist()[0] for name, column in self.scores.items()
        }
        return {name: finite(v) if isinstance(v, float) else v for name, v in values.items()}


class SampleRanking:
    """Each array has a row for each view of the explained side, and NaN for a sample not in it."""

    def __init__(
        self, task: TaskFamily, ours: Sequence[ViewScores], theirs: Sequence[ViewScores]
    ) -> None:
        """`theirs` is empty unless the other side has other predictions for the same samples."""
        self._task, self._ours = task, ours
        by_name = {scores.view: scores for scores in theirs}
        # Severities meet their like, and all of them meet the one clean view.
        self._theirs = [
            by_name.get(scores.view) or theirs[min(place, len(theirs) - 1)]
            for place, scores in enumerate(ours if theirs else ())
        ]
        self._loss, self._worsening = self._spread(ours, _loss), self._rise(_loss)

    def breakage(self, test: RateTest) -> Breakage | None:
        is_shared = np.isfinite(self._worsening).sum(axis=0) > 0
        if not is_shared.any():
            return None
        net = np.nansum(self._worsening, axis=0)
        is_clear = test.differs(Rate(net > 0, is_shared), Rate(net < 0, is_shared))
        return Breakage(int(is_shared.sum()), int((net > 0).sum()), int((net < 0).sum()), is_clear)

    def worst(
        self,
        most: int,
        unlisted_loss: float,
        blame: Callable[[ViewScores], Floats] | None = None,
    ) -> list[SampleReport]:
        """By how much worse than on the other side, if that has the sample, and then by loss.

        `blame` takes the place of the loss in the first. A sample that has not got worse
        is listed only if its loss is above `unlisted_loss`.
        """
        rise = self._rise(blame or _loss)
        if not np.isfinite(rise).any():
            rise = self._spread(self._ours, blame or _loss)
        sureness = self._spread(self._ours, lambda s: s.scores.get("confidence", 0 * s.loss))
        keys = [np.nan_to_num(key, nan=-np.inf) for key in (sureness, self._loss, rise)]
        views = np.lexsort(keys, axis=0)[-1]  # of equals, the strongest severity
        sureness, loss, rise = (key[views, np.arange(len(views))] for key in keys)
        order = np.lexsort((-sureness, -loss, -np.nansum(self._loss, axis=0), -rise))
        listed = order[(loss[order] > unlisted_loss) | (rise[order] > 0)][:most].tolist()
        return [self._report(sample, int(views[sample])) for sample in listed]

    def _report(self, sample: int, view: int) -> SampleReport:
        ours, names = self._ours[view], self._task.file_names
        found = self._task.ids[sample], names[sample] if names else None, ours.view
        against = self._theirs[view].row(sample) if self._theirs else None
        if against is None:
            return SampleReport(*found, ours.row(sample) or {})
        is_broken = bool(np.nansum(self._worsening[:, sample]) > 0)
        other_side = self._theirs[view].view, against, is_broken
        return SampleReport(*found, ours.row(sample) or {}, *other_side)

    def _rise(self, measure: Callable[[ViewScores], Floats]) -> Floats:
        before = self._spread(self._theirs, measure) if self._theirs else np.nan
        return self._spread(self._ours, measure) - before

    def _spread(
        self, views: Sequence[ViewScores], measure: Callable[[ViewScores], Floats]
    ) -> Floats:
        values = np.full((len(views), len(self._task.ids)), np.nan)
        for row, scores in zip(values, views, strict=True):
            row[scores.samples] = measure(scores)
        return values


def _loss(scores: ViewScores) -> Floats:
    return scores.loss


def mean_loss(sample_count: int, views: Sequence[ViewScores]) -> Rate:
    samples, loss = (
        np.concatenate(c) for c in zip(*((s.samples, s.loss) for s in views), strict=True)
    )
    samples, loss = samples[np.isfinite(loss)], loss[np.isfinite(loss)]
    return Rate(np.bincount(samples, loss, sample_count), np.bincount(samples, None, sample_count))
