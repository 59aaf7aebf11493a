"""Label maps that are a column of a Hugging Face data set."""

import os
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
    """By the name that each would have as a file, in the order of those."""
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
    # Predictions are named after the images, where those had names.
    stored = shards.file_names(images or labels)
    names = [os.path.splitext(name)[0] for name in stored.to_pylist()] if stored is not None else []
    names = names if len(set(names)) == len(shards.table) else shards.row_ids().to_pylist()
    order = sorted(range(len(names)), key=names.__getitem__)
    maps: dict[str, Path] = {
        f"{names[row]}.png": EmbeddedFile.of(shards.images[labels][row]) for row in order
    }
    return MapsInShards(
        files, maps, [shards.images[images][row] for row in order] if images else None
    )
