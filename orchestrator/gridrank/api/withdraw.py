"""Take models off the boards."""

import fnmatch
from pathlib import Path

from msgspec.structs import replace

from gridrank.api.fan_in import fan_in
from gridrank.api.status import cell_statuses
from gridrank.errors import InputError, suggest
from gridrank.rank.labels import distinct_labels
from gridrank.rank.ranking import select
from gridrank.store.folder import Store
from gridrank.store.journal import Journal


def withdraw_models(
    folder: Path, pattern: str | None, suite: str | None, *, failed: bool
) -> dict[str, list[str]]:
    """The labels taken off each board. With `failed`, only rows whose latest attempt failed."""
    store = Store.existing(folder)
    statuses = cell_statuses(folder, suite) if failed else []
    failures = {status.key for status in statuses if status.state == "failed"}
    boards, journal = [], Journal(store.layout)
    for history in select(journal, suite):
        latest = [listings[-1] for listings in history.current()]
        labels = distinct_labels([listing.model for listing in latest])
        boards.append((history, dict(zip(labels, latest, strict=True))))
    known = dict.fromkeys(label for _, rows in boards for label in rows)
    # A label may itself hold a * or brackets.
    wanted = {pattern} if pattern in known else set(fnmatch.filter(known, pattern or "*"))
    if pattern is not None and not wanted:
        raise InputError(f"The store has no model {pattern!r}. {suggest(pattern, known)}")

    withdrawn = {}
    for history, rows in boards:
        chosen = {
            label: listing.model.key
            for label, listing in rows.items()
            if label in wanted and (not failed or listing.evaluation_key in failures)
        }
        if chosen:
            journal.write(replace(history.latest.without_news(), withdrawn=[*chosen.values()]))
            withdrawn[history.latest.reference] = list(chosen)
    if withdrawn:
        fan_in(folder)
    return withdrawn
