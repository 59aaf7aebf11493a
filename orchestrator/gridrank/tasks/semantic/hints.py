"""Say why values are no class ids, with an option that really mends it."""

from collections.abc import Collection

from gridrank.tasks.semantic.legend import Legend, unknown_among
from gridrank.tasks.semantic.options import ReadingName

MEANINGS: dict[ReadingName, str] = {
    "mask": "hold black and white masks",
    "label-ids": "hold the label ids of the published files",
    "minus-one": "hold ids that are one too high",
    "plus-one": "hold ids that are one too low",
    "zero-based": "count the classes from 0",
    "as-labels": "hold the same values as the label files",
}
_MANY_GREYS = 3


def for_labels(legend: Legend, seen: set[int]) -> str:
    """`seen` are the values of a few label files, not all of which are known."""
    ids, unknown = legend.values.tolist(), unknown_among(seen, legend.true)
    values = sorted(seen - set(legend.ignored))
    ignore = f"Only if {unknown[0]} marks pixels that nobody labelled, declare it as ignore_label."
    if len(unknown) > 1:
        ignore = "Only a value that marks pixels that nobody labelled belongs in ignore_label."
    if len(ids) == 1 and seen <= {0, 255}:
        return (
            "A black and white mask has two classes, as the background is one. Set the options "
            "`classes: 2` and `label_map: {255: 1}`."
        )
    if legend.is_binary and len(seen) > _MANY_GREYS and max(seen) > 200:
        instead = " in place of label_map" * (legend.options.label_map is not None)
        return (
            "If these are black and white masks with grey edges, as JPEG or resizing leaves them, "
            f"set the option `threshold: {128 if max(seen) < 256 else 32768}`{instead}."
        )
    if legend.options.label_map is not None:
        return "Add it to label_map, or declare it as ignore_label."
    if legend.preset:
        return f"It is no value of {legend.preset.name}. Add it to label_map. {ignore}"
    if unknown == [ids[-1] + 1] and not legend.options.reduce_zero_label:
        return (
            f"If the files count the classes from {ids[0] + 1}, and 0 is unlabelled or unused, "
            "set the option `reduce_zero_label: true`. If it is one more class, add it to "
            f"classes. {ignore}"
        )
    if len(values) == len(ids) and (legend.is_binary or unknown != [255]):
        pairs = [f"{value}: {id_}" for value, id_ in zip(values, ids, strict=True) if value != id_]
        return (
            f"If the values {', '.join(map(str, values))} are the classes, in that order, set the "
            f"option `label_map: {{{', '.join(pairs)}}}`. {ignore}"
        )
    return f"Add it to classes, or give its class in label_map. {_or_stretched(unknown) or ignore}"


def for_absent(legend: Legend, labelled: Collection[int]) -> str:
    if legend.is_binary and 255 in legend.ignored and {*labelled} <= {0}:
        fix = f"put `label_map: {{255: {legend.values[1]}}}` in its place"
        return (
            "If these are masks of 0 and 255, `ignore_label: 255` leaves out the very objects, "
            f"and the scores are wrong: {'remove it' if legend.options.threshold else fix}."
        )
    return (
        "Such a class counts with an IoU of 0 for a model that predicts it anywhere. Check that "
        "the classes are numbered as in the files."
    )


def for_predictions(legend: Legend, values: Collection[int]) -> str:
    """`values` are those of one prediction, not all of which are class ids."""
    advice, offered = [], set()
    for name, table in legend.readings().items():
        fits = not unknown_among(values, table) and (name != "mask" or 127 < max(values) < 256)
        meant = tuple(table[list(values)].tolist())
        if fits and name in MEANINGS and meant not in offered:
            offered.add(meant)
            advice.append(f"If the predictions {MEANINGS[name]}, set `prediction_map: {name}`.")
    unknown = unknown_among(values, legend.predicted)
    mapped = ": label_map is for the ground truth alone" * (legend.options.label_map is not None)
    advice.append(f"{'Otherwise predict' if advice else 'Predict'} class ids{mapped}.")
    if len(unknown) == 1:
        option = f"`prediction_map: {{{unknown[0]}: null}}`"
        advice.append(f"If {unknown[0]} means no class, set the option {option}.")
    return " ".join([*advice, _or_stretched(unknown) * (not offered)]).strip()


def _or_stretched(unknown: list[int]) -> str:
    said = "If the values were stretched for display, as by matplotlib, save the ids themselves."
    return said if len(unknown) > _MANY_GREYS and unknown[-1] >= 255 else ""
