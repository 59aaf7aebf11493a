"""Read a model's predictions from a folder of YOLO text files, one for each image."""

from pathlib import Path
from typing import NamedTuple

from gridrank.errors import InputError, count, log
from gridrank.readers.folders import files_under
from gridrank.readers.yolo_text import (
    LARGEST_FRACTION,
    Line,
    box_of,
    is_label_file,
    is_polygon,
    may_be_poses,
    read_lines,
)

_OVERSHOOT = 0.02
_NO_SCORE = "Labels have no score, and Ultralytics writes one only with save_conf=True."


class Detection(NamedTuple):
    file: str
    line: Line
    score: float
    outline: list[float]
    """A box or a polygon."""
    points: list[float]
    """For each keypoint, x, y and a confidence."""


def read_detections(
    folder: Path, score_column: str | None, keypoints: int, polygons: bool
) -> list[Detection]:
    """The lines may be poses of so many `keypoints`. With `polygons`, those are expected."""
    files = {name: path for name, path in files_under(folder).items() if is_label_file(name)}
    if not files:
        raise InputError(f"{folder}: holds no YOLO text file. Give the folder that has them.")
    lines = [(name, line) for name, path in files.items() for line in read_lines(path)]
    second = score_column == "second"
    found = [_detection(name, line, second, keypoints) for name, line in lines]
    if not polygons and may_be_poses([detection.outline for detection in found]):
        raise found[0].line.error(
            "all lines are equally long, as those of poses are. Score poses as keypoints, or "
            "against a data.yaml that has their `kpt_shape`. Score polygons as segm."
        )
    if problem := _score_problem(found, second, keypoints):
        doubt_score_column(folder, score_column, problem)
    return found


def read_otherwise(found: list[Detection], second: bool, keypoints: int) -> list[Detection]:
    """The same lines, with the score in the other column."""
    return [_detection(d.file, d.line, not second, keypoints) for d in found]


def doubt_score_column(folder: Path, score_column: str | None, problem: str) -> None:
    """Refuse the files, or only warn if the column was declared."""
    other = "last" if score_column == "second" else "second"
    message = (
        f"{folder}: {problem} If the score is {other} on each line, declare score_column: {other}."
    )
    if score_column is None:
        raise InputError(f"{message} If it is last, declare score_column: last.")
    log.warning(message)


def are_fractions(detections: list[Detection]) -> bool:
    return all(max(map(abs, found.outline)) <= LARGEST_FRACTION for found in detections)


def _detection(file: str, line: Line, second: bool, keypoints: int) -> Detection:
    numbers = line.numbers[1:] if second else line.numbers[:-1]
    points: list[float] = []
    if keypoints and len(numbers) == 4 + 3 * keypoints:
        numbers, points = numbers[:4], numbers[4:]
    elif keypoints and len(numbers) == 4 + 2 * keypoints:
        pairs = zip(numbers[4::2], numbers[5::2], strict=True)
        numbers, points = numbers[:4], [value for x, y in pairs for value in (x, y, 1.0)]
    if len(numbers) != 4 and keypoints:
        raise line.error(
            f"has {count(len(line.numbers), 'number')} after the class, where a box, {keypoints} "
            f"keypoints and a score make {5 + 3 * keypoints} or {5 + 2 * keypoints}. {_NO_SCORE}"
        )
    if len(numbers) != 4 and not is_polygon(numbers):
        raise line.error(
            f"has {count(len(line.numbers), 'number')} after the class, where a box with its "
            f"score has 5. {_NO_SCORE} Poses need the task keypoints, and a track's id must go."
        )
    return Detection(file, line, line.numbers[0 if second else -1], numbers, points)


def _score_problem(found: list[Detection], second: bool, keypoints: int) -> str | None:
    """A score that is taken for a coordinate pushes boxes out of the image."""
    otherwise = read_otherwise(found, second, keypoints)
    stated, other = ("second", "last") if second else ("last", "second")
    if not (are_fractions(found) and are_fractions(otherwise)):
        fits, would_fit = (all(0 <= d.score <= 1 for d in ds) for ds in (found, otherwise))
        return f"only the {other} number lies between 0 and 1." if would_fit and not fits else None
    outside, fewer = (sum(map(_leaves_image, ds)) for ds in (found, otherwise))
    if 5 * outside < len(found) or 4 * fewer >= outside:
        return None
    return (
        f"with the score {stated}, {outside:,} of {len(found):,} boxes leave their images, and "
        f"with it {other}, {fewer:,} do."
    )


def _leaves_image(detection: Detection) -> bool:
    x, y, width, height = box_of(detection.outline)
    return min(x, y) < -_OVERSHOOT or max(x + width, y + height) > 1 + _OVERSHOOT
