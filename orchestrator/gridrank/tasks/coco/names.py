"""Join predictions to the ground truth by the names that they give their images and classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import PureWindowsPath
from typing import NamedTuple

from gridrank.errors import PredictionSchemaError, count, log, some
from gridrank.readers.coco_json import Id
from gridrank.readers.ids import IdIndex, id_text, is_whole_number
from gridrank.readers.image_sizes import is_photo
from gridrank.tasks.coco.ground_truth import GroundTruth

NO_CLASS = -(2**62)
"""The label of a detection whose class the ground truth lacks, and which is left out."""

_VOC_SPELLINGS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch"}
_VOC_SPELLINGS |= {"tvmonitor": "tv"}
_PLACEHOLDER = re.compile(r"(label|class)?\d+")
_UNUSED = ("n/a", "background")


class JoinedImages(NamedTuple):
    found: list[int]
    by_name: bool
    """Whether the ids alone would have given something else."""


def join_images(
    pairs: Sequence[tuple[Id | None, str | None]], truth: GroundTruth, source: object
) -> JoinedImages:
    """The position of each image, given as an id and a file name, or -1. Either may be None."""
    index, files = IdIndex(truth.ids), _Files(truth)
    texts = [id_text(image_id) for image_id, _ in pairs]
    by_id = [None if text is None else index.find(text) for text in texts]
    found, moved, strange, either = [], [], [], {}
    for (image_id, name), text, position in zip(pairs, texts, by_id, strict=True):
        if position is not None and (not name or files.is_plainly(name, position)):
            found.append(position)
            continue
        if not name and text and not is_whole_number(text):
            name = text  # a file's name in the place of the id
        by_name = files.find(name) if name and (truth.file_names or position is None) else None
        if name and by_name is not None and position is not None and position != by_name:
            if files.shared_tail(name, by_name) > files.shared_tail(name, position):
                moved.append((image_id, name, position))
            else:  # as 1.jpg may be night/1.jpg, though there is a 1.jpg too
                either[len(found)], by_name = by_name, None
        elif name and by_name is None and position is not None and not files.fits(name, position):
            strange.append((image_id, name, position))
        found.append(next((p for p in (by_name, position) if p is not None), -1))
    for place, by_name in either.items() if moved else ():
        found[place] = by_name
    if moved and strange:
        raise PredictionSchemaError(
            f"{source}: numbers its images otherwise than {truth.path}, which has no file "
            f"{some([name for _, name, _ in strange])}. Were these results made for another split?"
        )
    for image_id, name, position in (moved or strange)[:1]:
        outcome = "So images are joined by file name."
        if strange:
            outcome = f"The ids decide for {count(len(strange), 'image')}. Is this the same split?"
        log.warning(
            f"{source}: image {image_id!r} is {some([name])} here, and "
            f"{some([files.names[position]])} in {truth.path}. {outcome}"
        )
    return JoinedImages(
        found, found != [-1 if position is None else position for position in by_id]
    )


class _Files:
    def __init__(self, truth: GroundTruth) -> None:
        self.names, self._stated = truth.file_names or truth.ids, bool(truth.file_names)
        self._index = IdIndex(self.names)

    def is_plainly(self, name: str, position: int) -> bool:
        """The usual case, which is many times as quick to see as a name is to find."""
        theirs = self.names[position]
        return theirs == name or (theirs.endswith(f"/{name}") and self._index.find(name) is None)

    def find(self, name: str) -> int | None:
        if not self._stated:  # COCO's files are named after their ids
            return self._index.find(_stem(name))
        position = self._index.find_id_or_file(name)
        # The index takes `3.jpg` for `003.jpg`, which is too loose to overrule an id.
        return position if position is not None and self.fits(name, position) else None

    def shared_tail(self, name: str, position: int) -> int:
        """How many of the last parts of the name are those of the image's path."""
        if not self._stated:
            return int(self.find(name) == position)
        paths = name, self.names[position]
        ours, theirs = ([_stem(path), *PureWindowsPath(path).parts[-2::-1]] for path in paths)
        return sum(takewhile(bool, map(str.__eq__, ours, theirs)))

    def fits(self, name: str, position: int) -> bool:
        """True unless the image is known to have another name, whatever its folder and type."""
        return not self._stated or _stem(name) == _stem(self.names[position])


