"""The `classes` option, which classification and semantic segmentation share."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import msgspec

from gridrank.errors import InputError, some
from gridrank.readers import limits

ClassesOption = (
    Annotated[int, msgspec.Meta(ge=1, le=limits.CLASSES)]
    | Annotated[list[str | int], msgspec.Meta(min_length=1, max_length=limits.CLASSES)]
    | Annotated[dict[str, str], msgspec.Meta(min_length=1, max_length=limits.CLASSES)]
)
"""A count, a list of names, or each id's name."""


def sort_classes(ids: Iterable[str]) -> list[str]:
    """By value if all are whole numbers, else as text."""
    ordered = sorted(ids)
    if all(re.fullmatch(r"-?\d{1,18}", text) for text in ordered):
        ordered.sort(key=int)
    return ordered


def declared_classes(classes: ClassesOption) -> dict[str, str]:
    """Each class's id and name. A mapping is sorted, since a digest does not see its order."""
    if isinstance(classes, dict):
        return {key: classes[key] for key in sort_classes(classes)}
    names = list(map(str, range(classes) if isinstance(classes, int) else classes))
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"The option classes repeats {some(repeated)}. Name each class once.")
    return {name: name for name in names}
