"""The few sentences that lead an explanation. Each rests on a figure of its tables."""

from collections.abc import Iterator, Sequence

from gridrank.errors import count
from gridrank.explanations.explanation import (
    LOOSE,
    Change,
    ClassChange,
    Detection,
    ErrorType,
    Explanation,
    Headline,
)
from gridrank.report.explanation.words import Words, class_word, number, per_hundred, percent
from gridrank_kernels.coco.protocol import AT_THRESHOLD

_CLASSES_NAMED = 3
_CONFUSIONS_NAMED = 2
_MINOR = 0.2
"""A cause with less than this share of the loss, or a confusion beside the first, is minor."""


def sentences(explanation: Explanation, words: Words) -> list[str]:
    said = [*_gap(explanation, words)]
    if explanation.detection and explanation.errors:
        said += _operating_point(explanation.detection, words)
        said += _causes(explanation.detection, explanation.errors, explanation.headline, words)
    for part in (_classes, _confusions, _breakage, _labels):
        said += part(explanation, words)
    return [*said, *explanation.notes]


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _gap(explanation: Explanation, words: Words) -> Iterator[str]:
    headline, axis = explanation.headline, explanation.axis
    if axis and axis.bounds:
        spans = [f"{name} is {number(a)} to {number(b)}" for name, (a, b) in axis.bounds.items()]
        yield f"The images are cut into thirds by their {axis.name}: {_listed(spans)}."
    value = "undefined" if headline.value is None else number(headline.value)
    start = f"{_capital(words.place)}, {headline.key} is {value}"
    if words.theirs is None or headline.against is None:
        yield f"{start}."
        return
    start += f" {words.here}" if words.is_versus else ""
    yield f"{start}, against {number(headline.against)} {words.there}." + (
        " That difference may be noise." if headline.growth and not headline.beyond_noise else ""
    )


def _moves(name: str, change: Change) -> str:
    value, against = number(change.value, 2), number(change.against, 2)
    if change.value is None:
        return f"{name} is undefined"
    if change.against is None or value == against:
        return f"{name} {'is' if change.against is None else 'stays at'} {value}"
    if not change.beyond_noise:
        return f"{name} goes from {against} to {value}, which may be noise"
    return f"{name} {'rises' if change.growth > 0 else 'falls'} from {against} to {value}"


def _operating_point(detection: Detection, words: Words) -> Iterator[str]:
    threshold = detection.threshold
    origin = f"{'for' if words.is_versus else 'on'} {threshold.chosen_on}"
    chosen = f", chosen {origin}" if threshold.chosen_on else ""
    moves = _moves("recall", detection.recall), _moves("precision", detection.precision)
    yield f"At the score threshold {threshold.value}{chosen}, {moves[0]}, and {moves[1]}."
    if shift := detection.shift:
        how = "lower" if shift.threshold < threshold.value else "higher"
        yield (
            f"{_capital(words.here)}, the scores are {how} as a whole, which alone costs no ap. "
            f"So the errors there are counted from {shift.threshold}, where F1 is "
            f"{number(shift.f1, 2)} in place of {number(detection.f1.value, 2)}."
        )
    if detection.recall.value is None:
        wrong = detection.wrong
        other = f", against {number(wrong.against, 1)} {words.there}" * (words.theirs is not None)
        yield (
            f"There are no objects {words.place}. It has {number(wrong.value, 1)} wrong "
            f"detections for each image{other}."
        )


def _causes(
    detection: Detection, errors: dict[str, ErrorType], headline: Headline, words: Words
) -> Iterator[str]:
    def named(cause: str) -> str:
        if cause == LOOSE:
            overlap = detection.overlap
            figures = (
                f"a mean overlap of {number(overlap.value)}, against {number(overlap.against)}"
            )
        else:
            change = errors[cause].per_object
            figures = f"{per_hundred(change.value)} for every 100 objects"
            figures += f", against {per_hundred(change.against)}" * (change.against is not None)
        return f"{words.cause(cause)} ({figures})"

    if detection.recall.value is None:
        return
    if words.theirs is None:
        commonest = max(errors, key=lambda name: errors[name].per_object.value or 0.0)
        if errors[commonest].per_object.value:
            yield f"The commonest error is {named(commonest)}."
        return
    if real := [cause for cause in detection.causes if cause.beyond_noise]:
        first, *others = real
        what = named(first.name) + _above_all(detection, words)
        measure = headline.key if headline.key in AT_THRESHOLD else "ap"
        loss = "the loss" if measure == headline.key else "the loss in ap"
        if not headline.is_worse:
            yield f"Although its {headline.key} is no worse, there is a rise in {what}."
        elif first.share < _MINOR:
            yield f"There is a rise in {what}, which costs little {measure}."
        else:
            yield f"{'Most' if first.share > 0.5 else 'Part'} of {loss} is {what}."
        faint, missed = detection.faint, errors["missed"].per_object
        is_faint = faint.beyond_noise and 2 * faint.growth > missed.growth and not detection.shift
        if first.name == "missed" and is_faint:
            yield (
                f"They are mostly detected, with too low a score: {percent(faint.value)} of "
                f"objects are found only under the threshold, against {percent(faint.against)}."
            )
        if others := [cause for cause in others if cause.name != LOOSE or cause.share > _MINOR]:
            yield f"There is also a rise in {_listed([named(c.name) for c in others[:2]])}."
    else:
        yield "No single type of error has grown beyond noise."
    largest = max(detection.causes, key=lambda cause: cause.share, default=None)
    is_explained = bool(real) and real[0].share > 0.5
    if largest and largest.share > _MINOR and not (largest.beyond_noise or is_explained):
        yield f"The costliest rise is in {named(largest.name)}, and may be noise."


