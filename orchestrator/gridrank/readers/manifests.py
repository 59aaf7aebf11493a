"""Read partition manifests, and cut samples into the slices that one describes."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gridrank.errors import InputError, count, log, some, suggest
from gridrank.readers import limits
from gridrank.readers.documents import read_json
from gridrank.readers.ids import IdIndex, id_text, is_whole_number
from gridrank.readers.lookalikes import warn_of_lookalikes
from gridrank.readers.tables import column_key, first_in_header, read_table
from gridrank.readers.text import suffix

UNASSIGNED = "__unassigned__"
JOIN = "::"
KEY_NAMES = ("key", "image_id", "sample_id", "file_name", "filename", "image")
"""A column such as `id` or `frame` may count something else, and is not taken for the key."""

KeyKind = Literal["image_id", "result"]
Axes = dict[str, list[str | None]]
"""For each axis, every sample's value; None where no row covers the sample."""


@dataclass(frozen=True)
class Manifest:
    """`rows` maps a key to its values, in the order of `axes`."""

    path: Path
    axes: tuple[str, ...]
    rows: dict[str, tuple[str, ...]]

    def assign(self, ids: Sequence[str], file_names: Sequence[str] | None = None) -> Axes:
        """Join the rows to samples. Without any joined row there are no axes."""
        index = IdIndex(ids, file_names)
        joined: dict[int, tuple[str, ...]] = {}
        unknown = []
        for key, values in self.rows.items():
            position = index.find_id_or_file(key)
            if position is None:
                unknown.append(key)
            elif joined.setdefault(position, values) != values:
                raise _repeated_key(str(self.path), key)
        words = [key for key in unknown if not is_whole_number(key) and not Path(key).suffix]
        fractions = [key for key in unknown if Path(key).suffix[1:].strip("0").isdigit()]
        if (words or fractions) and all(map(is_whole_number, ids)):
            raise InputError(
                f"{self.path}: the key {some(words + fractions)} cannot be an id, because the "
                "ground truth's ids are whole numbers. Give each row an id or a file name."
            )
        if unknown:
            log.warning(
                f"{self.path}: skipped {count(len(unknown), 'row')} whose key is not in the "
                f"ground truth: {some(unknown)}."
            )
        return {
            axis: [joined[i][column] if i in joined else None for i in range(len(ids))]
            for column, axis in enumerate(self.axes if joined else ())
        }


@dataclass(frozen=True)
class Slice:
    """The samples, by ascending position, that have `value` on `axis`."""

    axis: str
    value: str
    samples: list[int]


def read_manifest(path: Path, key_kind: KeyKind) -> Manifest:
    if suffix(path) in (".csv", ".tsv", ".txt"):
        records = _csv_records(path, KEY_NAMES if key_kind == "image_id" else ["key"])
    elif suffix(path) in (".json", ""):
        records = _json_records(path, key_kind)
    else:
        raise InputError(f"{path}: a manifest's name ends in .csv or .json. Save it as one.")
    axes: tuple[str, ...] = ()
    rows: dict[str, tuple[str, ...]] = {}
    for where, key, cells in records:
        axes = axes or _checked_axes(where, cells)
        values = _checked_values(where, cells, axes)
        if rows.setdefault(key, values) != values:
            raise _repeated_key(where, key)
    if not rows:
        log.warning(f"{path}: there are no rows, and so no axes.")
    for axis, values in zip(axes, zip(*rows.values(), strict=True), strict=True):
        warn_of_lookalikes(f"{path}: {axis}", values)
    return Manifest(path, axes, rows)


def axis_names(*settings: str | None) -> list[str]:
    """The single axes in settings such as `weather::light`."""
    return [name for setting in settings for name in (setting or "").split(JOIN) if name]


def find_axis(axes: Iterable[str], name: str) -> str:
    """The axis as the manifest spells it."""
    known = list(axes)
    for axis in (name, *known):
        if axis in known and column_key(axis) == column_key(name):
            return axis
    raise InputError(f"There is no axis {name!r}. {suggest(name, known)}")


def axis_slices(axes: Axes, names: Sequence[str]) -> list[Slice]:
    """The slices of one axis, or of several crossed: every combination, then the unassigned."""
    names = [find_axis(axes, name) for name in names]
    if len(set(names)) < len(names):
        raise InputError(f"An axis cannot be crossed with itself: {JOIN.join(names)}.")
    levels = [sorted({value for value in axes[name] if value is not None}) for name in names]
    _check_cap(math.prod(map(len, levels)), f"The axis {JOIN.join(names)}")
    members: dict[tuple[str | None, ...], list[int]] = {c: [] for c in itertools.product(*levels)}
    unassigned: list[int] = []
    for position, values in enumerate(zip(*(axes[name] for name in names), strict=True)):
        members.get(values, unassigned).append(position)
    axis = JOIN.join(names)
    cells = [Slice(axis, JOIN.join(map(str, values)), members[values]) for values in members]
    return [*sorted(cells, key=lambda cell: cell.value), Slice(axis, UNASSIGNED, unassigned)]


