"""The file names of Cityscapes, and of the sets that follow it, such as ACDC."""

import re
from collections.abc import Mapping
from pathlib import Path

_LABELS = re.compile(r"_gt(?:Fine|Coarse)?(_ref)?_label(Train)?Ids\.\w+$")
_ENDING = re.compile(
    # From one of the sets' own words, or from the end of a frame's number, up to the extension.
    r"(?:_(?:gt|gtFine|gtCoarse|rgb|leftImg8bit)(?![^_.])|(?<=_\d{6}_\d{6})_|(?<=_frame_\d{6})_)"
    r"[^/]*?(?=(?:\.[A-Za-z]+)?$)"
)
_REFERENCE = re.compile(r"_(gt|rgb)_ref(?![^_.])")


def frame_name(name: str) -> str:
    """The name without its ending. ACDC's view of a place in good weather keeps a `_ref`."""
    return _ENDING.sub(lambda ending: "_ref" if _REFERENCE.match(ending[0]) else "", name)


def is_label_file(file: Path) -> bool:
    return _LABELS.search(file.name) is not None


def is_named_train_ids(file: Path) -> bool:
    return bool((match := _LABELS.search(file.name)) and match[2])


def label_files(files: Mapping[str, Path]) -> dict[str, Path]:
    """The one kind of file that is scored: label ids before train ids, and `_ref` files last."""
    kinds: dict[tuple[bool, bool], dict[str, Path]] = {}
    for name, file in files.items():
        if match := _LABELS.search(file.name):
            kinds.setdefault((bool(match[1]), bool(match[2])), {})[name] = file
    return kinds[min(kinds)] if kinds else dict(files)
