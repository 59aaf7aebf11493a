"""Rank what a store holds."""

from collections.abc import Collection

import numpy as np

from gridrank.errors import InputError, log, suggest
from gridrank.rank.board import Board, Entry, RankBy, Unranked
from gridrank.rank.eligibility import Chosen, Eligibility
from gridrank.rank.labels import distinct_labels
from gridrank.statistics import inference
from gridrank.store.folder import Store
from gridrank.store.journal import History, Journal
from gridrank.suites.format import parse_reference
from gridrank.suites.verdict import Reason

_TIE = 1e-9


def rank_store(
    store: Store,
    suite: str | None = None,
    *,
    metric: str | None = None,
    rank_by: RankBy = "overall",
    show_all: bool = False,
) -> list[Board]:
    """The named suite's board, or every board. `show_all` adds replaced models and past trials."""
    if rank_by not in ("overall", "worst"):
        raise InputError(f"Cannot rank by {rank_by!r}. Choose `overall` or `worst`.")
    journal = Journal(store.layout)
    eligibility, boards, lacking = Eligibility(store, journal), [], None
    for history in select(journal, suite, show_all):
        record = eligibility.suite((history.standard or history.latest).suite_key)
        if record is None:
            log.warning(f"The stored suite {history.latest.slug} is damaged. Run its grid again.")
            continue
        protocol = record.suite.protocol
        try:
            chosen = protocol.metric(metric) if metric else protocol.headline
        except InputError as error:
            lacking = error
            if suite is None and len(journal.boards) > 1:
                log.warning(
                    f"{record.suite.reference} has no metric {metric!r}, so it is left out."
                )
            continue
        board = Board(record.suite, history.latest.protocol_digest, chosen, rank_by, protocol.roles)
        board.class_names = record.scoring.class_names if record.scoring else []
        board.trial, board.store = history.latest.trial, store.layout.root
        _fill(board, history, eligibility, show_all)
        boards.append(board)
    if not boards:
        raise lacking or InputError(f"{store.layout.root}: holds no results yet. Run a grid first.")
    return boards


def select(journal: Journal, suite: str | None, show_all: bool = False) -> list[History]:
    known: Collection[tuple[str, int]] = journal.boards
    if suite is None:
        trials = {key for key in known if journal.boards[key].latest.trial}
        in_full = {slug for slug, _ in set(known) - trials}
        past = {key for key in trials if key[0].rpartition("-limit-")[0] in in_full}
        return [journal.boards[key] for key in sorted(known) if show_all or key not in past]
    slug, version = parse_reference(suite)
    matching = [key for key in known if key[0] == slug and version in (None, key[1])]
    if not matching:
        references = [f"{name}@{number}" for name, number in known]
        raise InputError(f"The store has no suite {suite!r}. {suggest(suite, references)}")
    return [journal.boards[max(matching)]]


def _fill(board: Board, history: History, eligibility: Eligibility, show_all: bool) -> None:
    rows = list(history.listings.values()) if show_all else history.current()
    labels = distinct_labels([listings[-1].model for listings in rows])
    for listings, label in zip(rows, labels, strict=True):
        chosen = eligibility.choose(history, listings)
        if chosen is None:
            board.unranked.append(eligibility.why_not(history, listings[-1], label))
        elif entry := _entry(board, chosen, label):
            board.entries.append(entry)
        else:
            undefined = [Reason("missing-overall", board.metric.key)]
            board.unranked.append(Unranked(label, listings[-1].model, "incomplete", undefined))
    board.unranked.sort(key=lambda row: (row.label, row.model.key))
    _order(board)
    _add_peers(board)
    if board.metric.key == board.suite.protocol.headline.key:
        _add_uncertainty(board)


def _entry(board: Board, chosen: Chosen, label: str) -> Entry | None:
    evaluation, key, sign = chosen.evaluation, board.metric.key, board.metric.sign
    values = {name: evaluation.scores.conditions.get(name, {}).get(key) for name in board.roles}
    defined = [(name, value) for name in board.counted if (value := values[name]) is not None]
    overall = evaluation.verdict.overall.get(key)
    if overall is None or not defined:
        return None
    worst = min(defined, key=lambda pair: sign * pair[1])
    gap = max(0.0, sign * (overall - worst[1]))
    entry = Entry(label, chosen.listing, evaluation, overall, values, worst, gap)
    entry.baseline, entry.outdated = values.get(board.baseline or ""), chosen.outdated
    return entry


def _ranked_value(board: Board, entry: Entry) -> float:
    return entry.worst[1] if board.rank_by == "worst" else entry.value


def _order(board: Board) -> None:
    board.entries.sort(key=lambda e: (-board.metric.sign * _ranked_value(board, e), e.model.key))
    leader = None
    for position, entry in enumerate(board.entries, 1):
        if leader and abs(_ranked_value(board, entry) - _ranked_value(board, leader)) <= _TIE:
            entry.rank = leader.rank
        else:
            entry.rank, leader = position, entry


def _add_peers(board: Board) -> None:
    counted = board.counted
    if len(board.entries) > 1 and len(counted) > 1:
        scores = np.array([[e.conditions[name] for name in counted] for e in board.entries], float)
        behind = inference.behind_peers(scores, board.metric)
        for entry, found in zip(board.entries, behind, strict=True):
            entry.behind_peers = found and (counted[found[0]], found[1])


def _add_uncertainty(board: Board) -> None:
    entries, metric = board.entries, board.metric
    spreads = [entry.evaluation.spread for entry in entries]
    if not any(spreads):
        return
    values = [_ranked_value(board, entry) for entry in entries]
    weakest = [entry.worst[0] for entry in entries] if board.rank_by == "worst" else None
    ranges = inference.rank_ranges(values, spreads, metric, weakest)
    for entry, spread, rank_range in zip(entries, spreads, ranges, strict=True):
        entry.rank_range = rank_range
        if spread is not None:
            entry.hardest = spread.hardest
            entry.interval = inference.interval(spread, None, entry.value, metric)
            entry.condition_intervals = {
                name: None if value is None else inference.interval(spread, name, value, metric)
                for name, value in entry.conditions.items()
            }
