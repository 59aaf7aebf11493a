"""Why a detector loses: its errors at one threshold, on one side against the other."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gridrank.explanations import detections
from gridrank.explanations.contrast import Contrast, fields
from gridrank.explanations.detections import Events, Objects
from gridrank.explanations.explanation import (
    LOOSE,
    Cause,
    Change,
    Detection,
    ErrorType,
    Focus,
    Shift,
    SizeRecall,
    Threshold,
)
from gridrank.explanations.sides import Side
from gridrank.explanations.worst import ViewScores
from gridrank.statistics.rates import Rate
from gridrank.suites.scores import finite
from gridrank.tasks.diagnosis import Confusions
from gridrank_kernels import Floats
from gridrank_kernels.coco.columns import Flags
from gridrank_kernels.coco.protocol import AREAS, AT_THRESHOLD, IOU_THRESHOLDS
from gridrank_kernels.coco.verdicts import HIT, KINDS, MISSED
from gridrank_kernels.subsets import mean_of_defined

_CAUSES = len(KINDS) + 1
_RATES = 4
_UNFOUND = ("classification", "localization", "missed")
_SIZES = AREAS[1:]
_CLASSES_IN_FOCUS = 3


class Detected(NamedTuple):
    """All of a side's views together."""

    objects: Objects
    events: Events
    costs: Floats
    """The AP50 and each type's cost, as means over the views."""
    views: list[ViewScores]

    @classmethod
    def of(cls, side: Side, threshold: float, costs: Floats | None = None) -> "Detected":
        """`costs` are the same at every threshold, so give them if they are known."""
        if costs is None:
            costs = mean_of_defined(np.array([*map(detections.costs_of, side.findings())]).T)
        objects, events, views = [], [], []
        for findings in side.findings():
            view_objects, view_events = detections.outcomes(findings, threshold)
            scores = detections.scores_by_sample(findings, view_objects, view_events)
            errors = np.sum([scores[name] for name in KINDS], axis=0)
            views.append(ViewScores(findings.view, findings.samples, scores, errors))
            objects.append(view_objects)
            events.append(view_events)
        return cls(detections.stacked(objects), detections.stacked(events), costs, views)

    @property
    def confusions(self) -> Confusions:
        """An object that is not found is no confusion, and only counts below the line."""
        samples, classes, answers = self.objects.samples, self.objects.classes, self.objects.answers
        predicted = np.where(answers < 0, classes, answers).astype(np.int64)
        ones = np.ones_like(samples)
        return Confusions(samples, classes.astype(np.int64), predicted, ones, "objects")


def _fit(overlaps: Floats) -> Floats:
    """The share of COCO's ten IoU thresholds at which each object counts as found."""
    return np.searchsorted(IOU_THRESHOLDS, overlaps, "right") / len(IOU_THRESHOLDS)


