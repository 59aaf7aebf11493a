"""Users' text as the page gets it. Names are never keys, so that none can clash with ours."""

from collections.abc import Mapping
from typing import Any

import msgspec

from gridrank.errors import printable
from gridrank.rank.labels import flatten
from gridrank.store.schema import Tags


def shown(text: str) -> str:
    return text if text.isprintable() else printable(text)


def sparse(**fields: Any) -> dict[str, Any]:
    """Without the fields that say nothing, which would only make each row longer."""
    return {name: value for name, value in fields.items() if value or type(value) is float}


class Records:
    """Settings, tags and provenance, which models share. Each is written once, and numbered."""

    def __init__(self) -> None:
        self.flat: list[list[tuple[str, str]]] = []
        self._numbers: dict[bytes, int] = {}

    def number(self, record: Mapping[str, Any]) -> int:
        number = self._numbers.setdefault(msgspec.json.encode(record), len(self.flat))
        if number == len(self.flat):
            self.flat.append([(shown(k), shown(v)) for k, v in flatten(record).items()])
        return number

    def tags(self, *sets: Tags) -> list[int]:
        """A row has several sets if several files have its bytes."""
        return [self.number(tags) for tags in sets if tags]
