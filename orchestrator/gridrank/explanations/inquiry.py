"""From what a user asks to an explanation: choose its sides, and add what other models say."""

from dataclasses import dataclass

from msgspec.structs import replace

from gridrank.errors import InputError
from gridrank.explanations.axes import along_axes
from gridrank.explanations.explainer import Explainer
from gridrank.explanations.explanation import Axis, Explanation
from gridrank.explanations.findings import Examiner
from gridrank.explanations.images import SuiteImages
from gridrank.explanations.label_errors import label_errors
from gridrank.explanations.row import StoredRow
from gridrank.explanations.sides import Conditions, Side, conditions_of
from gridrank.explanations.threshold import choose_threshold
from gridrank.suites.format import OVERALL


@dataclass(frozen=True)
class Question:
    condition: str | None
    against: str | None
    axis: str | None
    threshold: float | None
    samples: int


def explain_row(row: StoredRow, question: Question, images: SuiteImages) -> Explanation:
    """A suite of one condition is cut by what can be measured in its images, if it has any."""
    examiner, evaluation, notes = Examiner(row), row.entry.evaluation, []
    known = conditions_of(examiner)
    if question.axis or (
        len(known.every) == 1 and question.condition not in (*known.every, OVERALL)
    ):
        try:
            known, evaluation = along_axes(row, question.axis, images)
        except InputError as error:
            if question.axis or question.condition or question.against:
                raise
            notes.append(f"There is no second condition to compare with. {error}")
    side, against = known.pair(examiner, evaluation, question.condition, question.against)
    explanation = _explained(side, against, known.choices(against), question, notes)
    return replace(explanation, axis=_axis(known, side.name))


def explain_versus(reference: StoredRow, candidate: StoredRow, question: Question) -> Explanation:
    if question.against or question.axis:
        raise InputError(
            "`versus` compares two models in one condition. Drop `against` and `axis`."
        )
    if reference.entry.model.key == candidate.entry.model.key:
        raise InputError(f"Both names are {reference.entry.label}. Name two models.")
    examiners = Examiner(candidate), Examiner(reference)
    known = conditions_of(examiners[0])
    name = question.condition or (OVERALL if len(known.counted) > 1 else known.counted[0])
    side, against = (known.side(e, e.row.entry.evaluation, name) for e in examiners)
    scores = len(known.every) + (len(known.counted) > 1)  # as many as `compare` allows for
    return _explained(side, against, scores, question, [])


def explain_conditions(row: StoredRow, samples: int) -> dict[str, Explanation]:
    """Each condition as `explain_row` gives it, without the other models' bundles."""
    examiner, evaluation, found = Examiner(row), row.entry.evaluation, {}
    known = conditions_of(examiner)
    pairs = [known.pair(examiner, evaluation, name, None) for name in known.every]
    for side, _ in pairs:
        side.announce()
    for side, against in pairs:
        threshold = choose_threshold(side, against, None)
        explainer = Explainer(side, against, known.choices(against))
        found[side.name] = explainer.explanation(threshold, samples)
    return found


def _explained(
    side: Side, against: Side | None, choices: int, question: Question, notes: list[str]
) -> Explanation:
    sides = [side, against] if against else [side]
    for each in sides:
        each.announce()
    threshold = choose_threshold(side, against, question.threshold)
    explanation = Explainer(side, against, choices).explanation(threshold, question.samples)
    for entry in {
        each.examiner.row.entry.label: each.examiner.row.entry for each in sides
    }.values():
        if entry.outdated:
            notes.append(f"The result of {entry.label} is outdated: {entry.outdated}.")
    suspects = label_errors(sides)
    return replace(explanation, label_errors=suspects, notes=[*explanation.notes, *notes])


def _axis(known: Conditions, condition: str) -> Axis | None:
    if (axis := known.axes.get(condition)) is None:
        return None
    names = (name for name in known.bounds if known.axes.get(name) == axis)
    return Axis(axis, {name: known.bounds[name] for name in names})
