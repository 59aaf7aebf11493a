"""Say several paths in one pattern: models as a glob with tags, and conditions as a tree."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from gridrank.discovery.project import Project
from gridrank.errors import InputError
from gridrank.models.sources import find_sources
from gridrank.readers.trees import CLEAN, CONDITION, SEVERITY, branches

_SPLIT = re.compile(r"(train|training|val|valid|validation|test|testing|dev)[\d_-]*", re.IGNORECASE)
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_TAGS = {"step": "(epoch|step|iter|checkpoint|(?<![a-z])ep)", "seed": "seed"}


def model_patterns(project: Project, paths: Sequence[Path]) -> list[str]:
    """Patterns that find exactly these models."""
    groups = defaultdict(list)
    for path in paths:
        parts = Path(project.relative(path)).parts
        groups[parts[0] if len(parts) > 1 else "", len(parts), path.suffix].append(path)
    return [pattern for group in groups.values() for pattern in _exact(project, group)]


def as_trees(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Paths that differ only in a condition's folder, and perhaps a severity's, by their tree."""
    left, trees = list(paths), {}
    for names in ((CONDITION, SEVERITY), (CONDITION,)):
        groups = defaultdict(list)
        for path in left:
            for start in range(1, len(path.parts) - len(names) + path.is_dir()):
                condition, *severity = path.parts[start : start + len(names)]
                if not _SPLIT.fullmatch(condition) and all(map(str.isdecimal, severity)):
                    groups[
                        Path(*path.parts[:start], *names, *path.parts[start + len(names) :])
                    ].append(path)
        for tree, members in sorted(groups.items(), key=lambda group: -len(group[1])):
            if len(members) > 1 and all(member in left for member in members):
                clean = Path(str(tree).replace(f"/{SEVERITY}", "").replace(CONDITION, CLEAN))
                members += [clean] * (clean in left and clean not in members)
                if _matches_only(tree, members):
                    trees[tree], left = members, [path for path in left if path not in members]
    return trees | {path: [path] for path in left}


def _matches_only(tree: Path, members: list[Path]) -> bool:
    """Beside `val/masks` and `val/depth`, `val/{condition}` would match `val/images` too."""
    try:
        return {branch.location for branch in branches(tree)} == set(members)
    except InputError:
        return False


def _exact(project: Project, paths: list[Path]) -> list[str]:
    """One pattern if that finds no other file, or else one for each kind of name."""
    names = [project.relative(path) for path in paths]
    if len(paths) == 1:
        return names
    skeletons = defaultdict(list)
    for path in paths:
        skeletons[_NUMBER.sub("0", path.name)].append(path)
    levels = zip(*(name.split("/") for name in names), strict=True)
    pattern = "/".join(_part(set(level), paths[0].suffix) for level in levels)
    for tag in (f"{{{tag}}}" for tag in _TAGS):  # a tag that stands twice must have one value
        before, found, after = pattern.rpartition(tag)
        pattern = before.replace(tag, "*") + found + after
    is_tagged = any(
        len(group) > 1 and "{step}" in _part({p.name for p in group}, "")
        for group in skeletons.values()
    )
    if not (is_tagged and len(skeletons) > 1) and _finds(project, pattern) == set(paths):
        return [pattern]
    if len(skeletons) == 1:
        return names
    return [pattern for group in skeletons.values() for pattern in _exact(project, group)]


def _part(names: set[str], suffix: str) -> str:
    """One level of a pattern. Where only numbers vary, they may be a step or a seed."""
    if len(names) == 1:
        return names.pop()
    pieces = [_NUMBER.split(name) for name in sorted(names)]
    if len({tuple(piece[::2]) for piece in pieces}) > 1:
        return "*" + suffix * all(name.endswith(suffix) for name in names)
    text = ""
    for values in zip(*pieces, strict=True):
        tags = (f"{{{t}}}" for t, word in _TAGS.items() if re.search(f"{word}[-_=]?$", text, re.I))
        tag = next(tags, "*")
        text += values[0] if len(set(values)) == 1 else "*" if tag in text else tag
    return text


def _finds(project: Project, pattern: str) -> set[Path]:
    try:
        sources = find_sources(pattern, project.root, "", required=False)
    except InputError:
        return set()
    return {Path(os.path.normpath(source.location)) for source in sources}
