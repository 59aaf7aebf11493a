"""Find checkpoints and prediction files from a glob, a list, or a mapping of label to path."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gridrank.errors import InputError, check_utf8, some
from gridrank.models import hub
from gridrank.readers import templates
from gridrank.readers.folders import matching
from gridrank.readers.tables import column_key
from gridrank.readers.text import stem
from gridrank.readers.trees import CLEAN, CONDITION, SEVERITY
from gridrank.readers.typed_tables import ID_NAMES, read_typed_table
from gridrank.tasks.answers import TRUTH_COLUMNS

MODEL = "{model}"


@dataclass
class Source:
    """Where one model's files are. `paths` are by condition, or under None for all of them."""

    location: str
    names: list[str]
    paths: dict[str | None, Path] = field(default_factory=dict)
    origin: str | None = None
    """The name under which a later model replaces this one, if that is not the location."""
    tags: dict[str, str] = field(default_factory=dict)
    short_names: list[str] = field(default_factory=list)
    pattern: str | None = None
    """What found it: the pattern as it is written, and the key that it is under."""
    alone: bool = False
    """Whether that pattern has no label and can find no other model."""
    graded: dict[str, str] = field(default_factory=dict)
    """For each of `paths` that has a severity, such as `fog-3`, its two parts: `fog/3`."""
    column: str | None = None
    """If its file is a table with a column for each model."""
    untagged_folders: str = ""
    """What the pattern's wildcards without a name matched above the file."""


def find_sources(
    value: object,
    folder: Path,
    key: str,
    required: bool,
    other_files: Collection[Path] = (),
    suite: str | None = None,
    suite_columns: Collection[str] = (),
) -> list[Source]:
    """`other_files` and `suite_columns` belong to the suite, and a wildcard passes over them."""
    sources, known = {}, {"suite": suite} if suite else {}
    for label, pattern in _patterns(value, key):
        found = (
            list(_columns(pattern, folder, suite_columns)) if key.endswith("predictions") else []
        )
        matched = () if found else _matches(pattern, folder, label is not None, known)
        found += [s for s in matched if s.paths.get(None) not in other_files]
        if required and not found:
            filled = pattern.replace("{suite}", suite or "{suite}")
            raise InputError(f"{key}: nothing matches {filled!r} in {folder}. Check the path.")
        if label is not None and len(found) > 1:
            raise InputError(f"{key}.{label}: {pattern!r} matches several models. Name one.")
        for source in found:
            check_utf8(source.paths.values())
            if label is not None:
                source.names, source.short_names, source.alone = [label], [], False
            source.pattern = f"{key}: {templates.without_formats(pattern)}"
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


def _matches(
    pattern: str, folder: Path, labelled: bool, known: Mapping[str, str]
) -> Iterator[Source]:
    if pattern.startswith(hub.SCHEME):
        yield Source(pattern, [], alone=True)
        return
    pattern = os.path.normpath(os.path.expanduser(pattern))
    if (folder / pattern).exists():
        yield _single(folder / pattern)
        return
    fixed, rest = templates.split_fixed(pattern, folder)
    fixed = Path(os.path.normpath(fixed))
    if found := matching(rest, fixed):  # with any braces as they are written
        if labelled and len(found) > 1 and all((fixed / name).is_dir() for name in found):
            # One model's label maps, spread over several folders.
            yield Source(str(folder / pattern), [], {None: folder / pattern})
        else:
            yield from (_globbed(fixed, name, rest) for name in found)
    elif templates.NAME.search(rest := templates.without_formats(rest)):
        yield from _from_template(fixed, rest, known)


def _columns(pattern: str, folder: Path, suite_columns: Collection[str]) -> Iterator[Source]:
    """The models of `answers.csv#resnet*`, which are a table's columns."""
    file, _, wanted = os.path.expanduser(pattern).rpartition("#")
    path = Path(os.path.normpath(folder / file))
    if not path.is_file() or (folder / pattern).exists():
        return
    columns = list(read_typed_table(path, *ID_NAMES).columns)
    of_the_suite = {*ID_NAMES, *TRUTH_COLUMNS, *map(column_key, suite_columns)}
    models = [name for name in columns if column_key(name) not in of_the_suite]
    for name in [wanted] if wanted in columns else fnmatch.filter(models, wanted):
        names = _names(path.with_suffix(""), name)
        yield Source(f"{path}#{name}", names, {None: path}, alone=name == wanted, column=name)


