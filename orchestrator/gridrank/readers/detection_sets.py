"""What the readers of detection labels give: COCO's records, and what else a format settles."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from gridrank.digests import Stamp, stamp_of
from gridrank.readers import coco_json
from gridrank.readers.embedded import Embedded

Stamps = dict[str, Stamp | None]


class LabelledObject(coco_json.Annotation, gc=False):
    """An object in a format other than COCO's. Its `id` says where it is written."""

    segmentation: coco_json.Segmentation = None
    keypoints: list[float] | None = None
    num_keypoints: float | None = None
    difficult: bool = False


@dataclass
class DetectionSet:
    format: str
    images: list[coco_json.ImageInfo]
    categories: list[coco_json.Category]
    annotations: list[Any]
    folder: Path | None = None
    """Where the images are, if the format says."""
    orientation: Literal["exif"] | None = None
    embedded: dict[str, Embedded] | None = None
    """By image id, if the images are within the labels' own files."""
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By image id, the values that can serve as axes."""
    stamps: Stamps = field(default_factory=dict)
    """The files and folders that the labels rest on, as they were before they were read."""
    other_names: Mapping[str, str] = field(default_factory=dict)
    """Further names that the data set has for its classes."""
    keypoint_shape: tuple[int, int] | None = None
    sigmas: list[float] | None = None
    with_masks: Callable[[], list[Any]] | None = None
    """Gives the annotations again with their segmentations, if `annotations` may lack those."""
    from_cvat: bool = False


def stamps_of(paths: Iterable[Path | str]) -> Stamps:
    """An absent file has None, so that its arrival is a change too."""
    stamps: Stamps = dict.fromkeys(map(str, paths))
    for path in stamps:
        try:
            stamps[path] = stamp_of(path)
        except (OSError, ValueError):
            continue
    return stamps


def categories_of(names: Mapping[int, object]) -> list[coco_json.Category]:
    return [coco_json.Category(number, str(name)) for number, name in names.items()]
