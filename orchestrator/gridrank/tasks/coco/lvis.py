"""What LVIS ground truth says beside COCO's fields."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gridrank.errors import InputError, count, log, some
from gridrank.readers.coco_json import Category, CategoryId, ImageInfo
from gridrank.tasks.coco import arrays
from gridrank_kernels import Indices
from gridrank_kernels.coco.columns import Bytes, ClassLists, Federation, starts_of
from gridrank_kernels.coco.protocol import FREQUENCIES

_LISTS = ("neg_category_ids", "not_exhaustive_category_ids")
_SPELLINGS = {word: n for n, name in enumerate(FREQUENCIES) for word in (name, name[0])}


def has_lvis_fields(images: Sequence[ImageInfo]) -> bool:
    return any(getattr(image, name) is not None for image in images for name in _LISTS)


def read_federation(
    path: Path, images: Sequence[ImageInfo], categories: Sequence[Category], category_ids: Indices
) -> Federation:
    """`images` are in scoring order."""
    if not has_lvis_fields(images):
        raise InputError(
            f"{path}: no image has {_LISTS[0]}, so this is not LVIS ground truth. "
            "Leave out the option rules (--rules)."
        )
    absent, incomplete = (_class_lists(path, images, name, category_ids) for name in _LISTS)
    return Federation(absent, incomplete, _frequencies(path, categories, category_ids))


def _class_lists(
    path: Path, images: Sequence[ImageInfo], name: str, category_ids: Indices
) -> ClassLists:
    stated = arrays.column(images, name)
    if lacking := stated.count(None):
        log.warning(f"{path}: {name} is taken as empty for {count(lacking, 'image')} without.")
    lists = [_ids(path, image, name, value) for image, value in zip(images, stated, strict=True)]
    owners = np.repeat(np.arange(len(lists)), arrays.lengths(lists))
    classes = arrays.lookup(np.array([i for ids in lists for i in ids], np.int64), category_ids)
    # A file that was cut down to some categories still lists the others here.
    pairs = np.unique((owners * len(category_ids) + classes)[classes >= 0])
    owners, classes = np.divmod(pairs, len(category_ids))
    starts = starts_of(np.bincount(owners, minlength=len(lists)))
    return ClassLists(starts, classes.astype(np.int32))


def _ids(path: Path, image: ImageInfo, name: str, value: Any) -> list[int]:
    try:
        return msgspec.convert([] if value is None else value, list[CategoryId], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path}: {name} of the image {image.id!r} is {some([value])}. "
            "Give a list of category ids."
        ) from error


def _frequencies(path: Path, categories: Sequence[Category], category_ids: Indices) -> Bytes:
    by_id = {category.id: category.frequency for category in categories}
    stated = [by_id[category_id] for category_id in category_ids.tolist()]
    if not any(stated):  # AP by frequency is then undefined
        return np.full(len(stated), len(FREQUENCIES), np.uint8)
    for category_id, frequency in zip(category_ids.tolist(), stated, strict=True):
        if str(frequency).lower() not in _SPELLINGS:
            raise InputError(
                f"{path}: the frequency of the category {category_id} is {some([frequency])}. "
                "Give every category r, c or f, for rare, common and frequent."
            )
    return np.array([_SPELLINGS[frequency.lower()] for frequency in stated], np.uint8)
