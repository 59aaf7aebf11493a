"""Free the space that no current row needs."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import get_args

from gridrank.api.cleanup import end_dead_runs
from gridrank.api.needs import Kind, Needs
from gridrank.api.stores import store_folder
from gridrank.causes import names_text
from gridrank.errors import InputError, count, hint, log
from gridrank.rank.board import Entry
from gridrank.rank.ranking import rank_store
from gridrank.store import moves, removal
from gridrank.store.folder import Store
from gridrank.store.inventory import Item, inventory
from gridrank.store.journal import Journal

_AT_ONCE = 100


@dataclass(frozen=True)
class CleanResult:
    """What was removed, or would be. Both mappings have every kind."""

    counts: dict[Kind, int]
    bytes: dict[Kind, int]
    beyond_best: list[str]
    """The labels of the models that lose bundles to `keep_best`."""


def clean(
    store: str | os.PathLike[str], *, remove: bool = False, keep_best: int | None = None
) -> CleanResult:
    """Find what no current row needs, and with `remove` delete it. Scores are always kept.

    With `keep_best`, a ranked model keeps its bundles only if it has that rank or a better one on
    some board. It is safe to call this while jobs use the store.
    """
    if keep_best is not None and keep_best < 0:
        raise InputError(f"keep_best is {keep_best}. Give a number of models, 0 or more.")
    store = store_folder(store)
    opened = Store.existing(store)
    layout, journal = opened.layout, Journal(opened.layout)
    if journal.damaged:
        raise InputError(
            f"{journal.damaged[0]}: damaged, so it is not known which rows are current. "
            f"Do as {hint('verify', store)} says, and then clean."
        )
    end_dead_runs(layout)
    if remove:
        removal.put_all_back(layout)
    beyond = [] if keep_best is None else _beyond_best(opened, journal, keep_best)
    items = inventory(layout)
    survey = partial(Needs, opened, journal, {entry.listing.evaluation_key for entry in beyond})
    needs = survey()
    _say_what_is_spared(needs, store)
    found = {item: kind for item in items if (kind := needs.why_not(item))}
    if remove:
        found = {item: found[item] for item in _remove(list(found), opened, journal, needs, survey)}

    going = {item.path.stem for item, kind in found.items() if kind == "beyond_best"}
    losing = [e for e in beyond if going & {b.sha256 for b in e.evaluation.bundles.values()}]
    if final := dict.fromkeys(e.label for e in losing if not _can_be_made_again(opened, e)):
        log.warning(
            f"The bundles of {names_text(final)} cannot be made again from here: their "
            "checkpoints or prediction files are not where they were."
        )
    sizes = {kind: [item.size for item in found if found[item] == kind] for kind in get_args(Kind)}
    return CleanResult(
        {kind: len(group) for kind, group in sizes.items()},
        {kind: sum(group) for kind, group in sizes.items()},
        list(dict.fromkeys(entry.label for entry in losing)),
    )


def _beyond_best(store: Store, journal: Journal, keep: int) -> list[Entry]:
    """A trial says too little about a model to keep its bundles on any other board."""
    boards = [b for slug, version in journal.boards for b in rank_store(store, f"{slug}@{version}")]
    best = {e.model.key for b in boards if not b.trial for e in b.entries if e.rank <= keep}
    entries = (entry for board in boards for entry in board.entries)
    return [entry for entry in entries if entry.rank > keep and entry.model.key not in best]


def _can_be_made_again(store: Store, entry: Entry) -> bool:
    return any(
        origin.startswith("hf://")
        or "{" in origin  # a file for each condition
        or (moves.is_path(origin) and os.path.exists(store.layout.absolute(origin)))
        for origin in entry.model.origins
    )


def _say_what_is_spared(needs: Needs, store: str | os.PathLike[str]) -> None:
    if needs.going:
        log.info(f"{count(len(needs.going), 'run')} may be in progress, whose files all stay.")
    if needs.unlisted:
        log.warning(
            f"The journal does not list {count(len(needs.unlisted), 'stored evaluation')}, whose "
            f"bundles stay. See {hint('verify', store)}."
        )


def _remove(
    items: Sequence[Item], store: Store, journal: Journal, needs: Needs, survey: Callable[[], Needs]
) -> Iterator[Item]:
    """Delete those of the items that are left over to the last, and yield them."""
    layout = store.layout
    for start in range(0, len(items), _AT_ONCE):
        needs = survey() if journal.refresh() else needs
        aside = {}
        for item in filter(needs.why_not, items[start : start + _AT_ONCE]):
            with _skipping(item):
                reusable = item.holding in ("bundle", "shard")
                aside[item] = removal.set_aside(layout, item.path) if reusable else item.path
        needs = survey() if journal.refresh() else needs
        for item, path in aside.items():
            with _skipping(item):
                if needs.why_not(item) and (path == item.path or item.is_still(path)):
                    removal.delete(layout, path)
                    yield item
                elif path != item.path:
                    removal.put_back(layout, path)


@contextmanager
def _skipping(item: Item) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:  # a job or another `clean` was faster
        pass
    except OSError as error:  # it may have another user's files, or a job's open log
        if item.holding != "run" or error.errno == errno.EROFS:
            raise
        log.warning(f"{item.path}: not all of it could be removed: {error.strerror}.")
