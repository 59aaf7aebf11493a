"""Read a file of label names. A name's place is its number, so nothing is skipped on a guess."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gridrank.errors import InputError, some
from gridrank.readers import limits
from gridrank.readers.documents import parse_json, parse_yaml
from gridrank.readers.tables import closed_rows, column_key
from gridrank.readers.text import read_text, suffix

Name = str | int
Names = list[Name] | dict[int, Name]
"""In the file's order, or by number if the file numbers them."""

_LISTS = ("id2label", "names", "labels", "classes", "class_names", "categories")
_NAME_KEY = re.compile(r"((class|label|category|display)_?)?names?|labels?|class(es)?|category")
_NUMBER_KEY = re.compile(r"|#|unnamed:_0|label|class|(\w+_)?(id|idx|index|number|no)")
_WHOLE = re.compile(r"(\d{1,9})(?:[.,]0+)?")
_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;|=)]\s*|\.?\s+)(\S.*)")
_SYNSET = re.compile(r"(n\d{8})[\s,:]+(\S.*)")
_OR_JSON = "If it is a name, save the names as a JSON list."
_Rows = list[tuple[int, list[str]]]


def read_names(path: Path) -> Names:
    text = read_text(path, limits.CONFIG_BYTES)
    if not text.strip():
        names: Names = []
    elif suffix(path) in (".json", ".jsonl"):
        names = _from_document(parse_json(text, path), path)
    elif suffix(path) in (".yaml", ".yml") or re.match(r"\s*(\{\s*\S+:|\[\s*['\"])", text):
        names = _from_document(parse_yaml(text, path), path)  # what Python prints is YAML too
    elif suffix(path) in (".csv", ".tsv"):
        names = _from_table(text, path)
    else:
        names = _from_lines(text, path)
    if not names:
        raise InputError(f"{path}: lists no name. Write one on each line.")
    return names


def read_labels(path: Path) -> list[str]:
    """A model's name for each of its outputs."""
    names = read_names(path)
    if isinstance(names, list):
        return list(map(str, names))
    if absent := [number for number in range(len(names)) if number not in names]:
        raise InputError(
            f"{path}: the numbers run from {min(names)} to {max(names)}, without {some(absent)}. "
            "Number the model's outputs from 0, and give a name such as N/A to each unused one."
        )
    return [str(names[number]) for number in range(len(names))]


def _from_lines(text: str, path: Path) -> Names:
    lines = [line.strip() for line in re.split(r"\r*\n|\r", text.rstrip())]
    first = lines[0]
    if first.endswith(":") or _is_header(re.split(r"[\s,;|]+", first)):
        raise InputError(f"{path}, line 1: {some([first])} may be a heading. Remove it. {_OR_JSON}")
    if len(lines) == 1 and re.search(r"[,;\t]", first):
        raise InputError(f"{path}: has one line, {some([first])}. Write one name on each line.")
    numbered = [_NUMBERED.fullmatch(line) for line in lines]
    has_numbers = 2 * numbered.count(None) < len(lines)
    for place, (line, match) in enumerate(zip(lines, numbered, strict=True), 1):
        if not line:
            raise _blank(path, place)
        if re.match(r"#+\s*\w", line) or (has_numbers and not match):
            problem = "has no number, as others have" if has_numbers else "may be a comment"
            raise InputError(
                f"{path}, line {place}: {some([line])} {problem}. Remove it. {_OR_JSON}"
            )
    if has_numbers:
        return _by_number(((match[1], match[2]) for match in numbered if match), path)
    return list(map(_from_text, lines))


def _is_header(cells: Iterable[str]) -> bool:
    keys = list(map(column_key, cells))
    known = all(_NAME_KEY.fullmatch(key) or _NUMBER_KEY.fullmatch(key) for key in keys)
    return known and any(map(_NAME_KEY.fullmatch, keys))


def _from_table(text: str, path: Path) -> Names:
    rows = _table_rows(text, path)
    if len(rows) < 2:
        return []
    (header_line, header), *body = rows
    keys = list(map(column_key, header))
    if len(header) == 2 and all(_WHOLE.fullmatch(cells[0]) for _, cells in rows):
        return _by_number(((number, name) for _, (number, name) in rows), path)
    if not any(map(_NAME_KEY.fullmatch, keys)):
        raise InputError(
            f"{path}, line {header_line}: {some(header)} may be a header or a label. "
            "Start with a header that calls the column of names `name`."
        )
    columns = [[cells[column] for _, cells in body] for column in range(len(header))]
    whole = [all(map(_WHOLE.fullmatch, cells)) and len(header) > 1 for cells in columns]
    names = [i for i, key in enumerate(keys) if _NAME_KEY.fullmatch(key) and not whole[i]]
    numbers = {tuple(columns[i]) for i, key in enumerate(keys) if whole[i]}
    has_key = any(whole[i] and _NUMBER_KEY.fullmatch(key) for i, key in enumerate(keys))
    others = (i for i, key in enumerate(keys) if i not in names and _NUMBER_KEY.fullmatch(key))
    mixed = any(not whole[i] and any(map(_WHOLE.fullmatch, columns[i])) for i in others)
    if len(names) != 1 or len(numbers) > has_key or mixed:
        raise InputError(
            f"{path}: of the columns {some(header, 12)}, it is not clear which name and number "
            "the labels. Keep `name`, and at most an `id` that is a whole number in every row."
        )
    if numbers:
        return _by_number(zip(numbers.pop(), columns[names[0]], strict=True), path)
    for expected, (line, cells) in enumerate(body, header_line + 1):
        if line != expected or not cells[names[0]]:
            raise _blank(path, expected)
        if cells == header:
            raise InputError(f"{path}, line {line}: the header again. Remove it. {_OR_JSON}")
    return list(map(_from_text, columns[names[0]]))


