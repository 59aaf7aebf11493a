"""Map a model's labels to a suite's classes."""

import importlib.util
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from gridrank.errors import InputError, count, log, some, suggest, without_warnings
from gridrank.readers.label_lists import read_labels

_Table = dict[Any, str | int | None]
Labels = list[str] | str | _Table | None
"""The model's names in its own order, a file of them, or a table from label to class."""

IMAGENET_SIZE = 1000
_ADVICE = "Map them in `predictor.labels`, as {model's label: suite's class}."
# COCO models are published under Pascal VOC's names too.
_SPELLINGS = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
}


def listed(labels: Labels) -> Labels:
    """With a file read. In a grid the plan has done that, so that keys hold the names."""
    return read_labels(Path(labels).expanduser()) if isinstance(labels, str) else labels


def match_labels(
    names: Mapping[int, str], classes: Mapping[str, str], labels: Labels, root: str | None = None
) -> dict[int, str]:
    """The class id for each of the model's label numbers that has one.

    The table comes first. Labels that it leaves open are matched by name, but never to the
    category `root`, which may have the name of a real class.
    """
    if isinstance(labels, list):
        names = dict(enumerate(labels))
    table = _read_table(labels if isinstance(labels, dict) else {}, names, classes)
    if not classes:  # the suite pools its categories, and so has no names to go by
        found = {number: table.get(number, str(number)) for number in names}
    else:
        comparable = _comparable(names, classes, bool(table))
        classes = {key: name for key, name in classes.items() if key != root}
        found = _by_name(comparable, classes, table)
    matched = {number: key for number, key in sorted(found.items()) if key is not None}
    if not matched:
        raise InputError(
            f"None of the model's labels ({some(names.values())}) is among the suite's classes "
            f"({some(classes.values())}). {_ADVICE}"
        )
    covered = set(matched.values())
    if lacking := [name for key, name in classes.items() if key not in covered]:
        log.warning(
            f"The model has no label for {len(lacking)} of the suite's {len(classes)} classes, "
            f"and never predicts {some(lacking)}. {_ADVICE}"
        )
    return matched


def match_one_logit(name: str, classes: Mapping[str, str], labels: Labels) -> dict[int, str]:
    """The suite's two classes as 0 and 1, where 1 is the class that the model's one output scores.

    That is the class which it names, or else the second.
    """
    if isinstance(labels, list) and len(labels) == 2:
        return match_labels({}, classes, labels)
    first, second = classes
    if labels or _plain(name) == _plain(classes[first]):
        with without_warnings():  # of the class that has no output
            if match_labels({0: name}, classes, labels).get(0) == first:
                return {0: second, 1: first}
    return {0: first, 1: second}


def _plain(name: str) -> str:
    letters = re.sub(r"[\s_-]", "", name.casefold())
    return _SPELLINGS.get(letters, letters)


# From the strictest reading of a name to the kindest. ImageNet lists synonyms between commas.
_READINGS: tuple[Callable[[str], Iterable[str]], ...] = (
    lambda name: [name],
    lambda name: [_plain(name)],
    lambda name: [_plain(name.partition(",")[0])],
    lambda name: map(_plain, name.split(",")),
)


def _by_name(
    names: Mapping[int, str], classes: Mapping[str, str], table: Mapping[int, str | None]
) -> dict[int, str | None]:
    found, unmatched = dict(table), dict(classes)
    for reading in _READINGS:
        index = _index(names, reading)
        for key, name in list(unmatched.items()):
            alike = {number for form in reading(name) for number in index[form]}
            free = sorted(alike - found.keys())
            if any(table.get(number) == key for number in alike):
                free = []  # the table has chosen among them
            elif not free:
                continue
            if len(free) > 1 and key not in map(str, free):
                raise InputError(
                    f"The class {name!r} may be the model's {some([(n, names[n]) for n in free])}. "
                    f"Choose by number in `predictor.labels`: {{{free[0]}: {name}}}."
                )
            found |= dict.fromkeys([int(key)] if len(free) > 1 else free, key)
            del unmatched[key]
    return found


def _index(
    names: Mapping[int, str], reading: Callable[[str], Iterable[str]]
) -> defaultdict[str, set[int]]:
    index = defaultdict(set)
    for number, name in names.items():
        for form in reading(name):
            index[form].add(number)
    return index


def _comparable(
    names: Mapping[int, str], classes: Mapping[str, str], is_mapped: bool
) -> Mapping[int, str]:
    """Name the labels as the suite names its classes, if that is by number or by WordNet id."""
    if are_numbers(classes.values()) and not are_numbers(names.values()):
        spelt = {int(name): name for name in classes.values()}
        is_imagenet = any(names.get(number, "").startswith("tench") for number in (0, 1))
        if is_imagenet and not is_mapped and len(spelt) < len(names) and max(spelt) <= len(spelt):
            log.warning(
                f"The classes {some(classes.values())} are taken as the numbers of the model's "
                f"ImageNet labels, {some([names[n] for n in spelt if n in names], 2)}. If they "
                f"are another data set's, the scores mean nothing. {_ADVICE}"
            )
        return {number: spelt.get(number, str(number)) for number in names}
    is_imagenet = len(names) == IMAGENET_SIZE and names.get(0, "").startswith("tench")
    if is_imagenet and are_wordnet_ids(classes.values()):
        return dict(enumerate(imagenet_ids())) or names
    return names


def are_numbers(names: Iterable[str]) -> bool:
    return all(map(str.isdecimal, names))


def are_wordnet_ids(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"n\d{8}", name) for name in names)


def are_alphabetical(ids: list[str]) -> bool:
    """Whether a model may well have these in another order. Numbers and WordNet ids have theirs."""
    return ids == sorted(ids) and not are_numbers(ids) and not are_wordnet_ids(ids)


def imagenet_ids() -> list[str]:
    """The WordNet id of each of ImageNet's classes, in order. There are none without timm."""
    if not importlib.util.find_spec("timm"):
        return []
    from timm.data import ImageNetInfo

    return list(ImageNetInfo("imagenet-1k").label_names())


def _read_table(
    table: _Table, names: Mapping[int, str], classes: Mapping[str, str]
) -> dict[int, str | None]:
    indexes = [(reading, _index(names, reading)) for reading in _READINGS] if table else []
    ids = {_plain(name): key for key, name in classes.items()} | {key: key for key in classes}
    found: dict[int, str | None] = {}
    absent = []
    for label, target in table.items():
        numbers = [{int(label)} & names.keys()] if str(label).isdecimal() else []
        for read, index in indexes:
            numbers.append({number for form in read(str(label)) for number in index[form]})
        if not any(numbers):
            raise InputError(
                f"predictor.labels: the model has no label {label!r}. "
                f"{suggest(str(label), names.values())}"
            )
        key = None if target is None else str(target)
        if key is not None and classes:
            key = ids.get(key) or ids.get(_plain(key))
            absent += [target] * (key is None)
        found |= dict.fromkeys(next(filter(None, numbers)), key)
    if absent:  # no error, since the table serves all of the grid's suites
        log.warning(
            f"predictor.labels: this suite has no class {some(dict.fromkeys(absent))}, so the "
            f"table drops {count(len(absent), 'label')} here."
        )
    return found
