"""Find the images, label files and class names of a YOLO data set, where its tools would."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from gridrank.errors import InputError, count, log, some, suggest
from gridrank.readers import limits
from gridrank.readers.documents import read_yaml
from gridrank.readers.folders import list_files
from gridrank.readers.image_sizes import is_photo
from gridrank.readers.label_lists import read_names
from gridrank.readers.text import read_text
from gridrank.readers.validation import convert
from gridrank.readers.yolo_text import NAMES_FILE, is_label_file

_SPLITS = ("train", "val", "valid", "validation", "test", "minival")


class _Description(msgspec.Struct):
    """The keys of a `data.yaml` beside its splits. `download` is a script, and is never read."""

    path: str | int | None = None
    names: list[Any] | dict[Any, Any] | None = None
    nc: Annotated[float, msgspec.Meta(ge=1, le=limits.CLASSES)] | str | None = None
    kpt_shape: tuple[Annotated[int, msgspec.Meta(ge=1, le=10_000)], Literal[2, 3]] | None = None
    kpt_oks_sigmas: list[Annotated[float, msgspec.Meta(gt=0, le=1e6)]] | None = None


@dataclass
class Layout:
    labels: dict[Path, Path]
    """Each image's label file, which need not exist."""
    sources: list[Path]
    """The files and folders that decide which images and classes there are."""
    names: dict[int, str] = field(default_factory=dict)
    keypoint_shape: tuple[int, int] | None = None
    sigmas: list[float] | None = None


def from_yaml(path: Path, split: str | None) -> Layout:
    document = read_yaml(path)
    if not isinstance(document, dict):
        raise InputError(f"{path}: found {some([document])}. A data.yaml has `val` and `names`.")
    known = {key: document[key] for key in _Description.__struct_fields__ if key in document}
    described = convert(known, _Description, path)
    names, entries = _names(described, path), _entries(document, split or "val", path)
    root = _root(path, str(described.path or ""), entries)
    places = [_place(root, entry) for entry in entries]
    # Ultralytics follows links before it looks for the labels.
    for spelt in (os.path.realpath, os.path.abspath):
        listed = [image for place in places for image in _images(Path(spelt(place)), root)]
        labels = {image: _label_file(image) for image in listed}
        if any(map(os.path.isfile, labels.values())):
            break
    _check_labels(labels, path, whole_folders=all(map(os.path.isdir, places)))
    return Layout(labels, [path, *places], names, described.kpt_shape, described.kpt_oks_sigmas)


def from_folder(folder: Path, named: bool) -> Layout:
    """Darknet's layout. The class names are looked for unless the caller has `named` them."""
    folder = Path(os.path.abspath(folder))
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    photos = _swapped(folder, "labels", "images")
    for place in (photos, folder.parent / "JPEGImages", folder):
        if names := [name for name in list_files(place) if is_photo(name)]:
            break
    else:
        raise InputError(
            f"{folder}: YOLO labels are fractions of their images' sizes, and there is no image "
            "here or in a folder `images` beside `labels`. Put the images there, or link them."
        )
    labels = {place / name: (folder / name).with_suffix(".txt") for name in names}
    _check_labels(labels, folder, whole_folders=True)
    layout = Layout(labels, [folder, place])
    if not named and (file := _names_file(folder)):
        found = read_names(file)
        pairs = found.items() if isinstance(found, dict) else enumerate(found)
        layout.names = {number: str(name) for number, name in pairs}
        layout.sources.append(file)
    return layout


def _names_file(folder: Path) -> Path | None:
    for place in (folder, folder.parent):
        files = sorted([*place.glob("*.names"), *place.glob(NAMES_FILE)])
        if len({tuple(read_text(file).split()) for file in files}) > 1:
            raise InputError(
                f"{place}: either of {some([file.name for file in files])} may name the labels' "
                "classes. Give the right file in the option classes (--classes)."
            )
        if files:
            return files[0]
    return None


def _names(described: _Description, path: Path) -> dict[int, str]:
    given, stated = described.names, str(described.nc).removesuffix(".0")
    if not given and not (stated.isdecimal() and len(stated) < 6):
        raise InputError(f"{path}: has no `names`. List the classes, as in `names: [cat, dog]`.")
    given = given or [f"class_{number}" for number in range(int(stated))]
    pairs = given.items() if isinstance(given, dict) else enumerate(given)
    names = {str(number): name for number, name in pairs}
    numbers = list(map(str, range(len(given))))
    if names.keys() != set(numbers):
        raise InputError(f"{path}: `names` has the keys {some(names)}. Number them from 0 on.")
    if odd := [name for name in names.values() if isinstance(name, list | dict | None)]:
        raise InputError(f"{path}: `names` holds {some(odd[:1])}. Give each class a name.")
    if described.nc is not None and stated != str(len(names)):
        raise InputError(f"{path}: `nc` is {stated}, and there are {len(names)} names. Mend one.")
    return {int(number): str(names[number]) for number in numbers}


