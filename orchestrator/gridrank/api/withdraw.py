"""Take models off the boards."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gridrank.api.fan_in import fan_in
from gridrank.api.status import cell_statuses
from gridrank.errors import InputError, suggest
from gridrank.rank.labels import distinct_labels, short_labels
from gridrank.rank.reader import histories_named
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import Listing


def withdraw_models(
    folder: Path, pattern: str | None, suite: str | None, *, failed: bool
) -> dict[str, list[str]]:
    """The labels taken off each board. With `failed`, only rows whose latest attempt failed."""
    store = Store.existing(folder)
    statuses = cell_statuses(folder, suite) if failed else []
    failures = {status.key for status in statuses if status.state == "failed"}
    boards, journal = [], Journal(store.layout)
    for history in histories_named(journal, suite):
        latest = [listings[-1] for listings in history.current()]
        labels = distinct_labels([listing.model for listing in latest])
        boards.append((history, dict(zip(labels, latest, strict=True))))
    wanted = _matching(pattern, [rows for _, rows in boards])

    withdrawn = {}
    for (history, rows), labels in zip(boards, wanted, strict=True):
        chosen = {
            label: rows[label].model.key
            for label in labels
            if not failed or rows[label].evaluation_key in failures
        }
        if chosen:
            journal.write(replace(history.latest.without_news(), withdrawn=[*chosen.values()]))
            withdrawn[history.latest.reference] = list(chosen)
    if withdrawn:
        fan_in(folder)
    return withdrawn


def _matching(pattern: str | None, boards: Sequence[dict[str, Listing]]) -> list[list[str]]:
    """On each board, the labels that fit. Their short forms count only if none does."""
    shown = [list(rows) for rows in boards]
    short = [short_labels([listing.model for listing in rows.values()]) for rows in boards]
    for forms in shown, short:
        known = {form for board in forms for form in board}
        # A label may itself hold a * or brackets.
        wanted = {pattern} if pattern in known else set(fnmatch.filter(known, pattern or "*"))
        if wanted or pattern is None:
            pairs = (zip(*both, strict=True) for both in zip(shown, forms, strict=True))
            return [[label for label, form in board if form in wanted] for board in pairs]
    labels = dict.fromkeys(label for board in shown for label in board)
    raise InputError(f"The store has no model {pattern!r}. {suggest(str(pattern), labels)}")
