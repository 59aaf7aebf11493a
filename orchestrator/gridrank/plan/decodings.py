"""Settle how each image becomes the pixels that were labelled, or say why that is not known."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gridrank.config.schema import SuiteConfig
from gridrank.errors import InputError, count
from gridrank.readers.pixels import SIXTEEN_BITS, Depth, ImageFacts, PixelRange, inspect_image
from gridrank.samples.files import Decoding, SampleFile
from gridrank.store.facts import Facts
from gridrank.tasks.family import TaskFamily

Files = dict[int, SampleFile]
_Size = tuple[int, int]
_LEAST_SPAN = 0.25
"""The share of a range that a suite's values must span, for that range to be the one meant."""
_OVERSHOOT = 0.05
"""Resizing takes values a little past black and white."""
_read_facts = msgspec.json.Decoder(ImageFacts | None).decode


class _Image(msgspec.Struct):
    files: Files
    sample: int
    facts: ImageFacts
    declared: _Size | None

    @property
    def file(self) -> SampleFile:
        return self.files[self.sample]

    @property
    def is_labelled_turned(self) -> bool | None:
        """What the declared size shows. A half turn, a mirror or a square shows nothing."""
        sizes = self.facts.size, self.facts.turned_size
        return bool(sizes.index(self.declared)) if sizes.count(self.declared) == 1 else None

    def decode_with(self, **settings: object) -> None:
        decoding = replace(self.file.decoding or Decoding(), **settings)
        self.files[self.sample] = replace(self.file, decoding=decoding)


def settle(
    views: Sequence[tuple[Files, Facts]],
    task: TaskFamily,
    config: SuiteConfig,
    warn: Callable[[str], None],
) -> None:
    """Give a `decoding` to each of the views' files that needs one."""
    stated_range = _checked(config)
    is_scaled = getattr(task.options, "box_units", None) == "normalized"
    sizes: dict[int, _Size | None] = {}
    tagged, deep, misfits = list[_Image](), defaultdict(list), list[_Image]()
    for files, facts in views:
        for sample, file in files.items():
            if (found := _facts_of(file, facts)) is None:
                continue
            if sample not in sizes:
                sizes[sample] = task.declared_size(sample)
            image = _Image(files, sample, found, sizes[sample])
            if found.orientation != 1:
                tagged.append(image)
            if found.depth:
                deep[found.depth.kind].append(image)
            if found.orientation != 1 or image.declared not in (None, found.size):
                misfits.append(image)
    _turn(tagged, config.orientation or task.orientation, warn)
    for images in deep.values():
        _scale(images, stated_range, warn)
    _warn_of_sizes(misfits, is_scaled, warn)


def needs_others(files: Files, facts: Facts, task: TaskFamily, config: SuiteConfig) -> bool:
    """Whether `settle` could decode one of these files otherwise, were it given the whole suite."""
    for sample, file in files.items():
        if (found := _facts_of(file, facts)) is None:
            continue
        if found.depth and found.depth.white is None and not config.pixel_range:
            return True
        if found.orientation == 1 or config.orientation or task.orientation:
            continue
        if _Image(files, sample, found, task.declared_size(sample)).is_labelled_turned is None:
            return True
    return False


def _checked(config: SuiteConfig) -> PixelRange | None:
    if config.orientation not in (None, "exif", "stored"):
        raise InputError(f"orientation is {config.orientation!r}. Give exif or stored.")
    if (ends := config.pixel_range) is None:
        return None
    if len(ends) != 2 or not -1e30 < ends[0] < ends[1] < 1e30:
        raise InputError(f"pixel_range is {ends}. Give black and then white, as in [0, 4095].")
    return ends[0], ends[1]


def _facts_of(file: SampleFile, facts: Facts) -> ImageFacts | None:
    def inspect() -> str:
        with (
            io.BytesIO(file.read()) if file.embedded else Path(str(file.path)).open("rb") as stream
        ):
            try:
                return msgspec.json.encode(inspect_image(stream, file)).decode()
            except InputError:  # a command may read it, and our own workers will say why not
                return "null"

    return _read_facts(facts.about(str(file.sha256), "images", inspect)) if file.is_image else None


