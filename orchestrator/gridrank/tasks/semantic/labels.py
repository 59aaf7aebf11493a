"""A ground truth of label maps: which files they are, and how their pixels become classes."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace
from numpy.typing import NDArray

from gridrank.errors import InputError, count, log, some
from gridrank.readers.label_maps import (
    LabelMap,
    LabelMapError,
    Palette,
    decode,
    distinct,
    palette_of,
)
from gridrank.readers.text import read_bytes
from gridrank.tasks.frames import by_frame, naming_file
from gridrank.tasks.semantic import cityscapes, colours, hints, shades
from gridrank.tasks.semantic.files import fullest_first, maps_by_kind, readable
from gridrank.tasks.semantic.legend import UNKNOWN, Legend, Table, classes_of, values_in
from gridrank.tasks.semantic.options import SemanticOptions
from gridrank.tasks.semantic.presets import CITYSCAPES, VOC, VOID, Preset, preset_named
from gridrank.tasks.semantic.shards import maps_in_shards

_FRAMES_SAMPLED = 8
_PIXELS_SCANNED = 1 << 24
_SPLITS = {"train", "val", "test", "training", "validation"}


class Labels:
    def __init__(self, location: Path, options: SemanticOptions) -> None:
        self.location = location
        self.in_shards = maps_in_shards(location, options)
        found, *other_kinds = [self.in_shards.maps] if self.in_shards else maps_by_kind(location)
        preset = preset_named(options.format) if options.format else None
        self.has_cityscapes_names = any(map(cityscapes.is_label_file, found.values()))
        self.has_cityscapes_names |= preset is CITYSCAPES
        if preset is None and self.has_cityscapes_names and _leaves_open(options):
            preset = CITYSCAPES
        chosen = cityscapes.label_files(found) if preset is CITYSCAPES else found
        self._fullest = fullest_first(chosen.values())
        has_label_ids = self._has_label_ids(preset, options)

        # Train ids that the options describe in full need no preset, and keep their ids and keys.
        complete = not (options.format or has_label_ids or len(chosen) < len(found))
        adopted = preset if not (complete and options.classes) else None
        frames = by_frame(chosen, cityscapes.frame_name if adopted is CITYSCAPES else str)
        self.ids = sorted(frames)
        self.files = [frames[sample_id] for sample_id in self.ids]
        if preset and not _has_classes_of(preset, options):
            preset = adopted = None
        if adopted:
            options = _filled_in(options, adopted, has_label_ids)
        self.legend = Legend(options, preset, has_label_ids)

        self._by_colour = self._is_read_by_colour()
        palettes = {} if self._by_colour else {file: palette_of(file) for file in self.files}
        palettes = {file: palette for file, palette in palettes.items() if palette}
        kinds = {*palettes.values()}
        self._has_levels = self.legend.holds_levels(kinds, self.legend.true)
        by_shade = not self._has_levels and shades.are_classes(location, palettes, self.legend)
        self._by_shade = by_shade
        indexed = {} if self._has_levels or by_shade else palettes
        self.unordered_palettes = set() if indexed else kinds
        """Those of the labels' palettes whose indices mean nothing."""
        self.palette = max(indexed.values(), key=len, default=())
        """The colours with which the labels show their values."""
        self.reading = [adopted.name, has_label_ids] if adopted else []
        """What decides the labels' meaning, beside their bytes and the options."""
        self.reading += ["grey levels"] * self._has_levels + ["shades"] * by_shade
        self.reading += ["ids or masks"] * bool(options.threshold)

        if indexed and len(indexed) < len(self.files):
            shades.warn_if_white_may_be_ignored(location, indexed, self.legend)
        self._check_colours(indexed)
        self._warn_of_other_files(other_kinds, bool(adopted))
        self._has_warned = False
        self._look_for_classes()

    def read(self, sample: int) -> tuple[NDArray[Any], Table]:
        """A frame's values, and the table for them. `classes` looks them up."""
        with naming_file(file := self.files[sample]):
            return self._values(decode(read_bytes(file)))

    def classes(self, sample: int, values: NDArray[Any], table: Table) -> NDArray[Any]:
        positions: NDArray[Any] = table.take(values)
        if positions.min() == UNKNOWN:
            maps = [each for each in self._sample() if not each.is_colour]
            seen = {v for each in maps for v in distinct(values_in(each, table, self._has_levels))}
            advice = hints.for_labels(self.legend, seen | {*distinct(values)})
            if any(each.palette for each in maps):
                advice += " Or are the palette's indices not ids? "
                advice += colours.advice_to_declare(self._sampled_colours())
            raise InputError(
                f"{self.files[sample]} holds the value "
                f"{some(distinct(values[positions == UNKNOWN]))}, and the class ids are "
                f"{self.legend.span()}. {advice}{self._advice_on_format()}"
            )
        return positions

    def warn_of_absent(self, labelled: Collection[int], frames: int) -> None:
        """`labelled` are the positions of the classes that so many frames have."""
        legend = self.legend
        scored = (legend.predicted[legend.values] >= 0).tolist()
        names = enumerate(legend.classes.values())
        absent = [name for n, name in names if scored[n] and n not in labelled]
        if absent and frames and not self._has_warned:
            log.warning(
                f"{self.location}: no pixel of {count(frames, 'frame')} is labelled as the class "
                f"{some(absent, 20)}. {hints.for_absent(legend, labelled)}"
            )

    def _values(self, label_map: LabelMap) -> tuple[NDArray[Any], Table]:
        legend = self.legend
        if label_map.is_jpeg and not legend.options.threshold:
            raise LabelMapError(
                "is a JPEG, which changes values. For black and white masks, set the option "
                "`threshold: 128`. Other label maps must be PNG or TIFF."
            )
        if self._by_colour:
            return colours.look_up(label_map, legend.colours)
        if label_map.is_colour and legend.preset is VOC and legend.colours:
            codes, ids = colours.look_up(label_map, legend.colours)
            return codes, np.where(ids < 0, ids, legend.true[ids])
        if label_map.is_colour and not label_map.is_jpeg:
            found = self._sampled_colours() | colours.colours_of([label_map])
            advice = self._advice_on_format().strip() or colours.advice_to_declare(found)
            raise LabelMapError(f"is a colour image. {advice}")
        if self._by_shade and label_map.palette:
            return legend.class_ids(label_map.levels() // 255), legend.true
        values = values_in(label_map, legend.true, self._has_levels)
        if legend.options.threshold and not label_map.is_jpeg:
            return values, legend.ids_or_mask(values, legend.true)
        return values, legend.true

    def _sample(self) -> Iterable[LabelMap]:
        return (label_map for _, label_map in readable(self._fullest[:_FRAMES_SAMPLED]))

    def _sampled_colours(self) -> set[int]:
        """Of more frames than a sample, so that the user need not come back for a rare class."""
        found: set[int] = set()
        for _, label_map in readable(self._fullest[: 8 * _FRAMES_SAMPLED]):
            found |= colours.colours_of([label_map])
            if len(found) > 256:
                break
        return found

    def _has_label_ids(self, preset: Preset | None, options: SemanticOptions) -> bool:
        """Whether the files are as published. Many people keep copies that hold class ids."""
        if not preset or not preset.label_ids or not _has_classes_of(preset, options):
            return False
        is_named = cityscapes.is_label_file(self._fullest[0])
        if cityscapes.is_named_train_ids(self._fullest[0]):
            return False
        has_void = False
        for label_map in (each for each in self._sample() if not each.is_colour):
            values = {*label_map.used_values()}
            if _beyond_class_ids(preset) & values:
                return True
            has_void |= VOID in values
        if preset is not CITYSCAPES:
            return not has_void
        return is_named and not has_void and bool(options.format or not options.classes)

    def _is_read_by_colour(self) -> bool:
        """`colors` may be meant for the predictions alone, beside labels that hold ids."""
        if not isinstance(self.legend.options.colors, list | dict):
            return False
        maps = list(self._sample())
        if any(each.is_colour or each.palette for each in maps):
            return True
        found = colours.colours_of(maps)
        return bool(found) and found <= self.legend.colours.keys()

    def _check_colours(self, palettes: Mapping[Path, Palette]) -> None:
        options = self.legend.options
        if self._by_colour and (
            options.label_map or options.threshold or options.reduce_zero_label
        ):
            raise InputError(
                "The option colors gives every colour of the labels its class. Remove label_map, "
                "threshold and reduce_zero_label."
            )
        if options.colors != "ignore" and (conflict := colours.palette_conflict(palettes)):
            raise InputError(
                f"{self.location}: {conflict} {colours.advice_to_declare(self._sampled_colours())} "
                "If the indices are ids, set `colors: ignore`."
            )

    def _advice_on_format(self) -> str:
        if not self.has_cityscapes_names or self.legend.options.format or self.legend.preset:
            return ""
        return " For files that are as Cityscapes publishes them, set `format: cityscapes`."

    def _warn_of_other_files(self, other_kinds: list[dict[str, Path]], has_preset: bool) -> None:
        lossless = (name for kind in other_kinds for name in kind if ".jp" not in name[-5:].lower())
        ids = set(self.ids)
        if left_out := [name for name in lossless if name.rpartition(".")[0] not in ids]:
            log.warning(
                f"{self.location}: its PNGs are the labels, so {some(left_out, 3)} is left out. "
                "If these are labels too, save all in one format."
            )
        splits = _SPLITS.intersection(part for name in ids for part in name.split("/")[:-1])
        if has_preset and len(splits) > 1:
            log.warning(
                f"{self.location} holds the splits {some(sorted(splits))}. To score just one, "
                "name its folder as the ground truth."
            )

    def _look_for_classes(self) -> None:
        """Warn now, and so at every run, if that is cheap or the labels have one class alone.

        In any other case `tally` warns, as it sees every pixel anyway.
        """
        labelled: set[int] = set()
        frames = 0
        with suppress(LabelMapError):
            for _, label_map in readable(self._fullest):
                frames += 1
                values, table = self._values(label_map)
                positions = {*table[distinct(values)].tolist()}
                labelled |= {position for position in positions if position >= 0}
                is_costly = len(labelled) > 1 and values.size * len(self.files) > _PIXELS_SCANNED
                if is_costly or UNKNOWN in positions or len(labelled) == len(self.legend.classes):
                    return
            self.warn_of_absent(labelled, frames)
            self._has_warned = True


def _beyond_class_ids(preset: Preset) -> set[int]:
    """The label ids that no file of class ids has. Some mark ignored pixels with 19, not 255."""
    last = len(preset.classes) if preset is CITYSCAPES else len(preset.classes) - 1
    return {value for value in preset.label_ids or () if value > last}


def _leaves_open(options: SemanticOptions) -> bool:
    """Whether the options leave it to the names of the files how they are read."""
    own = options.label_map, options.colors, options.threshold, options.reduce_zero_label
    return all(o is None or o is UNSET for o in own) and _has_classes_of(CITYSCAPES, options)


def _has_classes_of(preset: Preset, options: SemanticOptions) -> bool:
    ids = list(map(str, range(len(preset.classes))))
    return options.classes is None or list(classes_of(options.classes)) == ids


def _filled_in(options: SemanticOptions, preset: Preset, has_label_ids: bool) -> SemanticOptions:
    ignored = [] if options.ignore_label is None else np.ravel(options.ignore_label).tolist()
    if has_label_ids and (unclear := [v for v in ignored if 0 < v < len(preset.classes)]):
        raise InputError(
            f"The option ignore_label has {some(unclear)}, which may be a value of the label files "
            f"or a class id: {preset.name} numbers them differently. Ignore a value of the files "
            "with `label_map: {VALUE: null}`."
        )
    is_named = isinstance(options.classes, list | dict)
    # No class is the background here. One can still be chosen by its name.
    no_background = options.background == 0 and not preset.has_background
    return replace(
        options,
        classes=options.classes if is_named else list(preset.classes),
        background=None if no_background else options.background,
    )