def all_slices(axes: Axes, crosses: Sequence[Sequence[str]] = ()) -> list[Slice]:
    """Every axis on its own, then the crossed ones, in the order of the sliced document."""
    for names in crosses:
        if len(names) < 2:
            raise InputError(f"Crossing needs two axes or more, as A,B; got {some(names)}.")
    marginal = [axis_slices(axes, [name]) for name in sorted(axes)]
    joint = sorted((axis_slices(axes, names) for names in crosses), key=lambda s: s[0].axis)
    slices = list(itertools.chain(*marginal, *joint))
    _check_cap(len(slices), "The manifest")
    return slices


_ManifestRow = tuple[str, str, dict[str, object]]


def _csv_records(path: Path, key_names: Sequence[str]) -> Iterable[_ManifestRow]:
    key_name = first_in_header(path, key_names)
    table = read_table(path, [key_name])
    keys = table.texts(key_name)
    # Beside `key`, any column is an axis. Without it, an id and a file name both name the image.
    naming = set(map(table.find, [key_name] if key_name == "key" else key_names))
    axes = {name: cells for name, cells in table.columns.items() if name not in naming}
    _checked_axes(str(path), axes)
    for row, key in enumerate(keys):
        cells: dict[str, object] = {name: column[row] for name, column in axes.items()}
        if empty := [name for name, cell in {key_name: key, **cells}.items() if not cell]:
            raise table.error(
                row, f"{some(empty)} is empty. Fill it in, or remove the row or column."
            )
        yield f"{path}, line {table.lines[row]}", key, cells


def _json_records(path: Path, key_kind: KeyKind) -> Iterable[_ManifestRow]:
    document = read_json(path, limits.TABLE_BYTES)
    if not isinstance(document, dict) or not isinstance(document.get("rows"), list):
        raise InputError(f"{path}: expected an object with manifest_version, key_kind and rows.")
    for field, expected in (("manifest_version", "1"), ("key_kind", key_kind)):
        if document.get(field) != expected:
            found = some([document.get(field)])
            raise InputError(f'{path}: {field} is {found}. Here it must be "{expected}".')
    for number, row in enumerate(document["rows"]):
        where = f"{path}, rows[{number}]"
        names = [name for name in row if column_key(name) == "key"] if isinstance(row, dict) else []
        if len(names) != 1:
            raise InputError(f'{where}: expected an object with one "key", found {some([row])}.')
        value = row.pop(names[0])
        key = id_text(value) if key_kind == "image_id" or isinstance(value, str) else None
        if key is None:
            need = "an image id" if key_kind == "image_id" else "a run's label, as a string"
            raise InputError(f"{where}: the key is {some([value])}. It must be {need}.")
        yield where, key, row


def _checked_axes(where: str, names: Iterable[str]) -> tuple[str, ...]:
    axes = tuple(names)
    if not axes:
        raise InputError(f"{where}: there is no axis beside the key. Add one, such as weather.")
    if bad := [axis for axis in axes if JOIN in axis]:
        raise InputError(f"{where}: the axis name {some(bad)} holds {JOIN!r}. Rename it.")
    return axes


def _checked_values(where: str, cells: dict[str, object], axes: Sequence[str]) -> tuple[str, ...]:
    if cells.keys() != set(axes):
        raise InputError(
            f"{where}: the manifest is ragged. This row has the axes {some(cells)}, and the "
            f"first has {some(axes)}. Give every row the same axes."
        )
    for axis, value in cells.items():
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"{where}: {axis} is {some([value])}. Give a non-empty string.")
        if value == UNASSIGNED:
            raise InputError(f"{where}: {UNASSIGNED} is reserved. Remove the row instead.")
    return tuple(str(cells[axis]) for axis in axes)


def _repeated_key(where: str, key: str) -> InputError:
    return InputError(f"{where}: the key {key!r} is repeated with other values. Keep one row.")


def _check_cap(slices: int, subject: str) -> None:
    if slices > limits.SLICES:
        raise InputError(
            f"{subject} gives {slices:,} slices, and the limit is {limits.SLICES}. "
            "Merge values, or split the axes over several runs."
        )
