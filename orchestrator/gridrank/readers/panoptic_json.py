"""Read the JSON of COCO's panoptic format, and find the PNGs that it names."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from gridrank.errors import InputError, some
from gridrank.readers import coco_json
from gridrank.readers.coco_json import CategoryId, Id
from gridrank.readers.text import stem, suffix

_Flag = bool | Annotated[float, msgspec.Meta(ge=0, le=1, multiple_of=1)]


class Segment(msgspec.Struct, gc=False):
    id: Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
    category_id: CategoryId


class TrueSegment(Segment, gc=False):
    iscrowd: _Flag | None = None
    area: Annotated[float, msgspec.Meta(ge=0, le=2**53)] | None = None


_Segment = TypeVar("_Segment", bound=Segment)


class Png(msgspec.Struct, gc=False):
    file_name: str


class Annotation(Png, Generic[_Segment], gc=False):
    image_id: Id
    segments_info: list[_Segment]


class Category(msgspec.Struct, gc=False):
    id: CategoryId
    name: Id | None = None
    isthing: _Flag | None = None


class ImageInfo(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None


class Dataset(msgspec.Struct):
    annotations: list[Annotation[TrueSegment]]
    categories: list[Category]
    images: list[ImageInfo] = []


class Results(msgspec.Struct):
    annotations: list[Annotation[Segment]]
    categories: list[Category] | None = None


class Pngs(msgspec.Struct):
    """Only the names, which is several times as quick to read."""

    annotations: list[Png]


_Document = TypeVar("_Document", Dataset, Results, Pngs)


def read(path: Path, kind: type[_Document], refusal: type[InputError]) -> _Document:
    if path.is_dir() or suffix(path) == ".png":
        raise refusal(
            f"{path}: a PNG does not say which class a segment has. Name the JSON file that "
            f"lists the segments, such as {path.stem}.json, and keep the PNGs beside it."
        )

    def unwrap(document: Any, path: Path) -> Any:
        document = {"annotations": document} if isinstance(document, list) else document
        listed = document.get("annotations") if isinstance(document, dict) else None
        first = listed[0] if listed and isinstance(listed, list) else None
        if isinstance(first, dict) and "segments_info" not in first:
            raise refusal(
                f"{path}: is not in COCO's panoptic format, since an annotation has {some(first)} "
                "and no 'segments_info'. For masks of single objects, use `task: segm`."
            )
        return document

    return coco_json.parse(coco_json.read_utf8(path), path, kind, unwrap, refusal)


def folder_beside(path: Path) -> Path:
    """Where panopticapi looks for the PNGs: `val` for `val.json`."""
    return path.with_name(stem(path))


def png_names(annotations: Sequence[Png], path: Path, refusal: type[InputError]) -> list[str]:
    """Each one's path within the folder of PNGs."""
    names = [_within_folder(annotation.file_name) for annotation in annotations]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise refusal(
            f"{path}: several annotations have the file_name {some(repeated)}. Give each image "
            "one annotation and a PNG of its own. A distributed sampler may have padded the set."
        )
    return names


def _within_folder(name: str) -> str:
    """A name is data, so it may not lead out of the folder."""
    parts = name.replace("\\", "/").replace("\0", "").split("/")
    leaves = not parts[0] or parts[0].endswith(":") or ".." in parts
    name = parts[-1] if leaves else "/".join(parts)
    # Some programs give the photo's name.
    return f"{name.rpartition('.')[0]}.png" if name.lower().endswith((".jpg", ".jpeg")) else name
