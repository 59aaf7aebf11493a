"""Find out from a model's files whether they hold class ids, or masks, colours or label ids."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from gridrank.errors import InputError, PredictionSchemaError, log
from gridrank.readers.label_maps import LabelMap, Palette, distinct, palette_of
from gridrank.tasks.semantic import colours
from gridrank.tasks.semantic.files import fullest_first, readable
from gridrank.tasks.semantic.labels import Labels
from gridrank.tasks.semantic.legend import UNKNOWN, Table, unknown_among
from gridrank.tasks.semantic.numbering import Overlaps
from gridrank.tasks.semantic.options import ReadingName, Target
from gridrank.tasks.semantic.presets import CITYSCAPES
from gridrank_kernels.semantic import label_pairs

_FRAMES_SAMPLED = 4
_AS_IDS = "If the indices are class ids, set the option `prediction_map: class-ids`."


class Survey:
    """Looks at every file's header, and at the pixels of as few as will do."""

    def __init__(self, path: Path, files: Mapping[int, Path], labels: Labels) -> None:
        self._path, self._labels, self._legend = path, labels, labels.legend
        self._samples = {file: sample for sample, file in files.items()}
        self._fullest = fullest_first(self._samples)
        self._sampled = dict(readable(self._fullest[:_FRAMES_SAMPLED]))
        self.palettes = {file: palette_of(file) for file in self._fullest}

    def reading(self) -> ReadingName | Mapping[int, Target]:
        """How the files are numbered, as `prediction_map` would say it."""
        legend, declared = self._legend, self._legend.options.prediction_map
        if declared is not UNSET and declared != "mask":
            return declared
        is_jpeg = any(each.is_jpeg for each in self._sampled.values())
        # One suite may have models that save masks and models that save ids.
        expects_masks = declared == "mask" or legend.options.threshold
        if expects_masks and (is_jpeg or self._values(legend.reading("mask")) - {0, 1}):
            return "mask"
        if is_jpeg:
            return "class-ids"  # and so they are refused
        if self._has_colours() or self._has_palettes_for_colours():
            return "colors"
        # Some models mark ignored pixels with the train id 19.
        if legend.preset is CITYSCAPES and self._values(legend.reading("label-ids")) & {
            *range(20, 34)
        }:
            return "label-ids"
        if legend.is_binary and self._is_black_and_white():
            dark, bright = legend.values[legend.reading("mask")[[0, 255]]].tolist()
            if legend.predicted[255] != UNKNOWN:
                log.warning(
                    f"{self._path} holds only 0 and 255, so 255 is read as the class {bright}, and "
                    "not as ignore_label. If that is wrong, set `prediction_map: class-ids`."
                )
            return {0: dark, 255: bright}
        return "class-ids"

    def is_doubtful(self) -> bool:
        """Whether scoring would refuse these class ids, or warn of their numbering."""
        overlaps = Overlaps(self._legend)
        maps = ((file, each) for file, each in self._sampled.items() if not each.is_colour)
        for _, label_map, truth in self._with_truth(maps):
            true, values, pixels = label_pairs((truth + 1).astype(np.uint16), label_map.pixels)
            overlaps.add(true - 1, values, pixels)
        return not self._sampled or bool(overlaps.other_reading()) or overlaps.looks_reordered()

    @cached_property
    def colours(self) -> dict[int, int]:
        """Each colour's position among the classes, by the options and the labels' palette."""
        legend, shown = self._legend, dict[int, set[int]]()
        for index, colour in enumerate(self._labels.palette):
            # Black also fills up a palette.
            if legend.true[index] != UNKNOWN and (colour != colours.BLACK or colour not in shown):
                shown.setdefault(colour, set()).add(int(legend.true[index]))
        known = {colour: min(found) for colour, found in shown.items() if len(found) == 1}
        return known | legend.colours

    def advice_to_declare(self) -> str:
        maps = (label_map for _, label_map in readable(self._fullest[: 8 * _FRAMES_SAMPLED]))
        return colours.advice_to_declare(colours.colours_of(maps))

    def _values(self, table: Table) -> set[int]:
        maps = (each for each in self._sampled.values() if not each.is_colour)
        return {value for each in maps for value in distinct(self._legend.values_in(each, table))}

    def _has_colours(self) -> bool:
        """Grey may be a declared colour too."""
        legend, maps = self._legend, self._sampled.values()
        if any(each.is_colour for each in maps):
            return True
        if not legend.colours or not unknown_among(
            self._values(legend.predicted), legend.predicted
        ):
            return False
        found = colours.colours_of(maps)
        return bool(found) and found <= legend.colours.keys()

    def _is_black_and_white(self) -> bool:
        legend, has_white = self._legend, False
        if legend.predicted[255] >= 0:
            return False
        for _, label_map in readable(self._fullest):
            if label_map.is_colour or not {*(values := label_map.used_values())} <= {0, 255}:
                return False
            has_white |= 255 in values
            # An ignored 255 may be meant as such, which only a 1 in some other file would show.
            if has_white and legend.predicted[255] == UNKNOWN:
                break
        return has_white

    def _has_palettes_for_colours(self) -> bool:
        """Whether the palettes' colours tell the classes, and their indices do not."""
        legend = self._legend
        table = legend.reading("label-ids" if legend.preset is CITYSCAPES else "class-ids")
        kinds = {p for p in {*self.palettes.values()} if p and not legend.holds_levels(p, table)}
        indexed = {file: palette for file, palette in self.palettes.items() if palette in kinds}
        if not indexed or legend.options.colors == "ignore":
            return False
        if legend.is_binary and not self.colours:
            dark, bright = legend.reading("mask")[[0, 255]].tolist()
            self.colours |= {colours.BLACK: dark, colours.WHITE: bright}
        if conflict := colours.palette_conflict(indexed):
            if colours.colours_of(self._sampled.values()) <= self.colours.keys():
                return True
            advice = self.advice_to_declare()
            raise PredictionSchemaError(f"{self._path}: {conflict} {advice} {_AS_IDS}")
        at_odds = set(filter(self._is_at_odds, kinds))
        suspects = [file for file, palette in indexed.items() if palette in at_odds]
        return self._colours_fit_better(readable(suspects) if suspects else self._sampled.items())

    def _is_at_odds(self, palette: Palette) -> bool:
        """Whether it shows one class in the colour that the labels have for another."""
        positions = self._legend.predicted[: len(palette)].tolist()
        pairs = zip(positions, palette, strict=True)
        return any(
            0 <= position != self.colours.get(colour, position) for position, colour in pairs
        )

    def _colours_fit_better(self, maps: Iterable[tuple[Path, LabelMap]]) -> bool:
        """One palette may be the labels' in another order, or one of its own. Labels tell which."""
        right_by_colour = right_by_index = frames = 0
        for _, label_map, truth in self._with_truth(maps):
            if not {*label_map.used_palette().values()} <= self.colours.keys():
                return False
            if not label_map.palette:
                continue
            codes, table = colours.look_up(label_map, self.colours)
            by_colour, by_index = table[codes], self._legend.predicted.take(label_map.pixels)
            differing = (by_colour != by_index) & (truth >= 0)
            right_by_colour += int(np.sum(differing & (by_colour == truth)))
            right_by_index += int(np.sum(differing & (by_index == truth)))
            if (frames := frames + differing.any()) == _FRAMES_SAMPLED:
                break
        fewer, more = sorted([right_by_colour, right_by_index])
        if frames and more <= 2 * fewer:
            raise PredictionSchemaError(
                f"{self._path}: its palette has the labels' colours at other indices. If the "
                f"colours tell the classes, set the option `prediction_map: colors`. {_AS_IDS}"
            )
        return right_by_colour > right_by_index

    def _with_truth(
        self, maps: Iterable[tuple[Path, LabelMap]]
    ) -> Iterator[tuple[Path, LabelMap, NDArray[Any]]]:
        """With each pixel's true class. A fault in the labels is for scoring to name."""
        for file, label_map in maps:
            with suppress(InputError):
                sample = self._samples[file]
                truth = self._labels.classes(sample, *self._labels.read(sample))
                if truth.shape == label_map.pixels.shape:
                    yield file, label_map, truth.astype(np.int32)