def _entries(document: dict[Any, Any], split: str, path: Path) -> list[str]:
    spellings = ("val", "validation", "valid") if split in ("val", "valid") else ()
    value = next(filter(None, map(document.get, (split, *spellings))), None)
    if value is None:
        splits = [name for name in _SPLITS if document.get(name)]
        raise InputError(
            f"{path}: has no split {split!r}. Name one in the option split (--split). "
            f"{suggest(split, splits)}"
        )
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) and "\0" not in entry for entry in entries):
        raise InputError(
            f"{path}: `{split}` is {some([value])}. Give a folder of images, a text file that "
            "lists images, or a list of those."
        )
    return [entry.replace("\\", "/") for entry in entries]


def _root(path: Path, stated: str, entries: list[str]) -> Path:
    """The folder from which the splits' paths start."""
    folder = Path(os.path.abspath(path)).parent
    stated = os.path.expanduser(stated.replace("\\", "/").replace("\0", ""))
    bases = [folder, *_other_bases(folder)] if stated else [folder]
    roots = {os.path.realpath(base / stated): base / stated for base in bases}
    fitting = [root for root in roots.values() if _holds(root, entries)]
    if len(fitting) > 1:
        log.warning(
            f"{path}: `path` is read as {fitting[0]}, though {fitting[1]} fits too. "
            "Write the whole path to choose."
        )
    if fitting:
        return fitting[0]
    if _holds(folder, entries):  # it was written on another machine
        log.warning(f"{path}: the split is not in {stated}, so the one beside this file is read.")
        return folder
    lost = next(e for e in entries if not _holds(folder / stated, [e]))
    raise InputError(
        f"{path}: there is no {lost!r} in {some(list(roots))}. Set `path` to the data set's "
        "folder. gridrank downloads nothing."
    )


def _other_bases(folder: Path) -> Iterator[Path]:
    """Ultralytics starts a relative `path` at the working folder, or at its folder of data sets."""
    yield Path.cwd()
    settings = os.environ.get("YOLO_CONFIG_DIR") or os.path.expanduser("~/.config")
    with suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(Path(settings, "Ultralytics", "settings.json").read_bytes())
        yield Path(stored["datasets_dir"])
    yield from (folder.parent, folder / "datasets")


def _holds(root: Path, entries: list[str]) -> bool:
    return all(os.path.exists(_place(root, entry)) for entry in entries)


def _place(root: Path, entry: str) -> Path:
    """Roboflow writes `../valid/images` for a folder that is beside the file."""
    place = root / entry
    return place if os.path.exists(place) else root / entry.removeprefix("../")


def _images(place: Path, root: Path) -> list[Path]:
    if place.is_dir():
        images = [place / name for name in list_files(place) if is_photo(name)]
    else:
        lines = (line.strip().replace("\\", "/") for line in read_text(place).splitlines())
        images = [_listed(line, place, root) for line in lines if line]
    if not images:
        raise InputError(f"{place}: there is no image here. Point the split at the images.")
    return images


def _listed(line: str, file: Path, root: Path) -> Path:
    # CVAT's lists start with `data/`, a folder that its exports do not have.
    tries = file.parent / line, root / line, Path(line), file.parent / line.removeprefix("data/")
    found = next(filter(os.path.isfile, tries), None) if is_photo(line) else None
    if found is None:
        raise InputError(
            f"{file}: lists {some([line])}, which is no image file. Write each image's path on "
            "a line, whole or as ./images/a.jpg from this file's folder."
        )
    return Path(os.path.abspath(found))


def _label_file(image: Path) -> Path:
    return _swapped(image.parent, "images", "labels") / f"{image.stem}.txt"


def _swapped(folder: Path, old: str, new: str) -> Path:
    """The path with its last folder `old` replaced."""
    return Path(f"/{new}/".join(f"{folder}/".rsplit(f"/{old}/", 1)))


def _check_labels(labels: dict[Path, Path], source: Path, whole_folders: bool) -> None:
    """An image without a label file is background, so a misplaced file would pass in silence."""
    expected = set(labels.values())
    if not any(map(os.path.isfile, expected)):
        image, file = next(iter(labels.items()))
        raise InputError(
            f"{source}: no image has a label file. That of {image} would be {file}. "
            "Put the labels there, or choose another split."
        )
    folders = filter(os.path.isdir, {file.parent for file in expected} if whole_folders else ())
    files = {folder / name for folder in folders for name in os.listdir(folder)}
    strays = [f for f in files - expected if is_label_file(f.name) and not f.name.startswith(".")]
    if strays:
        log.warning(
            f"{source}: left out {count(len(strays), 'label file')} without an image of the same "
            f"name, such as {min(strays)}."
        )
