"""Give each row a label that no other row has."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from gridrank.store.schema import Model


def distinct_labels(models: Sequence[Model]) -> list[str]:
    """Labels that clash gain the settings that differ, then their folders, then their keys."""
    settings = [_settings(model) for model in models]
    namesakes = defaultdict(list)
    for model, flat in zip(models, settings, strict=True):
        namesakes[model.label].append(flat)
    varying = sorted({key for group in namesakes.values() for key in _varying(group)})
    tails = ["".join(f" {key}={flat[key]}" for key in varying if key in flat) for flat in settings]
    choices = [
        [name + tail for name in model.names] + [f"{model.label}{tail} #{model.key[:8]}"]
        for model, tail in zip(models, tails, strict=True)
    ]
    while True:
        times = Counter(options[0] for options in choices)
        clashing = [options for options in choices if times[options[0]] > 1 and len(options) > 1]
        if not clashing:
            return [options[0] for options in choices]
        for names in clashing:
            names.pop(0)


def _varying(settings: list[dict[str, str]]) -> list[str]:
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