def _stem(name: str) -> str:
    path = PureWindowsPath(unicodedata.normalize("NFC", name.strip()))
    return path.stem if is_photo(path.name) or path.suffix[1:].isalpha() else path.name


class ClassNames:
    """Finds the ground truth's category that a name stands for."""

    def __init__(self, truth: GroundTruth) -> None:
        self._truth = truth
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._plain: dict[str, list[int]] = defaultdict(list)
        for key in truth.class_ids.tolist():
            self._exact[truth.categories[key]].append(key)
            self._plain[_plain(truth.categories[key])].append(key)

    def find(self, name: str, source: object, likely: int | None = None) -> int:
        """The category's id, or `NO_CLASS`. `likely` decides among categories of one name."""
        name = self._truth.about.other_names.get(name, name)
        keys = self._exact.get(name) or self._plain.get(_plain(name)) or [NO_CLASS]
        if likely in keys:
            return likely
        if len(keys) > 1:
            raise PredictionSchemaError(
                f"{source}: {some([name])} is the name of the categories {some(keys)} in "
                f"{self._truth.path}. Map the labels by number, with category_map."
            )
        return keys[0]

    def table(self, names: Mapping[int, str], source: object) -> dict[int, int]:
        """The category of each of a model's labels, where only their names can say."""
        table = {label: self.find(name, source, label) for label, name in names.items()}
        self._report([names[label] for label in table if table[label] == NO_CLASS], table, source)
        return table

    def check_ids(
        self, pairs: Sequence[tuple[int | None, str | None]], source: object
    ) -> list[int] | None:
        """The category of each id and name, or None if the names do not contradict the ids."""
        truth = self._truth
        found = [self.find(name, source, key) if name else NO_CLASS for key, name in pairs]
        outcomes = list(zip(pairs, found, strict=True))
        lost = [(key, name) for (key, name), new in outcomes if new == NO_CLASS]
        if moved := [(name, new) for (key, name), new in outcomes if new not in (key, NO_CLASS)]:
            if not all(name for _, name in lost):
                raise PredictionSchemaError(
                    f"{source}: numbers its classes otherwise than {truth.path}, and has no name "
                    f"for {some([key for key, name in lost if not name])}. Name every class."
                )
            log.warning(
                f"{source}: {some([moved[0][0]])} has another id here than the {moved[0][1]} that "
                f"it has in {truth.path}. So classes are joined by name."
            )
            self._report([str(name) for _, name in lost], dict(enumerate(found)), source)
            return found
        for key, name in lost:
            theirs = truth.categories.get(key) if key is not None else None
            if (
                name
                and theirs
                and not any(_PLACEHOLDER.fullmatch(_plain(n)) for n in (name, theirs))
            ):
                log.warning(
                    f"{source}: the category {key} is {some([name])} here, and {some([theirs])} in "
                    f"{truth.path}. The id decides. If these are different classes, declare "
                    "category_map."
                )
                break
        return None

    def _report(self, lost: list[str], table: Mapping[int, int], source: object) -> None:
        theirs = some(self._truth.categories.values(), 10)
        if lost and len(lost) == len(table):
            raise PredictionSchemaError(
                f"{source}: none of the classes {some(lost)} is among those of "
                f"{self._truth.path}: {theirs}. Give them the ground truth's names."
            )
        if lost := [name for name in lost if _plain(name) not in _UNUSED]:
            log.warning(
                f"{source}: detections of {some(lost)} are left out, as {self._truth.path} has "
                f"no such class. It has {theirs}."
            )


def _plain(name: str) -> str:
    letters = re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())
    return _VOC_SPELLINGS.get(letters, letters)
