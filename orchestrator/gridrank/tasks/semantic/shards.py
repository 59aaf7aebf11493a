"""Label maps that are a column of a Hugging Face data set."""

from pathlib import Path
from typing import NamedTuple

from gridrank.errors import InputError, some
from gridrank.readers.embedded import Embedded, EmbeddedFile
from gridrank.readers.shards import choose_column, find_shards, read_shards
from gridrank.tasks.semantic.options import SemanticOptions

_USUAL_COLUMNS = ("label", "labels", "annotation", "mask", "segmentation", "semantic_segmentation")


class MapsInShards(NamedTuple):
    shards: list[Path]
    maps: dict[str, Path]
    """By the name that each would have as a file."""
    images: list[Embedded] | None


def maps_in_shards(location: Path, options: SemanticOptions) -> MapsInShards | None:
    """None if the ground truth is no such data set."""
    if not (files := find_shards(location)):
        return None
    shards = read_shards(location, files)
    columns = list(shards.images)
    usual = [name for name in columns if name in _USUAL_COLUMNS]
    if len(columns) < 2 and not usual:
        raise InputError(
            f"{location}: none of its columns {some(shards.table.column_names, 12)} holds label "
            "maps. Check the suite's task."
        )
    candidates = usual if usual and not options.label_column else columns
    labels = choose_column(location, "label_column", options.label_column, candidates)
    others = [name for name in columns if name != labels]
    images = others and choose_column(location, "image_column", options.image_column, others)
    rows = zip(shards.row_ids().to_pylist(), shards.images[labels], strict=True)
    maps: dict[str, Path] = {f"{row}.png": EmbeddedFile.of(image) for row, image in rows}
    return MapsInShards(files, maps, shards.images[images] if images else None)
