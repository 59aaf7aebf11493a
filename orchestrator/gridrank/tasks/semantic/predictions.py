"""A model's folder of label maps, and how they become the class ids that a bundle holds."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from gridrank.digests import digest_array, digest_value
from gridrank.errors import PredictionSchemaError, some
from gridrank.readers import label_maps
from gridrank.readers.ids import IdIndex
from gridrank.readers.label_maps import LabelMap, LabelMapError, distinct
from gridrank.readers.text import read_bytes
from gridrank.tasks.frames import by_frame, naming_file, refuse_unknown
from gridrank.tasks.semantic import colours, hints
from gridrank.tasks.semantic.files import maps_by_kind
from gridrank.tasks.semantic.labels import Labels
from gridrank.tasks.semantic.legend import UNKNOWN, Legend, Table, unknown_among, values_in
from gridrank.tasks.semantic.presets import CITYSCAPES
from gridrank.tasks.semantic.survey import Survey


def predicted_classes(values: NDArray[Any], legend: Legend, table: Table) -> NDArray[Any]:
    positions: NDArray[Any] = table.take(values)
    if positions.min() != UNKNOWN:
        return positions
    unknown = f"holds the value {some(distinct(values[positions == UNKNOWN]))}"
    if table is not legend.predicted:
        raise LabelMapError(
            f"{unknown}, which has no class in the numbering that the predictions are read by. "
            "Number all of them alike, and say how in the option prediction_map."
        )
    advice = hints.for_predictions(legend, distinct(values))
    raise LabelMapError(f"{unknown}, and the class ids are {legend.span()}. {advice}")


def check_size(size: tuple[int, int], label_file: Path) -> None:
    with naming_file(label_file):
        width, height = label_maps.size_of(label_file)
    if size != (width, height):
        raise LabelMapError(
            f"is {size[0]}x{size[1]}, and {label_file} is {width}x{height}. "
            "Resize predictions to the size of their labels."
        )


class PredictionFolder:
    def __init__(self, path: Path, labels: Labels, index: IdIndex) -> None:
        self._labels, self._legend = labels, labels.legend
        self.files = _joined(path, labels, index)
        self.survey = Survey(path, self.files, labels)
        self.reading = self.survey.reading()
        self._table = self._legend.reading(self.reading)
        self._has_levels = self.survey.holds_levels(self._table)
        self._is_converted = self.reading != "class-ids" or self._has_levels
        # Among soft masks, a map of 0 and 1 is only a faint one.
        self._may_mix_ids = self.reading == "mask" and not self.survey.has_soft_masks()

    def png(self, sample: int) -> bytes:
        """The frame as a bundle holds it. A PNG of class ids is taken as it is."""
        data = read_bytes(file := self.files[sample])
        with naming_file(file, PredictionSchemaError):
            if label_maps.is_png(data) and not self._is_converted:
                check_size(label_maps.size_of(file), self._labels.files[sample])
                return data
            label_map = label_maps.decode(data)
            height, width = label_map.pixels.shape
            check_size((width, height), self._labels.files[sample])
            return label_maps.encode_png(self._legend.class_ids(self._classes(sample, label_map)))

    def key(self) -> str:
        """What decides the rows, beside the files. It is empty for sound files of class ids."""
        if self._is_converted:
            by_colour = self.survey.colours if self.reading == "colors" else None
            how = ["grey levels"] * self._has_levels + ["ids or masks"] * self._may_mix_ids
            return digest_value(digest_array(self._table, "<i4"), by_colour, *how)
        is_declared = self._legend.options.prediction_map is not UNSET
        return "" if is_declared or not self.survey.is_doubtful() else "doubtful"

    def _classes(self, sample: int, label_map: LabelMap) -> NDArray[Any]:
        legend = self._legend
        if label_map.is_jpeg and self.reading != "mask":
            raise LabelMapError(
                "is a JPEG, which changes values. For black and white masks, set the option "
                "`prediction_map: mask`. Other predictions must be PNG or TIFF."
            )
        if self.reading == "colors":
            if not self.survey.colours:
                raise LabelMapError(f"is a colour image. {self.survey.advice_to_declare()}")
            codes, table = colours.look_up(label_map, self.survey.colours)
            return np.asarray(table[codes])
        values = values_in(label_map, self._table, self._has_levels)
        table = legend.ids_or_mask(values, self._table) if self._may_mix_ids else self._table
        classes = predicted_classes(values, legend, table)
        if self.reading == "label-ids" and legend.preset is CITYSCAPES:
            self._refuse_train_ids(sample, values, classes)
        return classes

    def _refuse_train_ids(self, sample: int, values: NDArray[Any], classes: NDArray[Any]) -> None:
        """Every train id is a label id too, so only the labels can tell such a frame apart."""
        if unknown_among(distinct(values), self._legend.predicted):
            return
        truth = self._labels.classes(sample, *self._labels.read(sample))
        as_train_ids, as_label_ids = (
            int(np.sum((found == truth) & (truth >= 0)))
            for found in (self._legend.predicted.take(values), classes)
        )
        if as_train_ids > max(2 * as_label_ids, truth.size / 4):
            raise LabelMapError(
                "holds train ids, and the predictions are read as label ids. Save all of a "
                "model's files in one numbering. For train ids, set no prediction_map."
            )


def _joined(path: Path, labels: Labels, index: IdIndex) -> dict[int, Path]:
    """Each sample's file. Beside PNGs, a folder may hold other kinds of file, such as photos."""
    joined: dict[int, Path] = {}
    unknown = []
    for name, file in by_frame(maps_by_kind(path)[0]).items():
        if (sample := _sample_of(name, index)) is None:  # the folder may be one condition's
            sample = index.find(f"{path.name}/{name}")
        if sample is None:
            unknown.append(name)
        elif joined.setdefault(sample, file) != file:
            raise PredictionSchemaError(
                f"{joined[sample]} and {file} are both for {labels.ids[sample]!r}. Keep one."
            )
    refuse_unknown(path, unknown, labels.location, labels.ids)
    return joined


def _sample_of(name: str, index: IdIndex) -> int | None:
    sample = index.find(name)
    return index.find_id_or_file(f"{name}.png") if sample is None else sample
