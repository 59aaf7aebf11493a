"""Put an explanation together from its two sides."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gridrank.explanations import classes
from gridrank.explanations.contrast import Contrast
from gridrank.explanations.explanation import (
    LOOSE,
    Change,
    ClassChange,
    Detection,
    ErrorType,
    Explanation,
    Headline,
    Threshold,
)
from gridrank.explanations.sides import Side
from gridrank.explanations.worst import SampleRanking, ViewScores, mean_loss
from gridrank.statistics import inference
from gridrank.statistics.rates import RateTest
from gridrank.statistics.spread import Spread
from gridrank.tasks.diagnosis import Confusions
from gridrank_kernels import Floats
from gridrank_kernels.coco.protocol import AT_THRESHOLD

_ABOUT_AS_MANY = 1.25
_SECOND_CHANCE = 10
"""A gap that the board's test has not found must pass one that is this many times as strict."""
_BY_SAMPLE = ("accuracy", "top5_accuracy", "log_loss", "brier")
"""In these a class weighs as much as it has samples. In the others, all weigh the same."""


@dataclass
class _Evidence:
    """What the bundles show. Each list has an item for each side."""

    views: list[list[ViewScores]]
    confusions: list[Confusions]
    overall: Change
    """Of a measure that a small set does not flatter. Higher is better."""
    class_change: Callable[[int, int], Change] | None = None
    flawless: float = 0.0
    errors: dict[str, ErrorType] | None = None
    detection: Detection | None = None


