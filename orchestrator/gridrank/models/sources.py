"""Find checkpoints and prediction files from a glob, a list, or a mapping of label to path."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gridrank.errors import InputError, check_utf8, some
from gridrank.models import hub
from gridrank.readers.folders import matching
from gridrank.readers.text import stem

MODEL, CONDITION = "{model}", "{condition}"


@dataclass
class Source:
    """Where one model's files are. `paths` are by condition, or under None for all of them."""

    location: str
    names: list[str]
    paths: dict[str | None, Path] = field(default_factory=dict)
    origin: str | None = None
    """The name under which a later model replaces this one, if that is not the location."""


def find_sources(
    value: object, folder: Path, key: str, required: bool, other_files: Collection[Path] = ()
) -> list[Source]:
    """`other_files` belong to the suite, and are passed over if a glob catches them."""
    sources = {}
    for label, pattern in _patterns(value, key):
        found = list(_matches(pattern, folder, labelled=label is not None))
        found = [s for s in found if s.paths.get(None) not in other_files]
        if required and not found:
            raise InputError(f"{key}: nothing matches {pattern!r} in {folder}. Check the path.")
        if label is not None and len(found) > 1:
            raise InputError(f"{key}.{label}: {pattern!r} matches several models. Name one.")
        for source in found:
            check_utf8(source.paths.values())
            source.names = source.names if label is None else [label]
            sources[source.location] = source
    return list(sources.values())


def _patterns(value: object, key: str) -> list[tuple[str | None, str]]:
    items = value if isinstance(value, list) else [value]
    pairs: list[tuple[str | None, object]] = []
    for item in items:
        if isinstance(item, Mapping):
            pairs += [(str(label), pattern) for label, pattern in item.items()]
        else:
            pairs.append((None, item))
    if not pairs or not all(isinstance(pattern, str) and pattern for _, pattern in pairs):
        raise InputError(f"{key} is {some([value])}. Give a glob, a list of paths, or label: path.")
    return [(label, str(pattern)) for label, pattern in pairs]


def _matches(pattern: str, folder: Path, labelled: bool) -> Iterator[Source]:
    if pattern.startswith(hub.SCHEME):
        yield Source(pattern, [])
        return
    pattern = os.path.normpath(os.path.expanduser(pattern))
    if (folder / pattern).exists():
        yield _single(folder / pattern)
    elif MODEL in pattern or CONDITION in pattern:
        yield from _from_template(pattern, folder)
    else:
        paths = [folder / name for name in matching(pattern, folder)]
        if labelled and len(paths) > 1 and all(path.is_dir() for path in paths):
            # One model's label maps, spread over several folders.
            yield Source(str(folder / pattern), [], {None: folder / pattern})
        else:
            yield from map(_single, paths)


def _single(path: Path) -> Source:
    path = Path(os.path.normpath(path))
    label = path.name if path.is_dir() else stem(path)
    return Source(str(path), _names(path.parent, label), {None: path})


def _names(parent: Path, label: str) -> list[str]:
    folders = parent.parts[1:][-3:]
    return ["/".join([*folders[start:], label]) for start in range(len(folders), -1, -1)]


def _from_template(template: str, folder: Path) -> Iterator[Source]:
    if MODEL not in template:
        template = template.replace("*", MODEL, 1)
    expression = re.escape(template).replace(r"\*", ".*").replace(r"\?", ".")
    for name in ("model", "condition"):
        first, *rest = expression.split(re.escape(f"{{{name}}}"))
        expression = first + (f"(?P<{name}>[^/]+)" + f"(?P={name})".join(rest) if rest else "")
    sources: dict[str, Source] = {}
    for name in matching(template.replace(MODEL, "*").replace(CONDITION, "*"), folder):
        if match := re.fullmatch(expression, name, re.DOTALL):
            parts = match.groupdict()
            location = name
            if "condition" in parts:
                start, stop = match.span("condition")
                location = name[:start] + CONDITION + name[stop:]
            fixed = (folder / (template.partition("{")[0] + "_")).parent
            names = (
                _names(fixed, parts["model"])
                if "model" in parts
                else _names(fixed.parent, fixed.name)
            )
            source = sources.setdefault(location, Source(str(folder / location), names))
            source.paths[parts.get("condition")] = folder / name
    yield from sources.values()