def _above_all(detection: Detection, words: Words) -> str:
    marked = [focus for focus in detection.focus if focus.stands_out]
    if not marked:
        return ""
    focus = max(marked, key=lambda f: (bool(f.size and f.name), f.growth_share - f.object_share))
    return f", above all {words.focus(focus)}"


def _classes(explanation: Explanation, words: Words) -> Iterator[str]:
    classes, measure = explanation.classes, explanation.class_measure
    if len(classes) < 2:
        return
    if words.theirs is None:
        weakest = [f"{class_word(c.name)} ({number(c.value)})" for c in classes[:_CLASSES_NAMED]]
        yield f"The lowest {measure} is that of {_listed(weakest)}. Their order may be noise."
        return
    if lost := [change for change in classes if change.beyond_noise][:_CLASSES_NAMED]:
        named = list(map(_with_scores, lost))
        share, verb = sum(c.share or 0.0 for c in lost), "s" * (len(lost) == 1)
        accounts = f"{_listed(named)} account{verb} for {percent(share)}"
        if len(lost) == len(classes):
            yield f"Every class loses {measure}: {_listed(named)}."
        elif not explanation.headline.is_worse:
            yield f"Even so, the {measure} is lower for {_listed(named)}."
        elif share < _MINOR:
            yield f"The loss in {measure} is spread over the classes: {accounts}."
        else:
            yield f"Of the loss in {measure} by class, {accounts}."
            yield from _gains(classes)
    elif (first := classes[0]).share:
        doubt = "was not tested for noise" if first.beyond_noise is None else "may be noise"
        yield f"The class that loses most {measure} is {class_word(first.name)}, and that {doubt}."
    if alone := sum(change.share is None for change in classes):
        yield (
            f"Of the {len(classes):,} classes, {alone:,} {'has' if alone == 1 else 'have'} a score "
            "on one side only, so the two scores are not over the same classes."
        )


def _with_scores(change: ClassChange) -> str:
    return f"{class_word(change.name)} ({number(change.value)} against {number(change.against)})"


def _gains(classes: Sequence[ClassChange]) -> Iterator[str]:
    """Without these, the named classes would seem to lose more than the whole score does."""
    gaining = [change for change in classes if change.share == 0]
    lost = sum(abs(change.growth) for change in classes if change.share)
    if sum(abs(change.growth) for change in gaining) > _MINOR * lost:
        most = _with_scores(max(gaining, key=lambda change: abs(change.growth)))
        yield f"Gains elsewhere offset some of that, above all in {most}. They may be noise."


def _confusions(explanation: Explanation, words: Words) -> Iterator[str]:
    confusions = explanation.confusions
    grown = [c for c in confusions if c.beyond_noise and c.growth > _MINOR * confusions[0].growth]
    shown = grown[:_CONFUSIONS_NAMED] or (confusions[:1] if not explanation.detection else [])
    for confusion in shown:
        predicted = confusion.predicted
        taken = f"taken for {class_word(predicted)}" if predicted else "given no class"
        said = (
            f"{_capital(words.here)}, {percent(confusion.value)} of {class_word(confusion.truth)} "
            f"{confusion.unit} are {taken}"
        )
        if confusion.against is None:
            yield f"{said}."
        else:
            doubt = "" if confusion.beyond_noise else " That may be noise."
            yield f"{said}, against {percent(confusion.against)} {words.there}.{doubt}"


def _breakage(explanation: Explanation, words: Words) -> Iterator[str]:
    if (found := explanation.breakage) is None:
        return
    doubt = found.broken != found.mended and not found.beyond_noise
    yield (
        f"{words.ours} breaks {found.broken:,} of the {count(found.samples, 'sample')}, and does "
        f"better on {found.mended:,}{', a difference that may be noise' * doubt}."
    )


def _labels(explanation: Explanation, words: Words) -> Iterator[str]:
    if suspects := explanation.label_errors:
        least, models = min(s.agreeing for s in suspects), suspects[0].models
        who = f"all {models}" if least == models else f"at least {least} of {models}"
        samples = count(len({suspect.id for suspect in suspects}), "sample")
        yield f"On {samples}, {who} leading models contradict the label alike. It may be wrong."
