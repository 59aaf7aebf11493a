"""Give each row a label that no other row has."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from gridrank.store.records import Model


def distinct_labels(models: Sequence[Model]) -> list[str]:
    """Labels that clash gain the settings that differ, then their folders, then their keys."""
    settings = [dict(_flat(model.settings)) for model in models]
    namesakes = defaultdict(list)
    for model, own in zip(models, settings, strict=True):
        namesakes[model.label].append(own)
    varying = sorted(
        {
            key
            for group in namesakes.values()
            for key in set().union(*group)
            if len({own.get(key) for own in group}) > 1
        }
    )
    tails = ["".join(f" {key}={own[key]}" for key in varying if key in own) for own in settings]
    choices = [
        [name + tail for name in model.names] + [f"{model.label}{tail} #{model.key[:8]}"]
        for model, tail in zip(models, tails, strict=True)
    ]
    while True:
        times = Counter(own[0] for own in choices)
        clashing = [own for own in choices if times[own[0]] > 1 and len(own) > 1]
        if not clashing:
            return [own[0] for own in choices]
        for names in clashing:
            names.pop(0)


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif key == "_target_":
            yield prefix.rstrip(".") or "predictor", str(value).rpartition(".")[2]
        else:
            text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
            yield f"{prefix}{key}", value if isinstance(value, str) else text
