"""The records of COCO's JSON files, and the way from text to records to columns."""

import itertools
import re
from collections.abc import Callable, Sequence
from operator import attrgetter, length_hint
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import numpy as np

from gridrank.errors import InputError, some
from gridrank.files.documents import parse_json
from gridrank.files.ids import IdIndex, id_text
from gridrank.tasks.coco.options import CategoryId
from gridrank_kernels import Floats, Indices

Id = int | float | str
Side = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Document = TypeVar("_Document")


class Rle(msgspec.Struct, gc=False):
    size: tuple[Side, Side]
    counts: str | list[int]


Segmentation = list[list[float]] | Rle | None


class Image(msgspec.Struct, gc=False):
    id: Id
    height: Side | None = None
    width: Side | None = None
    file_name: str | None = None


class Category(msgspec.Struct, gc=False):
    id: CategoryId
    name: Id | None = None


# A task declares only the fields that it uses, so that the others are skipped and never built.
class Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: CategoryId
    id: Id | None = None
    bbox: list[float] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None


class MaskAnnotation(Annotation, gc=False):
    segmentation: Segmentation = None


class PoseAnnotation(Annotation, gc=False):
    keypoints: list[float] | None = None
    num_keypoints: float | None = None


_Annotation = TypeVar("_Annotation", bound=Annotation)


class Dataset(msgspec.Struct, Generic[_Annotation]):
    images: list[Image]
    categories: list[Category]
    annotations: list[_Annotation]


class Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: CategoryId
    score: float
    bbox: list[float] | None = None


class MaskResult(Result, gc=False):
    segmentation: Segmentation = None


class PoseResult(Result, gc=False):
    keypoints: list[float] | None = None


def decode(
    data: bytes,
    path: Path,
    kind: type[_Document],
    unwrap: Callable[[Any, Path], Any],
    refusal: type[InputError],
) -> _Document:
    """Typed records. A file that is not plain JSON of that shape goes through `unwrap` first."""
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError):
        document = unwrap(parse_json(data, path), path)
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`", "").partition(" - at $")
        for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", place):
            document = document[name or int(index)]
        where = place.removeprefix(".") if place.startswith(".") else f"results{place}"
        raise refusal(
            f"{path}, {where}: {problem}. Found {some([document])}. Write it as COCO's format asks."
        ) from error


def column(records: Sequence[Any], name: str) -> list[Any]:
    return list(map(attrgetter(name), records))


def numbers(records: Sequence[Any], name: str) -> Floats:
    """NaN stands for a field that is absent."""
    return np.array(column(records, name), np.float64)


def lengths(lists: Sequence[Any]) -> Indices:
    """None counts as empty."""
    return np.fromiter(map(length_hint, lists), np.int64, len(lists))


def flatten(lists: Sequence[Sequence[float]]) -> Floats:
    return np.fromiter(itertools.chain.from_iterable(lists), np.float64)


def positions(ids: Sequence[Id], index: IdIndex) -> Indices:
    """Each id's position among the images, or -1."""
    found = {}
    for value in set(ids):
        text = id_text(value)
        position = None if text is None else index.find(text)
        found[value] = -1 if position is None else position
    return np.fromiter(map(found.__getitem__, ids), np.int64, len(ids))


def lookup(values: Indices, known: Indices) -> Indices:
    """Each value's position in the ascending array `known`, or -1."""
    if len(known) == 0:
        return np.full(len(values), -1)
    low, span = known[0] - 1, known[-1] - known[0] + 2
    if span < 1 << 20:
        table = np.full(span + 1, -1)
        table[known - low] = np.arange(len(known))
        return np.asarray(table.take(values - low, mode="clip"))
    at = np.searchsorted(known, values).clip(max=len(known) - 1)
    return np.where(known[at] == values, at, -1)
