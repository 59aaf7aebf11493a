"""Turn a caller's `where`, `select`, `replicates` and `reference` into what ranking takes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gridrank.config.study import select_rule, tag_names, tag_text
from gridrank.errors import InputError, some
from gridrank.rank.tags import Where
from gridrank.store.schema import Select

SelectArgument = str | Mapping[str, Any] | None
TagNames = str | Sequence[str] | None


def asked_study(
    select: SelectArgument, replicates: TagNames, reference: str | None = None
) -> dict[str, Any]:
    """The fields that replace those of the stored study. An empty value switches one off."""
    study: dict[str, Any] = {}
    if select is not None:
        rule = select_rule(select or None)
        study["select"] = rule and Select(*rule)
    if replicates is not None:
        study["replicates"] = tag_names(replicates, "replicates")
    if reference is not None:
        study["reference"] = reference or None
    return study


def asked_tags(where: Mapping[str, Any] | None) -> Where:
    if not isinstance(where, Mapping | None):
        raise InputError(f"where is {some([where])}. Give a mapping, such as {{'recipe': 'wide'}}.")

    def texts(value: Any) -> list[str]:
        several = isinstance(value, Iterable) and not isinstance(value, str)
        return list(map(tag_text, value if several else [value]))

    return {name: texts(value) for name, value in (where or {}).items()}
