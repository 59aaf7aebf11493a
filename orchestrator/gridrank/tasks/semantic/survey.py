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
from gridrank.tasks.semantic.legend import UNKNOWN, Table, unknown_among, values_in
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
        self._palettes = {file: p for file in self._fullest if (p := palette_of(file))}

    def reading(self) -> ReadingName | Mapping[int, Target]:
        """How the files are numbered, as `prediction_map` would say it."""
        legend, declared = self._legend, self._legend.options.prediction_map
        if declared is not UNSET and declared is not None and declared != "mask":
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
        reading = overlaps.other_reading() or overlaps.suspected_reading()
        return not self._sampled or bool(reading) or overlaps.looks_reordered()

    def holds_levels(self, table: Table) -> bool:
        return self._legend.holds_levels({*self._palettes.values()}, table)

    def has_soft_masks(self) -> bool:
        legend = self._legend
        greys = self._values(legend.reading("mask")) - {0, 1, 255, *legend.values.tolist()}
        return bool(greys) or any(each.is_jpeg for each in self._sampled.values())

    @cached_property
    def colours(self) -> dict[int, int]:
        """Each colour's position among the classes, by the options and the labels' palette."""
        legend, shown = self._legend, dict[int, set[int]]()
        for index, colour in enumerate(self._labels.palette):
            # Black also fills up a palette.
            if legend.true[index] != UNKNOWN and (colour != colours.BLACK or colour not in shown):
                shown.setdefault(colour, set()).add(int(legend.true[index]))
        known = {colour: min(found) for colour, found in shown.items() if len(found) == 1}
        is_indexed = self._palettes and not any(each.is_colour for each in self._sampled.values())
        if legend.is_binary and is_indexed and not (known or legend.colours):
            dark, bright = legend.reading("mask")[[0, 255]].tolist()
            return {colours.BLACK: dark, colours.WHITE: bright}
        return known | legend.colours

    def advice_to_declare(self) -> str:
        maps = (label_map for _, label_map in readable(self._fullest[: 8 * _FRAMES_SAMPLED]))
        return colours.advice_to_declare(colours.colours_of(maps))

    def _values(self, table: Table) -> set[int]:
        maps = (each for each in self._sampled.values() if not each.is_colour)
        has_levels = self.holds_levels(table)
        return {value for each in maps for value in distinct(values_in(each, table, has_levels))}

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
        indexed, kinds = self._palettes, {*self._palettes.values()}
        if not indexed or legend.options.colors == "ignore" or self.holds_levels(table):
            return False
        if all(colours.is_grey(p) and not colours.grey_levels(p) for p in kinds):
            return False  # each index is its own level
        if conflict := colours.palette_conflict(indexed):
            if colours.colours_of(self._sampled.values()) <= self.colours.keys():
                return True
            advice = self.advice_to_declare()
            raise PredictionSchemaError(f"{self._path}: {conflict} {advice} {_AS_IDS}")
        at_odds = set(filter(self._is_at_odds, kinds))
        if at_odds and kinds <= self._labels.unordered_palettes:
            return True  # they were saved as the labels were
        suspects = [file for file, palette in indexed.items() if palette in at_odds]
        return self._colours_fit(readable(suspects) if suspects else self._sampled.items())

    def _is_at_odds(self, palette: Palette) -> bool:
        """Whether it shows one class in the colour that the labels have for another."""
        positions = self._legend.predicted[: len(palette)].tolist()
        pairs = zip(positions, palette, strict=True)
        return any(
            0 <= position != self.colours.get(colour, position) for position, colour in pairs
        )

    def _colours_fit(self, maps: Iterable[tuple[Path, LabelMap]]) -> bool:
        """One palette may be the labels' in another order, or one of its own. Labels tell which.

        To fit better is not enough, or a weak model would get the higher of two scores.
        """
        frames = []
        for _, label_map, truth in self._with_truth(maps):
            if not {*label_map.used_palette().values()} <= self.colours.keys():
                return False
            if not label_map.palette:
                continue
            codes, table = colours.look_up(label_map, self.colours)
            by_colour, by_index = table[codes], self._legend.predicted.take(label_map.pixels)
            if by_index.min() == UNKNOWN:
                return True
            if ((by_colour != by_index) & (truth >= 0)).any():
                frames.append(np.stack([truth, by_colour, by_index])[:, truth >= 0])
            if len(frames) == _FRAMES_SAMPLED:
                break
        if not frames:
            return False
        truth, by_colour, by_index = np.concatenate(frames, axis=1)
        disputed = by_colour != by_index
        found = f"{self._path}: its palette has the labels' colours at other indices."
        if _fits_well(truth, by_colour, disputed):
            log.warning(f"{found} The colours fit the labels, so they are read. {_AS_IDS}")
            return True
        if not _fits_well(truth, by_index, disputed):
            log.warning(
                f"{found} Neither fits the labels well, so the indices are read. If the colours "
                f"tell the classes, set the option `prediction_map: colors`. {_AS_IDS}"
            )
        return False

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


def _fits_well(truth: NDArray[Any], found: NDArray[Any], disputed: NDArray[np.bool_]) -> bool:
    """Right on most disputed pixels, and nearer to perfect than to chance (kappa over 0.5)."""
    is_right = found == truth
    shares = np.bincount(truth, minlength=max(found.max(), 0) + 1) / len(truth)
    chance = shares[found[found >= 0]].sum() / len(truth)
    return bool(is_right[disputed].mean() > 0.5 and is_right.mean() > (1 + chance) / 2)
