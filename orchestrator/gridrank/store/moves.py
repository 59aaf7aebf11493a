"""The journal's paths start at the store. Find them again from a store in another place."""

import os
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from gridrank.store import patterns
from gridrank.store.layout import Layout
from gridrank.store.schema import Finding, Listing, Study

_NOT_PATHS = ("hf://", "submitted:", "recorded:", "merged:")


def is_path(origin: str) -> bool:
    return not origin.startswith(_NOT_PATHS)


def seen_from(
    here: Layout, before: Layout, listings: Iterable[Listing], ground_truths: set[str]
) -> dict[str, str]:
    """New names for the paths of a store that has come here, if it has left its files behind."""
    files, folders = paths_in(listings)
    files |= ground_truths
    if not leads_further(before, here, files):
        return {}
    # A checkpoint may be deleted, and a new one be written to its path.
    found = {name for name in files if os.path.isdir(before.absolute(name).parent)}
    found |= {name for name in folders if os.path.isdir(before.absolute(name))}
    return {name: here.relative(before.absolute(name)) for name in sorted(found)}


def paths_in(listings: Iterable[Listing]) -> tuple[set[str], set[str]]:
    """Those of the models' files, and of their grids' folders."""
    files: set[str] = set()
    folders: set[str] = set()
    for listing in listings:
        files.update(filter(is_path, listing.model.origins))
        found = listing.model.findings
        folders.update(patterns.folder_of(each.pattern) for each in found if each.pattern)
        if listing.predictor:
            folders.add(listing.predictor.folder)
    return files, folders


def leads_further(one: Layout, other: Layout, paths: Iterable[str]) -> bool:
    """Whether some of the paths lead to a file from `one`, and none from `other`."""
    telling = [name for name in paths if one.absolute(name) != other.absolute(name)]
    from_one, from_other = (map(os.path.exists, map(s.absolute, telling)) for s in (one, other))
    return not any(from_other) and any(from_one)


def moved(listing: Listing, paths: Mapping[str, str]) -> Listing:
    model = listing.model
    origins = [paths.get(name, name) for name in model.origins]
    first, *twins = (
        Finding(
            paths.get(f.origin, f.origin), f.tags, f.pattern and patterns.moved(f.pattern, paths)
        )
        for f in model.findings
    )
    model = replace(model, origins=origins, pattern=first.pattern, twins=twins)
    if predictor := listing.predictor:
        predictor = replace(predictor, folder=paths.get(predictor.folder, predictor.folder))
    return replace(listing, model=model, predictor=predictor)


def moved_study(study: Study, paths: Mapping[str, str]) -> Study:
    order = [sorted(patterns.moved(text, paths) for text in grid) for grid in study.patterns]
    return replace(study, patterns=order)
