"""Check plain data against a typed record, and word the failure for a user."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from gridrank.errors import InputError, some, suggest

_Record = TypeVar("_Record")


def convert(value: Any, record: type[_Record], source: object) -> _Record:
    try:
        return msgspec.convert(value, record)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at ")
        place = f", at {where.strip('`').removeprefix('$').lstrip('.')}" if where else ""
        advice = _found(value, where) if "missing required" not in problem else "Add it."
        if unknown := re.search(r"unknown field `(.*)`", problem):
            advice = suggest(unknown[1], sorted(set(_keys(msgspec.inspect.type_info(record)))))
        raise InputError(f"{source}{place}: {problem}. {advice}") from error


def _found(value: Any, where: str) -> str:
    """What stands at a path such as `$.conditions[0].name`."""
    try:
        for key, position in re.findall(r"\.(\w+)|\[(\d+)\]", where):
            value = value[key or int(position)]
    except (LookupError, TypeError):
        return "Correct it."
    return "Correct it." if isinstance(value, dict | list) else f"Replace {some([value])}."


def _keys(info: Any) -> Iterator[str]:
    for field in getattr(info, "fields", ()):
        yield field.encode_name
        yield from _keys(field.type)
    for inner in (*getattr(info, "types", ()), getattr(info, "item_type", None)):
        if inner is not None:
            yield from _keys(inner)
