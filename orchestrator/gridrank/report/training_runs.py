"""The training step that a label carries, and the runs that such labels form."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gridrank.digests import digest_value
from gridrank.rank.board import Entry
from gridrank.rank.labels import distinct_labels
from gridrank.store.schema import Model

_STEP = re.compile(
    r"(?<![a-z])(?:(?P<word>epoch|ep|steps?|checkpoint|ckpt|iter(?:ation)?)[ _=-]?"
    r"|model_(?=\d{6}))(?P<number>\d{1,15})(?P<thousands>k(?![a-z]))?(?!\d)",
    re.IGNORECASE,
)
# Lightning and Keras put a validation score after the step, which differs within a run.
_SCORE = re.compile(
    r"(?<=\*)(?:[_-](?:(?:val|loss|acc|map|ap|m?iou|f1|score)[a-z0-9_]*[=_-]?)?\d+\.\d+)+",
    re.IGNORECASE,
)


class TrainingStep(NamedTuple):
    unit: str
    number: int
    run: list[str]
    """The model's names, with `*` for the step."""


class TrainingRun(NamedTuple):
    """`points` are a step and a position among the entries, in the order of the steps."""

    name: str
    unit: str
    points: list[tuple[int, int]]


def step_of(entry: Entry) -> TrainingStep | None:
    """The step in a model's name. In `epoch=3-step=500` it is the last one."""
    names = entry.model.names
    shown = max((name for name in names if entry.label.startswith(name)), key=len, default="")
    for depth, part in enumerate(reversed(shown.split("/")), 1):
        if matches := list(_STEP.finditer(part)):
            last = matches[-1]
            unit = "epoch" if (last["word"] or "").lower().startswith("ep") else "step"
            number = int(last["number"]) * (1000 if last["thousands"] else 1)
            pattern = _SCORE.sub("", _STEP.sub(_starred, part))
            paths = [path for name in names if len(path := name.split("/")) >= depth]
            for path in paths:
                path[-depth] = pattern
            return TrainingStep(unit, number, ["/".join(path) for path in paths])
    return None


def training_runs(entries: Sequence[Entry]) -> list[TrainingRun]:
    """Models that differ only in their step, where there are two or more. The best run is first."""
    points: dict[str, list[tuple[int, int]]] = defaultdict(list)
    firsts: dict[str, tuple[Model, str]] = {}
    for position, entry in enumerate(entries):
        if step := step_of(entry):
            # The longest name, because a label shows its folder only where it would clash.
            key = digest_value(step.run[-1], entry.model.settings)
            points[key].append((step.number, position))
            first = Model(key, step.run, [], None, entry.model.settings)
            firsts.setdefault(key, (first, step.unit))
    kept = [first for key, first in firsts.items() if len(points[key]) > 1]
    names = distinct_labels([model for model, _ in kept])
    return [
        TrainingRun(name, unit, sorted(points[model.key]))
        for name, (model, unit) in zip(names, kept, strict=True)
    ]


def _starred(match: re.Match[str]) -> str:
    return match.string[match.start() : match.start("number")] + "*"