def _table_rows(text: str, path: Path) -> _Rows:
    """Rows of one width, without the titles above several columns, and without empty columns."""
    lines = text.splitlines()
    marks = "," if _NAME_KEY.fullmatch(column_key(lines[0])) else ",;\t|"
    separator = max(marks, key=lambda mark: sum(mark in line for line in lines))
    rows = list(closed_rows(text, separator, path))
    for start, (_, cells) in enumerate(rows):
        if any(_NAME_KEY.fullmatch(column_key(cell)) for cell in cells):
            rows = rows[start:] if len(cells) > 1 else rows
            break
        if sum(map(bool, cells)) > 1:
            break
    for line, cells in rows:
        if len(cells) != len(rows[0][1]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, and line {rows[0][0]} has "
                f"{len(rows[0][1])}. Give every row as many, and quote names with {separator!r}."
            )
    filled = list(map(any, zip(*(cells for _, cells in rows), strict=True)))
    return [(line, list(itertools.compress(cells, filled))) for line, cells in rows]


def _from_document(value: Any, path: Path) -> Names:
    if isinstance(value, dict):
        lists = [key for key in _LISTS if isinstance(value.get(key), list | dict)]
        if len(lists) > 1:
            raise InputError(f"{path}: either of {some(lists)} may hold the names. Keep one.")
        value = value[lists[0]] if lists else value
    if isinstance(value, list):
        if all(isinstance(item, dict) and {"id", "name"} <= item.keys() for item in value):
            return _by_number(((item["id"], item["name"]) for item in value), path)
        return [_checked(name, f"{path}, label {number}") for number, name in enumerate(value)]
    if isinstance(value, dict) and value:
        return _from_mapping(value, path)
    raise InputError(f"{path}: found {some([value])}. Give a list of names, or {{number: name}}.")


def _from_mapping(mapping: Mapping[Any, Any], path: Path) -> Names:
    # torchvision's `class_to_idx` has the numbers as values, even if its names are numbers too.
    if all(type(value) is int for value in mapping.values()):
        if set(map(str, mapping)) == set(map(str, range(len(mapping)))):
            raise InputError(
                f"{path}: either its keys or its values may number the labels. "
                "Give a list of the names, in the model's order."
            )
        return _by_number(((number, name) for name, number in mapping.items()), path)
    if not all(_WHOLE.fullmatch(str(key)) for key in mapping):
        raise InputError(
            f"{path}: has the keys {some(mapping)}. Give a list of names or {{number: name}}, "
            "alone or under `names`."
        )
    return _by_number(mapping.items(), path)


def _by_number(pairs: Iterable[tuple[object, object]], path: Path) -> dict[int, Name]:
    found = []
    for number, name in pairs:
        if not (whole := _WHOLE.fullmatch(str(number))):
            raise InputError(f"{path}: {some([name])} has the number {some([number])}. Mend it.")
        # Keras lists ImageNet as {"0": ["n01440764", "tench"]}.
        text = " ".join(map(str, name)) if isinstance(name, list) and len(name) == 2 else name
        name = _synonyms(text) if isinstance(text, str) and _SYNSET.fullmatch(text) else name
        found.append((int(whole[1]), _checked(name, f"{path}, label {number}")))
    if repeated := [n for n, times in Counter(n for n, _ in found).items() if times > 1]:
        raise InputError(
            f"{path}: the number {some(repeated)} is given twice. Give each label its own. "
            "If the numbers belong to the names, save the names as a JSON list."
        )
    return dict(found)


def _checked(name: object, where: str) -> Name:
    if type(name) is int or (isinstance(name, str) and name.strip()):
        return name
    raise InputError(f"{where}: found {some([name])}. Give a name, in quotes if it is `no` or 1.5.")


def _from_text(text: str) -> Name:
    """A whole number is one, as it would be in a grid's list."""
    return int(text) if re.fullmatch(r"0|[1-9][0-9]{0,8}", text) else _synonyms(text)


def _synonyms(text: str) -> str:
    """In ImageNet's `n01440764 tench, Tinca tinca`, the WordNet id becomes the last synonym."""
    synset = _SYNSET.fullmatch(text)
    return f"{synset[2]}, {synset[1]}" if synset else text


def _blank(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: there is no name, so the numbers of the later labels are unclear. "
        "Remove the line, or write a name such as N/A."
    )
