"""Nested settings as dotted keys."""

from collections.abc import Mapping
from typing import Any

import msgspec


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            flat[f"{prefix}{key}"] = text
    return flat
