"""How the COCO documents and their text forms are spelt."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec


def json_line(document: Any) -> str:
    """One line with no blanks and keys in their given order: the same bytes on any machine."""
    return msgspec.json.encode(_spelt(document)).decode() + "\n"


def float_text(value: float) -> str:
    """The shortest digits that read back, positional down to 1e-5, as serde_json writes them."""
    digits, _, exponent = repr(value).partition("e")
    if exponent == "-05":
        return format(Decimal(repr(value)), "f")
    return f"{digits}e{int(exponent):+}" if exponent else digits


def text_table(header: Sequence[str], rows: Sequence[Sequence[str | float | None]]) -> str:
    """Names to the left and numbers to the right. An undefined number is a dash."""
    lines = [header, *([_cell(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = ["<" if isinstance(cell, str) else ">" for cell in (rows[0] if rows else header)]
    template = "  ".join(f"{{:{a}{width}}}" for a, width in zip(aligns, widths, strict=True))
    return "".join(template.format(*line).rstrip() + "\n" for line in lines)


def _cell(value: str | float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _spelt(value: Any) -> Any:
    if isinstance(value, float):
        return msgspec.Raw(float_text(value))
    if isinstance(value, dict):
        return {key: _spelt(item) for key, item in value.items()}
    return list(map(_spelt, value)) if isinstance(value, list) else value
