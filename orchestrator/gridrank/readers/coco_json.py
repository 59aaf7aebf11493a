"""Read COCO's JSON files, ground truth and results, into typed records."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from gridrank.errors import InputError, some
from gridrank.readers.documents import parse_json
from gridrank.readers.text import decode, read_bytes
from gridrank.readers.validation import failure

Id = int | float | str
CategoryId = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
Side = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Document = TypeVar("_Document")


class Rle(msgspec.Struct, gc=False):
    size: tuple[Side, Side]
    counts: str | list[int]


Segmentation = list[list[float]] | Rle | None


class ImageInfo(msgspec.Struct, gc=False):
    id: Id
    height: Side | None = None
    width: Side | None = None
    file_name: str | None = None
    # Only these show that a file is CrowdPose's or LVIS's.
    crowd_index: Any = msgspec.field(default=None, name="crowdIndex")
    neg_category_ids: Any = None
    not_exhaustive_category_ids: Any = None


class Category(msgspec.Struct, gc=False):
    id: CategoryId
    name: Id | None = None
    supercategory: Any = None
    frequency: Any = None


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
    images: list[ImageInfo]
    categories: list[Category]
    annotations: list[_Annotation]


class BoxResult(msgspec.Struct, gc=False):
    category_id: CategoryId
    score: float
    image_id: Id | None = None
    bbox: list[float] | None = None
    # Some programs add these names, which may show that the ids are not the ground truth's.
    file_name: Any = None
    category_name: Any = None


class MaskResult(BoxResult, gc=False):
    segmentation: Segmentation = None


class PoseResult(BoxResult, gc=False):
    keypoints: list[float] | None = None


def read_utf8(path: Path) -> bytes:
    """These files are large and nearly always ASCII, which is then not copied."""
    data = read_bytes(path)
    return data if data.isascii() and 0 not in data[:4] else decode(data, path).encode()


def parse(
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
        document = unwrap(parse_json(data.decode(), path), path)
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, place, found = failure(error, document)
        where = place if place[:1].isalpha() else f"results{place}"
        advice = f"Found {some([found])}. Write it as COCO's format asks."
        raise refusal(f"{path}, {where}: {problem.replace('`', '')}. {advice}") from error