def _turn(tagged: list[_Image], orientation: str | None, warn: Callable[[str], None]) -> None:
    """Photos that settle nothing follow the others, which were labelled with the same tool."""
    shown = {image.is_labelled_turned for image in tagged} - {None}
    unsettled = []
    for image in tagged:
        is_turned = orientation == "exif" if orientation else image.is_labelled_turned
        if is_turned or (is_turned is None and shown == {True}):
            image.decode_with(orientation=image.facts.orientation)
        elif is_turned is None and shown != {False}:
            unsettled.append(image)
    if unsettled:
        warn(
            f"An EXIF tag turns or mirrors {count(len(unsettled), 'photo')}, such as "
            f"{unsettled[0].file}, and the labels do not show which way up they were seen. They "
            "are given as they are stored. Set `orientation: exif` on the suite to give them "
            "as a photo viewer shows them, or `orientation: stored` to keep this."
        )


def _scale(images: list[_Image], stated: PixelRange | None, warn: Callable[[str], None]) -> None:
    """One range serves all images of a kind, so that a dark one stays dark."""
    depths = [image.facts.depth for image in images if image.facts.depth]
    unsaid = [depth for depth in depths if depth.white is None]
    usual = stated or (_usual_range(unsaid) if unsaid else None)
    problem = _range_problem(unsaid) if unsaid and not usual else None
    dark = []
    for image, depth in zip(images, depths, strict=True):
        pixel_range = (0.0, float(depth.white)) if depth.white and not stated else usual
        if pixel_range is None:
            image.decode_with(problem=problem)
            continue
        if not stated and 0 < depth.most < pixel_range[1] / 16:
            dark.append(image)
        if pixel_range != depth.plain_range:
            image.decode_with(pixel_range=pixel_range)
    if dark:
        warn(
            f"{count(len(dark), 'image')} of more than 8 bits will be nearly black beside the "
            f"others, such as {dark[0].file}. If they have fewer bits, give them a suite of "
            "their own with its `pixel_range`. If not, state this suite's `pixel_range`."
        )


def _usual_range(depths: list[Depth]) -> PixelRange | None:
    least, most = min(depth.least for depth in depths), max(depth.most for depth in depths)
    kind = depths[0].kind
    whites = (
        [SIXTEEN_BITS] if kind == "16-bit" else [1, 255] if "float" in kind else [255, SIXTEEN_BITS]
    )
    for white in whites:
        is_within = -_OVERSHOOT * white <= least and most <= (1 + _OVERSHOOT) * white
        if is_within and most - least >= _LEAST_SPAN * white:
            return 0.0, float(white)
    return None


def _range_problem(depths: list[Depth]) -> str:
    least, most = min(depth.least for depth in depths), max(depth.most for depth in depths)
    is_whole = "float" not in depths[0].kind and 0 <= least <= most / 2
    example = (
        (0, 2 ** max(8, int(most).bit_length()) - 1)
        if is_whole
        else (least, most + (least == most))
    )
    whole_scale = f" or, for all 16 bits, [0, {SIXTEEN_BITS}]" * (depths[0].kind == "16-bit")
    return (
        f"the suite's {depths[0].kind} images hold values from {least:g} to {most:g}, which does "
        "not show what is black and what is white. Say so on the suite, as in "
        f"`pixel_range: [{example[0]:g}, {example[1]:g}]`{whole_scale}"
    )


def _warn_of_sizes(images: list[_Image], is_scaled: bool, warn: Callable[[str], None]) -> None:
    """Labels that are scaled to the image need only be the same way up."""
    swapped, resized = [], []
    for image in images:
        is_turned = image.file.decoding and image.file.decoding.orientation != 1
        size = image.facts.turned_size if is_turned else image.facts.size
        if image.declared in (None, size):
            continue
        if image.declared == size[::-1]:
            swapped.append((image, size))
        elif not is_scaled:
            resized.append((image, size))
    advice = (
        "If they were labelled the other way up, turn the files, or mend the suite's "
        "`orientation`. If only the ground truth's width and height are swapped, mend those.",
        "Outputs in an image's own pixels will miss its labels. Point `images` at the files that "
        "were labelled, or scale the outputs, as `box_units: normalized` does for boxes.",
    )
    for misfits, fix in zip((swapped, resized), advice, strict=True):
        if misfits:
            first, (height, width) = misfits[0]
            assert first.declared is not None
            warn(
                f"The size of {count(len(misfits), 'image')} is not that of their labels: "
                f"{first.file} decodes as {width}x{height}, and the ground truth says "
                f"{first.declared[1]}x{first.declared[0]}. {fix}"
            )