class Causes:
    def __init__(self, contrast: Contrast[Detected], class_names: Sequence[str]) -> None:
        self._contrast, self._names = contrast, class_names
        self._sum, self._change = contrast.by_sample, contrast.change
        self._counts = {
            name: self._change(functools.partial(self._per_object, kind), _CAUSES)
            for kind, name in enumerate(KINDS)
        }

    def errors(self) -> dict[str, ErrorType]:
        return {
            name: ErrorType(*self._costs(row), self._counts[name])
            for row, name in enumerate(KINDS, 1)
        }

    def detection(
        self, threshold: Threshold, shift: Shift | None, counted: Contrast[Detected], headline: str
    ) -> Detection:
        """`counted` has both sides at the threshold, whereas our own sides allow for the shift."""
        fit = self._change(lambda d: self._of_found(d, _fit(d.objects.overlaps)), _CAUSES)
        causes = self._by_count(headline) if headline in AT_THRESHOLD else self._by_cost(fit)
        first = next((cause.name for cause in causes if cause.beyond_noise), None)
        overlap = self._change(lambda d: self._of_found(d, d.objects.overlaps))
        # These are looked at together, and a threshold flatters the side that it was chosen on.
        change = functools.partial(counted.change, among=_RATES)
        return Detection(
            threshold=threshold,
            shift=shift,
            ap50=Change(*self._costs(0), None),
            precision=change(lambda d: Rate(self._events(d, HIT), self._detections(d))),
            recall=change(self._recall),
            f1=change(self._f1),
            wrong=change(self._wrong_per_image),
            overlap=Change(overlap.value, overlap.against, fit.beyond_noise),
            faint=change(self._faint),
            sizes=[size for name in _SIZES if (size := self._size(name, counted)).objects],
            causes=causes,
            focus=self._focus(KINDS.index(first)) if first in KINDS else [],
        )

    def quality(self, label: int | None, detected: Detected) -> Rate:
        """F1, with each hit weighed by its fit. Unlike AP, it does not rise as samples get few."""
        objects, events = detected.objects, detected.events
        ours = slice(None) if label is None else objects.classes == label
        said = events.kinds != MISSED if label is None else events.said == label
        fits = self._sum(objects.samples[ours], _fit(objects.overlaps[ours]))
        return Rate(2 * fits, self._sum(objects.samples[ours]) + self._sum(events.samples[said]))

    def _by_count(self, headline: str) -> list[Cause]:
        """At one threshold, an error is an object that is not found, a wrong detection or both."""
        losses = {}
        for name, change in self._grown().items():
            is_unfound, is_wrong = name in _UNFOUND, name != KINDS[MISSED]
            weights = {"recall": is_unfound, "precision": is_wrong, "f1": is_unfound + is_wrong}
            losses[name] = weights[headline] * change.growth
        return _ranked(self._grown(), losses, sum(losses.values()))

    def _grown(self) -> dict[str, Change]:
        return {name: change for name, change in self._counts.items() if change.growth > 0}

    def _by_cost(self, fit: Change) -> list[Cause]:
        """Counts say what is beyond noise, and costs what matters: a weak false alarm is cheap."""
        grown = self._grown()
        costs = {name: Change(*self._costs(KINDS.index(name) + 1), None) for name in grown}
        losses = {name: max(0.0, cost.growth) for name, cost in costs.items()}
        gap = max(0.0, -Change(*self._costs(0), None).growth)
        if missed := grown.get(KINDS[MISSED]):
            # TIDE books an object that has only weak detections under the errors of those. But a
            # low score need not cost AP, so faint objects answer only for what nothing else does.
            others = (losses[n] for n, c in grown.items() if c.beyond_noise and c is not missed)
            are_faint = 2 * self._change(self._faint).growth > missed.growth
            claimed = min(missed.growth, gap - are_faint * sum(others))
            losses[KINDS[MISSED]] = max(losses[KINDS[MISSED]], claimed)
        if fit.growth < 0:  # AP50 does not see this, and AP does
            recall = self._recall(self._contrast.sides[0]).value or 0.0
            grown[LOOSE], losses[LOOSE] = fit, -fit.growth * recall
            gap += losses[LOOSE]
        return _ranked(grown, losses, gap)

    def _costs(self, row: int) -> tuple[float | None, float | None]:
        value, *against = (finite(float(side.costs[row])) for side in self._contrast.sides)
        return value, next(iter(against), None)

    def _events(self, detected: Detected, kind: int) -> Floats:
        return self._sum(detected.events.samples[detected.events.kinds == kind])

    def _detections(self, detected: Detected) -> Floats:
        return self._sum(detected.events.samples[detected.events.kinds != MISSED])

    def _per_object(self, kind: int, detected: Detected) -> Rate:
        return Rate(self._events(detected, kind), self._sum(detected.objects.samples))

    def _recall(self, detected: Detected) -> Rate:
        return self._per_object(HIT, detected)

    def _faint(self, detected: Detected) -> Rate:
        return self._share(detected, detected.objects.is_faint)

    def _wrong_per_image(self, detected: Detected) -> Rate:
        images = self._sum(np.concatenate([view.samples for view in detected.views]))
        return Rate(self._detections(detected) - self._events(detected, HIT), images)

    def _f1(self, detected: Detected) -> Rate:
        hits, objects = self._recall(detected)
        return Rate(2 * hits, objects + self._detections(detected))

    def _share(self, detected: Detected, chosen: Flags, among: Flags | bool = True) -> Rate:
        samples, among = detected.objects.samples, np.broadcast_to(among, chosen.shape)
        return Rate(self._sum(samples[chosen & among]), self._sum(samples[among]))

    def _of_found(self, detected: Detected, values: Floats) -> Rate:
        samples, is_found = detected.objects.samples, detected.objects.overlaps > 0
        return Rate(self._sum(samples, values), self._sum(samples[is_found]))

    def _size(self, size: str, counted: Contrast[Detected]) -> SizeRecall:
        def recall(detected: Detected) -> Rate:
            objects = detected.objects
            return self._share(detected, objects.overlaps > 0, _within(objects, size, None))

        sides = counted.sides
        count, *against = (int(recall(s).denominators.sum()) // len(s.views) for s in sides)
        change = counted.change(recall, _RATES + len(_SIZES))
        return SizeRecall(*fields(change), size, count, next(iter(against), None))

    def _focus(self, kind: int) -> list[Focus]:
        """The sizes and classes on which the errors of this type have grown most."""

        def by_class(detected: Detected) -> Floats:
            classes = detected.events.classes[detected.events.kinds == kind]
            return np.bincount(classes, minlength=len(self._names)) / len(detected.objects.samples)

        focus_on = functools.partial(self._focus_on, kind)
        growth = np.subtract(*map(by_class, self._contrast.sides))
        labels = np.argsort(-growth, kind="stable")[: _CLASSES_IN_FOCUS * (len(self._names) > 1)]
        sizes = [focus_on(size, None) for size in _SIZES]
        found = [*sizes, *(focus_on(None, label) for label in labels.tolist())]
        for size in (focus.size for focus in sizes if focus.stands_out):
            if len(labels) and found[len(sizes)].stands_out:
                found.append(focus_on(size, int(labels[0])))
        return [focus for focus in found if focus.growth > 0]

    def _focus_on(self, kind: int, size: str | None, label: int | None) -> Focus:
        def beyond(share: float) -> Callable[[Detected], Rate]:
            """The errors on these objects, less that share of all errors of the type."""

            def rate(detected: Detected) -> Rate:
                every, objects = self._per_object(kind, detected)
                events = detected.events
                ours = (events.kinds == kind) & _within(events, size, label)
                return Rate(self._sum(events.samples[ours]) - share * every, objects)

            return rate

        among = len(_SIZES) + len(self._names)
        object_share = float(_within(self._contrast.sides[0].objects, size, label).mean())
        change, excess = (self._change(beyond(share), among) for share in (0.0, object_share))
        share = change.growth / self._counts[KINDS[kind]].growth
        stands_out = share > 0.5 and excess.growth > 0 and bool(excess.beyond_noise)
        name = None if label is None else self._names[label]
        return Focus(*fields(change), size, name, object_share, share, stands_out)


def _ranked(grown: dict[str, Change], losses: dict[str, float], gap: float) -> list[Cause]:
    real = sum(losses[name] for name, change in grown.items() if change.beyond_noise)
    causes = [
        Cause(name, min(1.0, losses[name] / max(gap, real)) if gap else 0.0, bool(c.beyond_noise))
        for name, c in grown.items()
    ]
    return sorted(causes, key=lambda c: (not c.beyond_noise, -c.share, -grown[c.name].growth))


def _within(things: Objects | Events, size: str | None, label: int | None) -> Flags:
    chosen: Flags = np.ones(len(things.samples), np.bool_)
    if size is not None:
        chosen &= things.sizes >> AREAS.index(size) & 1 == 1
    return chosen if label is None else chosen & (things.classes == label)
