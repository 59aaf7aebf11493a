"""The figures under an explanation's sentences."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gridrank.explanations.explanation import (
    LOOSE,
    Change,
    Detection,
    Explanation,
    LabelError,
    SampleReport,
    SizeRecall,
)
from gridrank.report.explanation.words import (
    CAUSES,
    Words,
    cell,
    noise,
    number,
    per_hundred,
    percent,
    share,
)
from gridrank.report.writeup import FigureTable
from gridrank.samples.views import CLEAN
from gridrank.suites.format import OVERALL

_ROWS = 8
_SCORES_ON_BOTH_SIDES = 4
"""With more pairs of columns, a terminal breaks the numbers across lines."""
_LONG_ID, _BESIDE_LONG_IDS = 24, 3
_DETECTION_COLUMNS = ("objects", "found")


def tables(explanation: Explanation, words: Words, most_samples: int) -> list[FigureTable]:
    maker = _Tables(explanation, words)
    made = [maker.scores()]
    if detection := explanation.detection:
        made += [maker.errors(detection), maker.focus(detection)]
    made += [maker.classes(), maker.confusions(), maker.samples(most_samples)]
    return [table for table in (*made, maker.label_errors(most_samples)) if table.rows]


def errors_of(scores: dict[str, Any]) -> str:
    """An image's errors at the threshold, as in `3 missed, 1 duplicate`."""
    return ", ".join(f"{scores[kind]} {kind}" for kind in CAUSES if scores.get(kind)) or "none"


def shown_scores(explanation: Explanation, names: Iterable[str]) -> list[str]:
    """A classifier's answer and confidence say enough, unless it is ranked by one of the others."""
    hidden = {"correct", "log_loss", "brier"} - {explanation.headline.key}
    return [name for name in dict.fromkeys(names) if name not in hidden]


def _counts(size: SizeRecall) -> str:
    counts = dict.fromkeys((size.objects, size.against_objects))
    return " and ".join(f"{objects:,}" for objects in counts if objects is not None)


def _names(samples: Sequence[SampleReport | LabelError]) -> dict[str, list[str]]:
    """The ids, and the files unless those say the same."""
    files = [sample.file_name or sample.id for sample in samples]
    stems = (file.rpartition(".")[0] for file in files)
    are_said = all(
        sample.id in (file, stem, stem.lstrip("0"))
        for sample, file, stem in zip(samples, files, stems, strict=True)
    )
    return {"sample": [sample.id for sample in samples]} | ({} if are_said else {"file": files})


def _rows(columns: dict[str, list[str]]) -> list[list[str]]:
    return [list(row) for row in zip(*columns.values(), strict=True)]