class Explainer:
    def __init__(self, side: Side, against: Side | None, choices: int) -> None:
        """`choices` is how many pairs of sides there were to pick from."""
        self._side, self._against, self._choices = side, against, choices
        self._sides = [side, against] if against else [side]
        self._suite = suite = side.examiner.row.suite
        self._test = RateTest(suite.scoring.groups, choices)
        self._contrast = functools.partial(
            Contrast, test=self._test, sample_count=len(suite.task.ids)
        )

    def explanation(self, threshold: Threshold | None, most_samples: int) -> Explanation:
        side, against, names = self._side, self._against, self._suite.scoring.class_names
        evidence = self._of_detections(threshold) if threshold else self._of_samples()
        is_versus = against is not None and against.examiner is not side.examiner
        has_twins = against is not None and (is_versus or side.views.keys() != against.views.keys())
        ours, theirs = evidence.views[0], evidence.views[-1] if has_twins else []
        ranking = SampleRanking(self._suite.task, ours, theirs)
        changes, confusions = self._classes(evidence), self._contrast(evidence.confusions)
        headline = self._headline(evidence, changes)
        model = (against if against and is_versus else side).examiner.row.entry
        unlisted_loss = np.inf if is_versus else evidence.flawless  # then only what it broke
        return Explanation(
            suite=self._suite.board.suite.reference,
            task=self._suite.scoring.task,
            model=model.label,
            model_key=model.model.key,
            versus=side.examiner.row.entry.label if is_versus else None,
            condition=side.name,
            against=against.name if against else None,
            sample_count=len(side.samples),
            against_sample_count=len(against.samples) if against else None,
            headline=headline,
            class_measure=side.evaluation.class_measure,
            classes=changes,
            confusions=classes.grown_confusions(confusions, names) if confusions.sides else [],
            errors=evidence.errors,
            detection=evidence.detection,
            breakage=ranking.breakage(self._test),
            samples=ranking.worst(most_samples, unlisted_loss, _blame(evidence, headline)),
            notes=list(self._notes(headline, threshold)),
        )

    def _of_detections(self, threshold: Threshold) -> _Evidence:
        from gridrank.explanations.causes import Causes, Detected  # loads numba
        from gridrank.explanations.detections import shift_of

        sides = counted = [Detected.of(side, threshold.value) for side in self._sides]
        headline, shift = self._suite.board.metric.key, None
        if self._against and headline not in AT_THRESHOLD:
            shift = shift_of(self._side, self._against, threshold.value)
        if shift:
            sides = [Detected.of(self._side, shift.threshold, counted[0].costs), counted[1]]
        has_classes = self._side.evaluation.class_measure is not None
        contrast = self._contrast(sides)
        causes = Causes(contrast, self._suite.scoring.class_names if has_classes else [""])
        return _Evidence(
            views=[side.views for side in sides],
            confusions=[side.confusions for side in sides],
            overall=contrast.change(functools.partial(causes.quality, None)),
            class_change=lambda label, among: contrast.change(
                functools.partial(causes.quality, label), among
            ),
            errors=causes.errors(),
            detection=causes.detection(threshold, shift, self._contrast(counted), headline),
        )

    def _of_samples(self) -> _Evidence:
        metric, sample_count = self._suite.board.metric, len(self._suite.task.ids)
        views: list[list[ViewScores]] = []
        confusions, has_loss = [], True
        for side in self._sides:
            views.append([])
            parts = []
            for findings in side.findings():
                diagnosis, scores = findings.diagnosis, findings.of(findings.diagnosis.scores)
                is_own_loss = metric.sign < 0 and metric.key in scores  # as the log loss is
                if has_loss := diagnosis.loss is not None and not is_own_loss:
                    loss = np.asarray(diagnosis.loss, np.float64)[findings.positions]
                else:
                    undefined = np.full(len(findings.samples), np.nan)
                    loss = -metric.sign * scores.get(metric.key, undefined).astype(np.float64)
                views[-1].append(ViewScores(findings.view, findings.samples, scores, loss))
                parts += [found] if (found := findings.confusions()) else []
            confusions += [classes.joined(parts)] if parts else []
        loss_change = self._contrast(views).change(functools.partial(mean_loss, sample_count))
        overall = Change(loss_change.against, loss_change.value, loss_change.beyond_noise)
        best = metric.range[metric.sign > 0] if metric.range else metric.sign * np.inf
        evidence = _Evidence(views, confusions, overall)
        evidence.flawless = 0.0 if has_loss else -metric.sign * best
        if confusions and (measure := self._side.evaluation.class_measure) in ("iou", "recall"):
            contrast = self._contrast(confusions)
            evidence.class_change = lambda label, among: contrast.change(
                functools.partial(classes.class_rate, contrast, label, measure == "iou"), among
            )
        return evidence

    def _classes(self, evidence: _Evidence) -> list[ClassChange]:
        names, side, task = self._suite.scoring.class_names, self._side, self._suite.task
        values = [np.array(s.evaluation.by_class.get(s.name, []), float) for s in self._sides]
        if not all(len(row) == len(names) > 0 for row in values):
            return []
        signs = {metric.key: metric.sign for metric in task.metric_list}
        weights: Floats = np.full(
            len(names), float(signs.get(side.evaluation.class_measure or "", 1))
        )
        if evidence.confusions and self._suite.board.metric.key in _BY_SAMPLE and self._against:
            weights *= np.bincount(evidence.confusions[0].truth, minlength=len(names))

        def has_lost(label: int, among: int) -> bool | None:
            if evidence.class_change is None:
                return None
            change = evidence.class_change(label, among)
            return bool(change.beyond_noise) and change.growth < 0

        return classes.class_changes(values, names, weights, has_lost)

    def _headline(self, evidence: _Evidence, changes: Sequence[ClassChange]) -> Headline:
        metric, side, against = self._suite.board.metric, self._side, self._against
        value, other = side.value, against.value if against else None
        if against is None or value is None or other is None:
            return Headline(value, other, None, metric.key, metric.direction)
        gap = metric.sign * (value - other)
        is_clear = bool(evidence.overall.beyond_noise) and evidence.overall.growth * gap > 0
        theirs, ours = (Spread(each.noise, {}, None) for each in (against, side))
        on_board = self._board_verdict()
        tests = self._choices * (_SECOND_CHANCE if on_board is False else 1)
        if interval := inference.difference(theirs, ours, None, value - other, metric, tests):
            # AP and mIoU rise as samples get few, so a smaller set's lead needs a second witness.
            worse, better = (side, against) if gap < 0 else (against, side)
            is_fair = len(worse.samples) <= _ABOUT_AS_MANY * len(better.samples)
            has_witness = is_clear or (gap < 0 and any(change.beyond_noise for change in changes))
            is_clear = interval[0] * interval[1] > 0 and (is_fair or has_witness)
        if on_board is not None:
            # Of two conditions, the board has tested this very gap. Of more, it asks for more.
            is_clear = on_board or (is_clear and len(self._suite.board.counted) > 2)
        return Headline(value, other, is_clear, metric.key, metric.direction)

    def _board_verdict(self) -> bool | None:
        """If the sides are the weakest and strongest conditions, whether the weakest is real."""
        entry, counted = self._side.examiner.row.entry, self._suite.board.counted
        if self._against is None or self._side.evaluation is not entry.evaluation:
            return None
        values = [value for name in counted if (value := entry.conditions[name]) is not None]
        best = max(values, key=lambda value: self._suite.board.metric.sign * value, default=None)
        is_strongest = self._against.name in counted and self._against.value == best
        is_weakest = self._side.name == entry.worst[0] != self._against.name
        if entry.hardest is None or not (is_weakest and is_strongest):
            return None
        if entry.hardest.p > inference.ALPHA:
            return False
        return entry.hardest.condition == self._side.name or None

    def _notes(self, headline: Headline, threshold: Threshold | None) -> Iterator[str]:
        if headline.beyond_noise and self._board_verdict() is False:
            yield "This gap is beyond noise, but which condition is the weakest may be noise."
        own = self._suite.scoring.options.get("score_threshold")
        if threshold and headline.key in AT_THRESHOLD and threshold.value != own:
            yield f"The score itself is at the suite's threshold {own}, and all else at the other."


def _blame(evidence: _Evidence, headline: Headline) -> Callable[[ViewScores], Floats] | None:
    """For detection, an image's errors beyond those that its objects would have had anyway.

    If one cause stands out in a loss, only that counts.
    """
    detection, errors = evidence.detection, evidence.errors
    if detection is None or errors is None or len(evidence.views) < 2:
        return None
    cause = detection.cause if headline.is_worse else None
    if cause == LOOSE:
        usual = detection.overlap.against or 0.0
        return lambda view: view.scores["found"] * np.nan_to_num(usual - view.scores["overlap"])
    kinds = [cause] if cause else list(errors)
    rate = sum(errors[kind].per_object.against or 0.0 for kind in kinds)
    return lambda view: sum(view.scores[kind] for kind in kinds) - rate * view.scores["objects"]