def _single(path: Path) -> Source:
    path = Path(os.path.normpath(path))
    label = path.name if path.is_dir() else stem(path)
    return Source(str(path), _names(path.parent, label), {None: path}, alone=True)


def _globbed(fixed: Path, name: str, pattern: str) -> Source:
    """Its label starts at the first wildcard, whatever else the pattern has found."""
    single = _single(fixed / name)
    label = _label(name, fixed / name, pattern)
    return replace(single, names=_names(fixed, label), short_names=single.names, alone=False)


def _label(text: str, path: Path, pattern: str) -> str:
    if path.is_dir() or re.search(r"\.(\*|\{\w+\})$", pattern):  # the extension may vary
        return text
    return text.removesuffix(path.name.removeprefix(stem(path)))


def _names(parent: Path, label: str) -> list[str]:
    folders = parent.parts[1:][-3:]
    return ["/".join([*folders[start:], label]) for start in range(len(folders), -1, -1)]


def _from_template(fixed: Path, template: str, known: Mapping[str, str]) -> Iterator[Source]:
    # Together these name a view, such as `fog-3`. A severity alone is a tag like any other.
    of_view = ("condition", "severity") if CONDITION in template else ("condition",)
    tagged = set(templates.NAME.findall(template)) - {*templates.NOT_TAGS, *of_view, *known}
    if CONDITION in template and MODEL not in template and not tagged:
        template = template.replace("*", MODEL, 1)
    sources: dict[str, Source] = {}
    for pieces in templates.matches(template, fixed, known):
        values = {piece.name: piece.text for piece in pieces if piece.name}
        path = fixed / "".join(piece.text for piece in pieces)
        location = "".join(p.template if p.name in of_view else p.text for p in pieces)
        source = Source(str(fixed / location), _names(fixed.parent, fixed.name), alone=True)
        varying = [p for p in pieces if p.varies and p.name not in (*of_view, *known)]
        if "model" in values:
            source.names, source.alone = _names(fixed, values["model"]), False
        if tagged or (varying and varying[0].name != "model"):
            label = _label(_without_shared(pieces, of_view, known), path, template)
            source.short_names = source.names if "model" in values else _single(path).names
            source.names, source.alone = _names(fixed, label), False
        source.tags = {name: text for name, text in values.items() if name in tagged}
        last_slash = max((n for n, p in enumerate(pieces) if "/" in p.text), default=-1)
        unnamed = (p.text for p in pieces[: last_slash + 1] if p.varies and not p.name)
        source.untagged_folders = "/".join(unnamed)
        source = sources.setdefault(location, source)
        view = [values[n] for n in of_view if n in values]
        source.paths["-".join(view) or None] = path
        source.graded |= {"-".join(view): "/".join(view)} if len(view) > 1 else {}
    for source in sources.values() if SEVERITY in template and CONDITION in template else ():
        clean = re.sub(r"[-_/.]?\{severity\}", "", source.location).replace(CONDITION, CLEAN)
        if Path(clean).exists():
            # What a folder of clean predictions holds are no severities.
            for inner in [v for v, path in source.paths.items() if Path(clean) in path.parents]:
                del source.paths[inner], source.graded[str(inner)]
            source.paths[CLEAN] = Path(clean)
    yield from sources.values()


def _without_shared(
    pieces: Sequence[templates.Piece], of_view: Sequence[str], known: Mapping[str, str]
) -> str:
    """The path without its condition or suite, which every model has."""

    def unshared(piece: templates.Piece) -> str:
        if piece.name in (*of_view, *known):
            return "\0"
        if piece.varies or "suite" not in known:
            return piece.text
        # A suite's own pattern spells its name out.
        return re.sub(rf"(?<![^\W_]){re.escape(known['suite'])}(?![^\W_])", "\0", piece.text)

    marked = "".join(map(unshared, pieces))
    parts = (re.sub(r"[-_.=]\0|\0[-_=]?", "", part) for part in marked.split("/"))
    return "/".join(part for part in parts if part and not part.startswith("."))