class _Tables:
    def __init__(self, explanation: Explanation, words: Words) -> None:
        self._explanation, self._words = explanation, words
        self._sides = [words.ours, *filter(None, [words.theirs])]
        self._has_two = len(self._sides) == 2

    def _pair(self, change: Change, shown: Callable[[float | None], str] = share) -> list[str]:
        both = [shown(change.value), shown(change.against), noise(change)]
        return both if self._has_two else both[:1]

    @property
    def _pair_titles(self) -> list[str]:
        return [*self._sides, "difference"] if self._has_two else self._sides

    def scores(self) -> FigureTable:
        e, note = self._explanation, ""
        counts = [f"{e.sample_count:,}", f"{e.against_sample_count or 0:,}", ""]
        rows = [
            ["samples", *counts[: len(self._pair_titles)]],
            [e.headline.key, *self._pair(e.headline, number)],
        ]
        if found := e.breakage:
            sides = Change(found.broken, found.mended, found.beyond_noise)
            rows.append(["samples worse than on the other side", *self._pair(sides, "{:,}".format)])
        if detection := e.detection:
            named = {key: getattr(detection, key) for key in ("precision", "recall", "f1")}
            sizes = detection.sizes if len(detection.sizes) > 1 else []
            named |= {f"recall of {s.size} objects ({_counts(s)})": s for s in sizes}
            named["found only under the threshold"] = detection.faint
            named["wrong detections for each image"] = detection.wrong
            named["mean overlap of those found"] = detection.overlap
            rows += [[name, *self._pair(change)] for name, change in named.items()]
            note = (
                f"From precision on, detections count from a score of {detection.threshold.value}, "
                "and are right from an overlap of 0.5."
            )
            if e.condition == OVERALL:
                note += " Those figures, and ap50 below, pool the images of all conditions."
        return FigureTable("Scores", ["", *self._pair_titles], rows, note)

    def errors(self, detection: Detection) -> FigureTable:
        sides, errors = len(self._sides), self._explanation.errors or {}
        rows = [
            [
                name,
                *self._pair(e.per_object, per_hundred),
                *map(share, (e.cost, e.against)[:sides]),
            ]
            for name, e in errors.items()
        ]
        ap50 = " and ".join(map(share, (detection.ap50.value, detection.ap50.against)[:sides]))
        counted = "at the threshold"
        if shift := detection.shift:
            counted = f"from {shift.threshold} {self._words.here}, and otherwise {counted}"
        return FigureTable(
            "Errors for every 100 objects, and what they cost",
            ["type", *self._pair_titles, *(f"cost: {side}" for side in self._sides)],
            rows if detection.recall.value is not None else [],
            f"Errors are counted {counted}. A cost is what ap50 ({ap50}) would gain if that "
            "type alone were mended, at all scores.",
        )

    def focus(self, detection: Detection) -> FigureTable:
        rows = [
            [
                self._words.focus(f),
                percent(f.object_share),
                *self._pair(f, per_hundred),
                percent(f.growth_share),
            ]
            for f in detection.focus
            if f.object_share < 1 and any(focus.stands_out for focus in detection.focus)
        ]
        return FigureTable(
            f"Where the {self._words.cause(detection.cause)} are" if detection.cause else "",
            ["", "share of objects", *self._pair_titles, "share of growth"],
            rows,
            "For every 100 objects of any kind.",
        )

    def classes(self) -> FigureTable:
        e = self._explanation
        shown = [c for c in e.classes if c.share] if self._has_two else e.classes
        # A real loss is shown even if rare classes have larger ones by chance.
        kept = sorted(shown, key=lambda change: not change.beyond_noise)[:_ROWS]
        rows = [
            [c.name, *self._pair(c), *[percent(c.share)] * self._has_two]
            for c in shown
            if c in kept
        ]
        alone = [c.name for c in e.classes if c.share is None and self._has_two]
        more = f" and {len(alone) - _ROWS:,} more" * (len(alone) > _ROWS)
        title = "Classes that lose most" if self._has_two else "Weakest classes"
        return FigureTable(
            f"{title}, by {e.class_measure}",
            ["class", *self._pair_titles, *["share of loss"] * self._has_two],
            rows if len(e.classes) > 1 else [],
            f"On one side only: {', '.join(alone[:_ROWS])}{more}." if alone else "",
        )

    def confusions(self) -> FigureTable:
        confusions = self._explanation.confusions
        if self._has_two:  # the largest are shown even if they may be noise
            by_growth = sorted(confusions, key=lambda confusion: -confusion.growth)
            kept = list(dict.fromkeys([*by_growth[: _ROWS // 2], *confusions]))[:_ROWS]
            confusions = [confusion for confusion in by_growth if confusion in kept]
        confusions = confusions[:_ROWS]
        return FigureTable(
            "Confusions that grew" if self._has_two else "Commonest confusions",
            ["true class", "taken for", *self._pair_titles],
            [[c.truth, c.predicted or "no class", *self._pair(c, percent)] for c in confusions],
            f"As a share of the true class's {confusions[0].unit}." if confusions else "",
            text_columns=2,
        )

    def samples(self, most: int) -> FigureTable:
        e = self._explanation
        samples = e.samples[:most]
        is_paired = any(sample.against is not None for sample in samples)
        columns = _names(samples)
        views = {sample.view for sample in samples}
        if len(views) > 1 or not views <= {CLEAN, e.condition}:
            columns["view"] = [sample.view for sample in samples]
        ours = self._score_columns([s.scores for s in samples])
        theirs = self._score_columns([s.against or {} for s in samples]) if is_paired else {}
        differing = [name for name, cells in ours.items() if theirs.get(name, cells) != cells]
        differing.sort(key=lambda name: name != e.headline.key)
        left_out = differing[_SCORES_ON_BOTH_SIDES:]
        if not e.detection and any(len(sample.id) > _LONG_ID for sample in samples):
            left_out = sorted(ours, key=lambda name: name != e.headline.key)[_BESIDE_LONG_IDS:]
        for name, cells in ours.items():
            if name in left_out:
                continue
            if name not in differing:
                columns[name] = cells
            else:
                columns[f"{name}: {self._words.ours}"] = cells
                columns[f"{name}: {self._words.theirs}"] = theirs[name]
        rows = _rows(columns)
        note = f"--emit json also has {', '.join(left_out)}." if left_out else ""
        return FigureTable(
            samples_title(samples, self._words), list(columns), rows, note, len(columns)
        )

    def _score_columns(self, scores: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
        if self._explanation.detection is None:
            names = shown_scores(self._explanation, (name for row in scores for name in row))
            return {name: [cell(row.get(name)) for row in scores] for name in names}
        columns = {name: [cell(row.get(name)) for row in scores] for name in _DETECTION_COLUMNS}
        if self._explanation.detection.cause == LOOSE:
            columns["overlap"] = [cell(row.get("overlap")) for row in scores]
        return columns | {"errors": [errors_of(row) if row else "-" for row in scores]}

    def label_errors(self, most: int) -> FigureTable:
        suspects = (self._explanation.label_errors or [])[:most]
        columns = _names(suspects) | {
            "the models see": [suspect.said for suspect in suspects],
            "models": [f"{suspect.agreeing} of {suspect.models}" for suspect in suspects],
        }
        return FigureTable("Likely label errors", list(columns), _rows(columns), "", len(columns))


def samples_title(samples: Sequence[SampleReport], words: Words) -> str:
    if samples and all(sample.broken for sample in samples):
        return f"Samples that {words.ours} broke"
    return f"Worst samples {words.here}"
