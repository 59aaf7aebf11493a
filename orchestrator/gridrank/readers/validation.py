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
        problem, place, found = failure(error, value)
        advice = "Correct it." if isinstance(found, dict | list) else f"Replace {some([found])}."
        advice = "Add it." if "missing required" in problem else advice
        if unknown := re.search(r"unknown field `(.*)`", problem):
            advice = suggest(unknown[1], sorted(set(_keys(msgspec.inspect.type_info(record)))))
        raise InputError(f"{source}{place and ', at '}{place}: {problem}. {advice}") from error


def failure(error: msgspec.ValidationError, value: Any) -> tuple[str, str, Any]:
    """The problem, its place such as `conditions[0].name`, and what `value` holds there."""
    problem, _, where = str(error).partition(" - at ")
    try:
        for key, position in re.findall(r"\.(\w+)|\[(\d+)\]", where):
            value = value[key or int(position)]
    except (LookupError, TypeError):  # the place leaves out the keys of a mapping
        value = {}
    return problem, where.strip("`").removeprefix("$").lstrip("."), value


def _keys(info: Any) -> Iterator[str]:
    for field in getattr(info, "fields", ()):
        yield field.encode_name
        yield from _keys(field.type)
    for inner in (*getattr(info, "types", ()), getattr(info, "item_type", None)):
        if inner is not None:
            yield from _keys(inner)
