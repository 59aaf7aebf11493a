"""Give each row a label that no other row has."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from gridrank.store.schema import Model


def distinct_labels(models: Sequence[Model]) -> list[str]:
    """Labels that clash gain the settings that differ, then an extension or folders, then a key.

    All models of one pattern gain the same, so that they are labelled alike.
    """
    tails = _tails(models, [model.label for model in models], [model.pattern for model in models])
    patterns = [model.pattern or index for index, model in enumerate(models)]
    extensions = defaultdict(set)
    for model, tail in zip(models, tails, strict=True):
        extensions[model.names[-1], tail].add(_extension(model))
    rows = list(zip(models, tails, patterns, strict=True))
    extended = {pattern for m, tail, pattern in rows if len(extensions[m.names[-1], tail]) > 1}
    ladders = [
        [name + _extension(model) * (pattern in extended) + tail for name in model.names]
        for model, tail, pattern in rows
    ]
    rungs = dict.fromkeys(patterns, 0)
    while True:
        steps = [(ladder, rungs[p], p) for ladder, p in zip(ladders, patterns, strict=True)]
        labels = [ladder[min(rung, len(ladder) - 1)] for ladder, rung, _ in steps]
        longest = defaultdict(set)
        for label, ladder in zip(labels, ladders, strict=True):
            longest[label].add(ladder[-1])
        climbing = {
            pattern
            for label, (ladder, rung, pattern) in zip(labels, steps, strict=True)
            if len(longest[label]) > 1 and rung + 1 < len(ladder)
        }
        if not climbing:
            times = Counter(labels)
            keyed = zip(labels, models, strict=True)
            return [f"{text} #{m.key[:8]}" if times[text] > 1 else text for text, m in keyed]
        for pattern in climbing:
            rungs[pattern] += 1


def short_labels(models: Sequence[Model]) -> list[str]:
    """The least that tells each model from the others. Commands accept these too."""
    names = [model.short_names or model.names for model in models]
    tails = _tails(models, [first for first, *_ in names], [None] * len(models))
    choices = [
        [name + tail for name in ladder] + [f"{ladder[0]}{tail} #{model.key[:8]}"]
        for model, ladder, tail in zip(models, names, tails, strict=True)
    ]
    while True:
        times = Counter(options[0] for options in choices)
        clashing = [options for options in choices if times[options[0]] > 1 and len(options) > 1]
        if not clashing:
            return [options[0] for options in choices]
        for options in clashing:
            options.pop(0)


def named(name: str, models: Sequence[Model], labels: Sequence[str]) -> list[int]:
    """The positions of the models that a user may mean: by label, else by its other forms."""
    return (
        [index for index, label in enumerate(labels) if label == name]
        or [index for index, label in enumerate(short_labels(models)) if label == name]
        or [index for index, m in enumerate(models) if name in (*m.names, *m.short_names)]
    )


def _tails(
    models: Sequence[Model], labels: Sequence[str], patterns: Sequence[str | None]
) -> list[str]:
    """For each model, the settings in which any of its pattern differs from a namesake."""
    settings = [_settings(model) for model in models]
    namesakes = defaultdict(list)
    for label, flat in zip(labels, settings, strict=True):
        namesakes[label].append(flat)
    differing = {label: varying(group) for label, group in namesakes.items()}
    keys: dict[str | None, set[str]] = defaultdict(set)
    for label, pattern in zip(labels, patterns, strict=True):
        keys[pattern].update(differing[label])
        keys[None].update(differing[label])  # a model of no known pattern could be of any
    return [
        "".join(f" {key}={flat[key]}" for key in sorted(keys[pattern]) if key in flat)
        for flat, pattern in zip(settings, patterns, strict=True)
    ]


def _extension(model: Model) -> str:
    """What the name of the model's file has beyond its label."""
    file = model.origins[0].rpartition("/")[2] if model.origins else ""
    rest = file.removeprefix(model.label.rpartition("/")[2])
    return rest if rest != file and rest.startswith(".") else ""


def varying(settings: Sequence[dict[str, str]]) -> list[str]:
    return [key for key in set().union(*settings) if len({s.get(key) for s in settings}) > 1]


def labels_by_key(models: Iterable[Model]) -> dict[str, str]:
    unique = {model.key: model for model in models}
    return dict(zip(unique, distinct_labels(list(unique.values())), strict=True))


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested settings as text under dotted keys."""
    flat: dict[str, str] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            flat[f"{prefix}{key}"] = text
    return flat


def _settings(model: Model) -> dict[str, str]:
    """The settings for a label. A target is shown by its last name, as `predictor=Detector`."""
    shown: dict[str, str] = {}
    for key, text in flatten(model.settings).items():
        owner, _, name = key.rpartition(".")
        is_target = name == "_target_"
        shown |= {owner or "predictor": text.rpartition(".")[2]} if is_target else {key: text}
    return shown
