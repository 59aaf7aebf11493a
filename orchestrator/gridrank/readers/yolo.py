"""Read ground truth in YOLO's format: boxes, polygons or poses."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from gridrank.errors import InputError, check_utf8, count, log
from gridrank.readers import yolo_layout
from gridrank.readers.coco_json import ImageInfo
from gridrank.readers.detection_sets import DetectionSet, LabelledObject, categories_of, stamps_of
from gridrank.readers.image_sizes import upright_size
from gridrank.readers.yolo_text import (
    LARGEST_FRACTION,
    Line,
    box_of,
    in_pixels,
    is_polygon,
    may_be_poses,
    read_lines,
)

_TOLERANCE = 0.01
"""Ultralytics skips an image with a coordinate that is further outside it."""


def read_yolo(path: Path, split: str | None, classes: Mapping[int, str] | None) -> DetectionSet:
    """`path` is a `data.yaml`, or a folder of label files. `classes` replace the set's names."""
    stamps = stamps_of([path])
    if not path.is_dir():
        layout = yolo_layout.from_yaml(path, split)
    elif split:
        raise InputError(f"{path}: a folder of labels has no splits. Give that split's folder.")
    else:
        layout = yolo_layout.from_folder(path, named=classes is not None)
    photos, names = list(layout.labels), classes or layout.names
    check_utf8(photos)
    folders = {photo.parent for photo in photos}
    stamps = stamps_of([*layout.sources, *folders, *photos, *layout.labels.values()]) | stamps
    folder = Path(os.path.commonpath(list(folders)))
    file_names = [photo.relative_to(folder).as_posix() for photo in photos]
    images = [
        ImageInfo(image_id, *upright_size(photo), name)
        for image_id, photo, name in zip(_ids(file_names), photos, file_names, strict=True)
    ]
    objects = _Objects(names, layout.keypoint_shape)
    for image, file in zip(images, layout.labels.values(), strict=True):
        if stamps[str(file)]:
            objects.read(file, image)
    objects.report()
    outlines = [o.segmentation[0] for o in objects.found if isinstance(o.segmentation, list)]
    if path.is_dir() and may_be_poses(outlines):
        log.warning(
            f"{path}: the lines are read as polygons, though all are equally long. If they are "
            "poses, give a data.yaml that has their `kpt_shape`."
        )
    last = max((found.category_id for found in objects.found), default=0)
    return DetectionSet(
        "yolo",
        images,
        categories_of(names or {number: number for number in range(last + 1)}),
        objects.found,
        folder,
        "exif",
        stamps=stamps,
        keypoint_shape=layout.keypoint_shape,
        sigmas=layout.sigmas,
    )


def _ids(file_names: list[str]) -> list[str]:
    """The stems, by which Ultralytics' results go, or as much more as tells the images apart."""
    bare = [os.path.splitext(name)[0] for name in file_names]
    stems = list(map(os.path.basename, bare))
    stem_counts, bare_counts = Counter(stems), Counter(bare)
    return [
        stem if stem_counts[stem] == 1 else path if bare_counts[path] == 1 else name
        for stem, path, name in zip(stems, bare, file_names, strict=True)
    ]


class _Objects:
    def __init__(self, names: Mapping[int, str], keypoint_shape: tuple[int, int] | None) -> None:
        self._names, self._keypoint_shape = names, keypoint_shape
        self._repeated: list[str] = []
        self._outside: list[str] = []
        self.found: list[LabelledObject] = []

    def read(self, file: Path, image: ImageInfo) -> None:
        seen = set()
        for line in read_lines(file):
            if (content := (line.label, *line.numbers)) in seen:
                self._repeated.append(line.place)
            else:
                seen.add(content)
                self.found.append(self._object(line, image))

    def report(self) -> None:
        if repeated := self._repeated:
            log.warning(
                f"{repeated[0]}: left out {count(len(repeated), 'repeated line')} such as this, "
                "as Ultralytics does."
            )
        if outside := self._outside:
            log.warning(
                f"{outside[0]}: {count(len(outside), 'line')} such as this with a coordinate "
                "outside 0 to 1. They are scored as written, though Ultralytics skips their images."
            )

    def _object(self, line: Line, image: ImageInfo) -> LabelledObject:
        if self._names and line.label not in self._names:
            raise line.error(
                f"the class {line.label} has no name: the names are numbered {min(self._names)} "
                f"to {max(self._names)}. Add its name, or mend the line."
            )
        shape, points = self._parts(line)
        size = image.height or 0, image.width or 0
        coordinates = [*shape, *(value for x, y, seen in points if seen for value in (x, y))]
        if (furthest := max(map(abs, coordinates))) > LARGEST_FRACTION:
            raise line.error(
                f"{furthest:g} is no fraction of the image. Divide x and the width by the "
                "image's width, and y and the height by its height."
            )
        if max(coordinates) > 1 + _TOLERANCE or min(coordinates) < -_TOLERANCE:
            self._outside.append(line.place)
        box = in_pixels(box_of(shape), *size)
        found = LabelledObject(image.id, line.label, line.place, box, iscrowd=False)
        if is_polygon(shape):
            found.segmentation = [in_pixels(shape, *size)]
        found.keypoints = [n for x, y, seen in points for n in (x * size[1], y * size[0], seen)]
        return found

    def _parts(self, line: Line) -> tuple[list[float], list[tuple[float, float, float]]]:
        """The box or polygon, and each keypoint with its visibility."""
        numbers = line.numbers
        if self._keypoint_shape and len(numbers) != 4:
            keypoints, step = self._keypoint_shape
            if len(numbers) != 4 + keypoints * step:
                raise line.error(
                    f"has {len(numbers)} numbers after the class, and `kpt_shape` asks for "
                    f"{4 + keypoints * step}: a box and {keypoints} keypoints. Mend one."
                )
            xs, ys = numbers[4::step], numbers[5::step]
            seen = numbers[6::3] if step == 3 else [min(p) >= 0 for p in zip(xs, ys, strict=True)]
            return numbers[:4], list(zip(xs, ys, map(float, seen), strict=True))
        if len(numbers) != 4 and not is_polygon(numbers):
            raise line.error(
                f"has {count(len(numbers), 'number')} after the class, where a box has 4 and a "
                "polygon an x and a y for each point. If one is a score, these are predictions. "
                "Poses need `kpt_shape` in a data.yaml."
            )
        return numbers, []
