"""Read a Hugging Face data set from its Parquet shards, and leave its images in them."""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gridrank.errors import InputError, some, suggest
from gridrank.readers import limits
from gridrank.readers.embedded import Embedded
from gridrank.readers.folders import files_under
from gridrank.readers.parquet import is_parquet, open_parquet
from gridrank.readers.typed_tables import plain_column

_SHARD_NAME = re.compile(r"(?P<split>.+)-(?P<number>\d{5})-of-(?P<total>\d{5})(-\w+)?\.parquet")


@dataclass(frozen=True)
class Shards:
    """A data set's rows in the order that `datasets` loads them, without their images' bytes."""

    table: pa.Table
    images: dict[str, list[Embedded]]
    """By column, where each row's image is."""
    features: dict[str, Any]
    """What `datasets` has noted of each column."""

    def class_names(self, column: str) -> list[str] | None:
        return class_names(self.features.get(column))

    def row_ids(self) -> pa.Array:
        """The row numbers, with zeros in front so that they sort as the rows do."""
        numbers = pa.array(range(len(self.table))).cast(pa.string())
        return pc.utf8_lpad(numbers, len(str(len(numbers) - 1)), "0")

    def file_names(self, column: str) -> pa.Array | None:
        """The names that a column's images had as files, if those tell them apart."""
        paths = plain_column(pc.struct_field(self.table[column], "path"))
        return paths if not paths.null_count and len(pc.unique(paths)) == len(paths) else None

    def with_names(self, row: dict[str, Any]) -> dict[str, Any]:
        """The row with the name of each `ClassLabel` in the place of its number."""
        names = self._names_by_column
        return {
            k: names[k].get(v) if k in names and isinstance(v, int) else v for k, v in row.items()
        }

    @functools.cached_property
    def _names_by_column(self) -> dict[str, dict[int, str]]:
        named = {column: self.class_names(column) for column in self.features}
        return {column: dict(enumerate(names)) for column, names in named.items() if names}


def class_names(feature: Any) -> list[str] | None:
    """The names of a `ClassLabel`, or of a list of them."""
    feature = feature[0] if isinstance(feature, list) and feature else feature
    while isinstance(feature, dict) and "feature" in feature:
        feature = feature["feature"]
    names = feature.get("names") if isinstance(feature, dict) else None
    return list(map(str, names)) if isinstance(names, list) and names else None


def find_shards(location: Path) -> list[Path]:
    """The shards of a file, a folder or a glob. There are none if it is something else."""
    if location.is_file():
        files = [location]
    elif location.is_dir():  # one level, or the `data` folder of a repository on the Hub
        files = sorted([*location.glob("*.parquet"), *location.glob("data/*.parquet")])
    else:
        files = sorted(files_under(location).values()) if "*" in str(location) else []
    shards = list(filter(is_parquet, files))
    if location.is_dir() and not shards and (location / "state.json").is_file():
        raise InputError(
            f"{location}: this is a Hugging Face data set as `save_to_disk` writes it. Save it "
            "with `datasets.load_from_disk(...).to_parquet('test.parquet')`, and name that file."
        )
    return shards if shards and _is_a_data_set(shards[0]) else []


def read_shards(location: Path, shards: list[Path]) -> Shards:
    _check_whole(location, shards)
    tables, images = list[pa.Table](), dict[str, list[Embedded]]()
    for shard in shards:
        with open_parquet(shard, limits.TABLE_ROWS) as file:
            schema, rows = file.schema_arrow, file.metadata.num_rows
            if not tables:
                first_schema = schema
            elif not schema.equals(first_schema) or _features(schema) != _features(first_schema):
                raise InputError(
                    f"{shard}: its columns or class names differ from those of {shards[0]}. "
                    "Narrow the pattern to the shards of one data set."
                )
            for column in _image_columns(schema):
                images.setdefault(column, []).extend(_places(shard, column, rows))
            wanted = [f"{name}.path" if name in images else name for name in schema.names]
            tables.append(file.read(wanted, use_threads=False))
            tables[-1].validate(full=True)
    if not sum(map(len, tables)):
        raise InputError(f"{location}: there are no rows. Give each sample one.")
    return Shards(pa.concat_tables(tables), images, _features(first_schema))


def column_names(shard: Path) -> list[str]:
    with open_parquet(shard, limits.TABLE_ROWS, is_checked=True) as file:
        return list(file.schema_arrow.names)


def split_patterns(shards: list[Path]) -> list[Path]:
    """A glob for each split among these shards. A file that is named otherwise stands alone."""
    named = ((shard, _SHARD_NAME.fullmatch(shard.name)) for shard in shards)
    patterns = (s.with_name(f"{match['split']}-*.parquet") if match else s for s, match in named)
    return list(dict.fromkeys(patterns))


def choose_column(location: Path, option: str, chosen: object, candidates: list[str]) -> str:
    """The one of several columns that an option names, or the only one."""
    if isinstance(chosen, str):
        if chosen not in candidates:
            raise InputError(
                f"{location}: {option} is {chosen!r}, and there is no such column. "
                f"{suggest(chosen, candidates)}"
            )
        return chosen
    if len(candidates) != 1:
        raise InputError(
            f"{location}: it is not clear which of the columns {some(candidates, 12)} is meant. "
            f"Name one, as in `options: {{{option}: {candidates[0]}}}`."
        )
    return candidates[0]


def _places(shard: Path, column: str, rows: int) -> Iterator[Embedded]:
    name = str(shard)
    return (Embedded(name, column, row) for row in range(rows))


def _is_a_data_set(shard: Path) -> bool:
    try:
        schema = pq.read_schema(shard)
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        return True  # reading it will say what is wrong
    return bool(_features(schema) or _image_columns(schema))


def _features(schema: pa.Schema) -> dict[str, Any]:
    try:
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (TypeError, KeyError, ValueError, RecursionError):  # the note is optional
        return {}


def _image_columns(schema: pa.Schema) -> list[str]:
    """`datasets` stores audio in the same way, and only its note tells the two apart."""
    features = _features(schema)
    kinds = {
        name: noted.get("_type") for name, noted in features.items() if isinstance(noted, dict)
    }
    return [
        field.name
        for field in schema
        if pa.types.is_struct(field.type) and {c.name for c in field.type} == {"bytes", "path"}
        if kinds.get(field.name, "Image") == "Image"
    ]


def _check_whole(location: Path, shards: list[Path]) -> None:
    """Shards say in their names which split they are of, and how many it has."""
    named = [_SHARD_NAME.fullmatch(shard.name) for shard in shards]
    splits = [
        f"{shard.parent}/{match['split'] if match else ''}"
        for shard, match in zip(shards, named, strict=True)
    ]
    stems = [shard.stem for shard in shards if shard.stem in ("train", "validation", "val", "test")]
    if (any(named) and len(set(splits)) > 1) or len(set(stems)) > 1:
        example = f"{splits[-1]}-*.parquet" if named[-1] else shards[-1]
        raise InputError(
            f"{location}: these shards are of several splits, such as {shards[0].name} and "
            f"{shards[-1].name}. Name one split, as in `{example}`."
        )
    if (first := named[0]) and not location.is_file():
        found = sorted(int(match["number"]) for match in named if match)
        if found != list(range(total := int(first["total"]))):
            raise InputError(
                f"{location}: {len(found)} shards are here, and their names say that there are "
                f"{total}. Finish the download, and remove any shards of an earlier version."
            )
