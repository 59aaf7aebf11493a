"""Find the folder that holds a suite's images, and any folders of corrupted copies."""

import os
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from gridrank.discovery.found_suite import FoundSuite
from gridrank.discovery.patterns import as_trees
from gridrank.discovery.project import Project
from gridrank.errors import some
from gridrank.readers.trees import CONDITION, SEVERITY, branches, is_tree
from gridrank.samples.corruptions import BENCHMARK_CORRUPTIONS, HELD_OUT_CORRUPTIONS

_CONDITIONS = {*BENCHMARK_CORRUPTIONS, *HELD_OUT_CORRUPTIONS, "clean", "clear", "blur", "noise"}
_CONDITIONS |= {"rain", "night", "day", "dusk", "dark", "haze"}
_PHOTO_WORD = re.compile(r".*images?|.*imgs?|rgb|photos?|frames?")
_FOG_DENSITY = re.compile(r"_beta_[\d.]+\.png$")


def find_images(project: Project, suite: FoundSuite, not_photos: Collection[Path]) -> list[Path]:
    """Set the suite's `images`. Returns every folder that has files of its samples' names."""
    found = _places(project, suite, not_photos)
    places, tree = list(found), suite.ground_truth.parts
    foggy = [place for place in places if _FOG_DENSITY.search(found[place])]
    places = [place for place in places if place not in foggy]
    copies = [place / "**" / f"*_beta_{SEVERITY}.png" for place in foggy]
    if CONDITION in tree:
        condition = suite.task.ground_truth.parts[tree.index(CONDITION)]
        named = [
            Path(*(CONDITION if p == condition else p for p in place.parts)) for place in places
        ]
        places, copies = [place for place in named if CONDITION in place.parts] or places, []
    else:
        for place, members in as_trees(places).items():
            if len(members) > 1 and _holds_copies(place):
                copies.insert(0, place)
                places = [other for other in places if other not in members]
    if copies and places:
        suite.settings["clean_images"] = project.relative(places.pop(0))
    condition_folders = _folders_sharing(project, suite, places[0]) if places and not copies else []
    suite.subsets = [folder.name for folder in condition_folders]
    if chosen := next(iter(copies + places), None):
        images = chosen.with_name(CONDITION) if condition_folders else chosen
        suite.settings["images"] = project.relative(images)
    if others := [project.relative(place) for place in copies + places if place != chosen]:
        suite.checks.append(f"Files of the same names are also in {some(others, 3)}.")
    return [*found, *condition_folders]


def _folders_sharing(project: Project, suite: FoundSuite, first: Path) -> list[Path]:
    """`first` and the folders beside it, if they share out all of the images between them."""
    if first == project.root or first not in project.folders or is_tree(suite.ground_truth):
        return []
    beside = [folder for path, folder in project.folders.items() if path.parent == first.parent]
    wanted = set(suite.task.file_names or ())
    shares = [wanted.intersection(folder.images) for folder in beside]
    is_cut = all(shares) and sum(map(len, shares)) == len(wanted) == len(set().union(*shares))
    return [folder.path for folder in beside] if is_cut and len(beside) > 1 else []


def _holds_copies(tree: Path) -> bool:
    """Depth maps, overlays and a second camera have the same names as the photos too."""
    return SEVERITY in tree.parts or all(b.condition in _CONDITIONS for b in branches(tree))


def _places(project: Project, suite: FoundSuite, not_photos: Collection[Path]) -> dict[Path, str]:
    """The folders that have an image for the first sample, with its name, likeliest first."""
    task = suite.task
    wanted = PurePosixPath((task.file_names or [f"{task.ids[0]}.png"])[0].replace("\\", "/"))
    frame, depth = os.path.splitext(task.frame_name(wanted.name))[0], len(wanted.parent.parts)
    found = {}
    for path, folder in project.folders.items():
        near = (name for name in folder.images if frame in name) if path not in not_photos else ()
        for name in (name for name in near if os.path.splitext(task.frame_name(name))[0] == frame):
            is_below = depth and path.parts[-depth:] == wanted.parent.parts
            found[path.parents[depth - 1] if is_below else path] = name

    def likelihood(path: Path) -> tuple[bool, int, bool]:
        is_exact = bool(task.file_names) and found[path] == wanted.name
        nearness = len(Path(os.path.commonpath([path, task.ground_truth])).parts)
        words = project.words(path)
        is_named = any(map(_PHOTO_WORD.fullmatch, words)) and "rightimg" not in words
        return is_exact, nearness + len({*words} & {*project.words(task.ground_truth)}), is_named

    return {path: found[path] for path in sorted(found, key=likelihood, reverse=True)}
