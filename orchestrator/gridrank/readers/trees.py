"""Find the conditions of a folder tree, whose path has `{condition}` or `{severity}` in it."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gridrank.errors import InputError, check_utf8, log, some
from gridrank.readers import limits, templates

CONDITION, SEVERITY = "{condition}", "{severity}"
CLEAN = "clean"
CORRUPTED = "corrupted"
"""The one condition of a tree that has only severities."""

Severity = int | float | str


class Branch(NamedTuple):
    """The folder, file or glob of one condition, at one severity if the tree has those."""

    condition: str
    severity: Severity | None
    location: Path


def is_tree(path: Path) -> bool:
    return (CONDITION in str(path) or SEVERITY in str(path)) and not path.exists()


def as_glob(tree: Path) -> Path:
    return Path(str(tree).replace(CONDITION, "*").replace(SEVERITY, "*"))


def branches(tree: Path) -> list[Branch]:
    """In the order of their names and severities. A folder called `clean` needs no severity."""
    found = _matching(tree)
    if CONDITION in str(tree) and SEVERITY in tree.parts:
        clean = [branch for branch in found if branch.condition == CLEAN]
        found = [branch for branch in found if branch.condition != CLEAN]
        if len(clean) != 1 or isinstance(clean[0].severity, str):
            without_severity = Path(*(part for part in tree.parts if part != SEVERITY))
            clean = [b for b in _matching(without_severity) if b.condition == CLEAN]
        found = [branch._replace(severity=None) for branch in clean if found] + found
    if not found:
        raise InputError(f"{tree}: no folder or file matches it. Check the path.")
    if len(names := {branch.condition for branch in found}) > limits.CONDITIONS:
        raise InputError(
            f"{tree}: {len(names):,} conditions match, such as {some(sorted(names), 3)}, and the "
            f"limit is {limits.CONDITIONS}. Is {CONDITION} at the right level of the path?"
        )
    check_utf8(branch.location for branch in found)
    return found


def warn_of_uneven_severities(tree: object, found: list[Branch]) -> None:
    by_condition: dict[str, list[Severity]] = defaultdict(list)
    for condition, severity, _ in found:
        if severity is not None:
            by_condition[condition].append(severity)
    fullest = max(by_condition, key=lambda name: len(by_condition[name]), default="")
    if fewer := [n for n in by_condition if len(by_condition[n]) < len(by_condition[fullest])]:
        log.warning(
            f"{tree}: {fewer[0]!r} has the severities {some(by_condition[fewer[0]])}, and "
            f"{fullest!r} has {some(by_condition[fullest], 8)}. Each score is the mean over those "
            f"that are there. Check that the folders of {some(fewer)} are complete."
        )


def _matching(tree: Path) -> list[Branch]:
    fixed, template = templates.split_fixed(str(tree), Path())
    if others := {*templates.NAME.findall(template)} - {"condition", "severity"}:
        raise InputError(
            f"{tree}: {{{min(others)}}} has no meaning here. Use {CONDITION}, {SEVERITY} or *."
        )
    # `data/{condition}` means folders, and not the README beside them.
    wants_folders = not re.search(r"\.[^{}]+$|\*$", tree.name)
    paths: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for pieces in templates.matches(template, fixed, {}):
        values = {piece.name: piece.text for piece in pieces}
        path = fixed / "".join(piece.text for piece in pieces)
        if path.is_dir() or not wants_folders:
            paths[values.get("condition", CORRUPTED), values.get("severity", "")].append(path)
    found = []
    for (condition, severity), matched in paths.items():
        pattern = template.replace(CONDITION, condition).replace(SEVERITY, severity)
        is_one_folder = len(matched) == 1 and not glob.has_magic(tree.name)
        location = matched[0] if is_one_folder else fixed / pattern
        found.append(Branch(condition, severity_of(severity), location))
    return in_order(found)


def in_order(found: Iterable[Branch]) -> list[Branch]:
    return sorted(found, key=lambda b: (b.condition, isinstance(b.severity, str), b.severity or 0))


def severity_of(text: str) -> Severity | None:
    """A number if it is spelt as one would be, so that `fog-3` still names its files."""
    if re.fullmatch(r"0|[1-9]\d{0,8}", text):
        return int(text)
    is_decimal = re.fullmatch(r"\d{1,9}\.\d{1,9}", text) and str(float(text)) == text
    return float(text) if is_decimal else text or None
