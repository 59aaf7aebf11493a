"""Rank what a store holds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from gridrank.errors import InputError, log
from gridrank.models.splitting import warn_of_splitting_tags
from gridrank.rank.board import Board, Row, shared_ranks
from gridrank.rank.corruption_error import add_corruption_errors, check_measured
from gridrank.rank.groups import add_absent_seeds, grouped, narrowed, rank_groups
from gridrank.rank.members import members_of
from gridrank.rank.reader import BoardReader, current_members, histories_named
from gridrank.rank.selection import apply_selection
from gridrank.rank.tags import Where, check_asked, matches
from gridrank.statistics import inference
from gridrank.store.folder import Store
from gridrank.store.journal import History, Journal
from gridrank.store.schema import RankBy, Study


def rank_store(
    store: Store,
    suite: str | Sequence[str] | None = None,
    *,
    metric: str | None = None,
    rank_by: RankBy = "overall",
    show_all: bool = False,
    where: Where | None = None,
    study: Mapping[str, Any] = {},
) -> list[Board]:
    """The named suites' boards, or every board.

    `show_all` adds past trials, and the models that are replaced or were not chosen. `study` has
    fields of a `Study` that take the place of the stored ones.
    """
    if rank_by not in ("overall", "worst"):
        raise InputError(f"Cannot rank by {rank_by!r}. Choose `overall` or `worst`.")
    journal = Journal(store.layout)
    reader, boards, lacking = BoardReader(store, journal), [], None
    names: Sequence[str | None] = [suite] if isinstance(suite, str) else suite or [None]
    found = (h for name in names for h in histories_named(journal, name, show_all))
    for history in {history.latest.reference: history for history in found}.values():
        try:
            board = reader.board(history, metric, show_all)
        except InputError as error:
            if len(names) > 1:
                raise InputError(f"{history.latest.slug}: {error}") from error
            lacking = error
            if not suite and len(journal.boards) > 1:
                reference = history.latest.reference
                log.warning(f"{reference} has no metric {metric!r}, so it is left out.")
            continue
        if board:
            board.rank_by, board.study = rank_by, replace(history.study, **study)
            board.overridden = list(study)
            boards.append((board, history))
    if not boards:
        raise lacking or InputError(f"{store.layout.root}: holds no results yet. Run a grid first.")
    if asked := study.get("select"):
        histories_named(journal, asked.suite)  # refuses a suite that the store lacks
    rows = [row for board, _ in boards for row in board.rows]
    if where or study:
        known = [member.tags for member in members_of(rows, Study())]
        tag_names = {name for tags in known for name in tags}
        # A step may compete although no board here has scored it.
        steps = (tags for board, _ in boards if where for tags in reader.steps(board.study))
        known += [tags for tags in steps if tag_names.issuperset(tags)]
        check_asked(known, where or {}, replace(Study(), **study))
    if study.keys() & {"select", "replicates"}:  # a grid's own were checked when it was planned
        rules = boards[0][0].study
        tag_sets = [member.tags for member in members_of(rows, rules)]
        warn_of_splitting_tags(tag_sets, rules.over, rules.replicates)
    for board, history in boards:
        _finish(board, history, reader, where or {}, show_all)
    finished = [board for board, _ in boards]
    if study.get("reference"):
        check_measured(finished, study["reference"])
    return finished


def _finish(
    board: Board, history: History, reader: BoardReader, where: Where, show_all: bool
) -> None:
    """Apply the study and the filter to a board's rows, and rank what is left."""
    study = board.study = reader.with_all_patterns(board.study)
    members = current_members(board, history, study)
    if selection := reader.selection(study, board.suite.reference, where):
        members = apply_selection(board, selection, members, show_all)
    if study.replicates:
        board.groups = grouped(members, study)
        add_absent_seeds(board.groups, reader.tag_sets, study)
    if study.reference:
        if where:  # a reference group has the seeds that its row shows, if it has a row
            pairs = ((narrowed(group, where, study), group) for group in board.groups)
            board.groups = [part if part.members else whole for part, whole in pairs]
        add_corruption_errors(board, study.reference)
    if where:
        _keep(board, where)
    board.unranked.sort(key=lambda row: (row.label, row.model.key))
    _order(board)
    _add_peers(board)
    if board.has_spreads:
        _add_uncertainty(board)
    rank_groups(board)


def _keep(board: Board, where: Where) -> None:
    def kept(row: Row) -> bool:
        return any(matches(tags, where) for tags in (row.model.tags, *row.model.twin_tags))

    board.where = {name: list(values) for name, values in where.items()}
    board.entries = list(filter(kept, board.entries))
    board.unranked = list(filter(kept, board.unranked))
    groups = (narrowed(group, where, board.study) for group in board.groups)
    board.groups = [group for group in groups if group.members or group.missing]
    if selection := board.selection:
        choices = selection.choices
        selection.choices = [
            c for c in choices if any(matches(m.tags, where) for m in c.candidates)
        ]


def _order(board: Board) -> None:
    board.entries.sort(key=lambda e: (-board.metric.sign * e.value_by(board.rank_by), e.model.key))
    ranks = shared_ranks([entry.value_by(board.rank_by) for entry in board.entries])
    for entry, rank in zip(board.entries, ranks, strict=True):
        entry.rank = rank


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
    values = [entry.value_by(board.rank_by) for entry in entries]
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
