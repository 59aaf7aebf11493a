"""Which of an explanation's samples are pictured, and what is said under each."""

from collections.abc import Sequence

from gridrank.explanations.explanation import LOOSE, Explanation, LabelError, SampleReport
from gridrank.explanations.images import SuiteImages
from gridrank.explanations.row import StoredRow
from gridrank.report.explanation.tables import errors_of, samples_title, shown_scores
from gridrank.report.explanation.words import Words, cell
from gridrank.report.pictures import Shown, Wanted, gallery
from gridrank.report.writeup import Gallery
from gridrank.samples.views import CLEAN
from gridrank.tasks.coco.diagnosis import CONFIDENT


def galleries(
    explanation: Explanation, rows: Sequence[StoredRow], images: SuiteImages, most: int
) -> list[Gallery]:
    """`rows` are the model and, after it, the one that it is `versus`."""
    words, samples = Words(explanation), explanation.samples[:most]
    position = {sample_id: place for place, sample_id in enumerate(rows[0].suite.task.ids)}
    detection = explanation.detection
    threshold = detection.threshold.value if detection else 0.0
    our_threshold = detection.shift.threshold if detection and detection.shift else threshold

    def label(side: str | None, view: str) -> str:
        if words.is_versus:
            return str(side) if view in (CLEAN, explanation.condition) else f"{side}, {view}"
        return str(side) if view == CLEAN else view

    def worst(sample: SampleReport) -> Wanted:
        sides = [Shown(label(words.ours, sample.view), rows[-1], sample.view, our_threshold)]
        said = _scores(explanation, sample.scores)
        if (view := sample.against_view) and sample.against is not None:
            sides.insert(0, Shown(label(words.theirs, view), rows[0], view, threshold))
            said = f"{_scores(explanation, sample.against)} {words.there}; {said} {words.here}"
        return Wanted(f"{_name(sample)}: {said}.", position[sample.id], sides)

    def suspect(error: LabelError) -> Wanted:
        caption = f"{_name(error)}: {error.agreeing} of {error.models} models see {error.said}."
        shown = Shown(explanation.model, rows[0], error.view, min(threshold, CONFIDENT))
        return Wanted(caption, position[error.id], [shown])

    wanted = {
        samples_title(samples, words): list(map(worst, samples)),
        "Likely label errors": list(map(suspect, (explanation.label_errors or [])[:most])),
    }
    return [gallery(title, shown, images) for title, shown in wanted.items() if shown]


def _name(sample: SampleReport | LabelError) -> str:
    return sample.file_name or sample.id


def _scores(explanation: Explanation, scores: dict[str, object]) -> str:
    if explanation.detection:
        found = f"{scores['found']} of {scores['objects']} found"
        if explanation.detection.cause == LOOSE and scores["found"]:
            found += f" with a mean overlap of {cell(scores['overlap'])}"
        return f"{found} (errors: {errors_of(scores)})"
    return ", ".join(f"{name} {cell(scores[name])}" for name in shown_scores(explanation, scores))
