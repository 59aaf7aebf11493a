"""Classification's own kinds of ground truth: class folders, and Hugging Face's `ClassLabel`."""

from collections import Counter
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridrank.errors import InputError, check_utf8, log, some
from gridrank.readers.folders import list_files
from gridrank.readers.shards import choose_column
from gridrank.readers.typed_tables import TypedTable
from gridrank.tasks.data_sets import DataSet
from gridrank.tasks.family import ID_COLUMN

_NOTES = (".txt", ".md", ".csv", ".json", ".xml", ".yaml", ".yml")


def from_folders(folder: Path, classes_are_declared: bool) -> TypedTable:
    """A folder with a folder for each class. A file's path is its id."""
    names = [n for n in list_files(folder) if "/" in n and not n.lower().endswith(_NOTES)]
    if not names:
        raise InputError(f"{folder}: holds no folder with files. Give each class a folder.")
    check_utf8(folder / name for name in names if not name.isascii())
    files = pa.array(names)
    labels = pa.array([PurePosixPath(name).parts[0] for name in names])
    if len(pc.unique(labels)) == 1 and not classes_are_declared:
        raise InputError(
            f"{folder}: the only class would be {labels[0].as_py()!r}. Name the folder that "
            "holds the class folders, or list every class in the option classes."
        )
    if not classes_are_declared:
        _warn_of_a_tree(folder, names)
    columns = {ID_COLUMN: files, "label": labels, "file_name": files}
    return TypedTable(folder, columns, range(1, len(names) + 1), "file")


def from_data_set(
    data_set: DataSet, label_column: object, declared: object
) -> tuple[TypedTable, dict[str, str]]:
    """The table with its targets as `label`, and the name of each class if the set has those."""
    records, shards = data_set.records, data_set.shards
    columns = dict(records.columns)
    whole_numbers = (name for name in columns if pa.types.is_integer(columns[name].type))
    named = {name: names for name in whole_numbers if (names := shards.class_names(name))}
    usual = records.find("label", "labels")
    candidates = [usual] if usual else list(named) or list(columns)
    candidates = list(columns) if isinstance(label_column, str) else candidates
    target = choose_column(records.path, "label_column", label_column, candidates)
    numbers = pc.fill_null(columns[target], 0).to_numpy() if target in named else np.zeros(0)
    if len(rows := np.flatnonzero(numbers < 0)):
        raise records.error(
            rows[0],
            f"{target} is -1, which marks a split whose labels are not published. "
            "Use the validation split.",
        )
    listed = list(declared.values()) if isinstance(declared, dict) else declared
    is_listed = isinstance(listed, list) and {*map(str, listed)} >= {*named.get(target, ())}
    for name, names in named.items():  # axes go by their names, and so do listed classes
        if name != target or is_listed:
            known = dict(enumerate(names))
            columns[name] = pa.array(map(known.get, columns[name].to_pylist()), pa.string())
    labels = columns.pop(target)
    columns.pop(usual or "", None)  # it may be other labels, which a predictor must not see
    classes = {str(number): name for number, name in enumerate(named.get(target, ()))}
    return TypedTable(records.path, columns | {"label": labels}, records.places, "row"), classes


def _warn_of_a_tree(folder: Path, names: list[str]) -> None:
    """ImageNet-C's folders are corruptions and severities, and its classes lie below those."""
    parents = {tuple(name.split("/")[:-1]) for name in names}
    classes = {parent[0] for parent in parents}
    inner = Counter(parent[1:] for parent in parents)
    if len(inner) > 1 and () not in inner and set(inner.values()) == {len(classes)}:
        log.warning(
            f"{folder}: the classes are {some(sorted(classes), 3)}, and each holds the same "
            f"folders, such as {'/'.join(min(inner))}. If they are conditions, severities or "
            f"splits, write {folder.name}/{{condition}}, {folder.name}/{{condition}}/{{severity}} "
            "or one split's folder. If not, list them in the option classes."
        )
