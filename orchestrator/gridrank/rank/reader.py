"""Read a store's boards with their rows, before any is ranked."""

import functools
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from gridrank.errors import InputError, log, suggest
from gridrank.rank.board import Board, Entry, Member, Selection, Unranked
from gridrank.rank.eligibility import Chosen, Eligibility
from gridrank.rank.labels import distinct_labels
from gridrank.rank.members import members_of
from gridrank.rank.selection import select_on
from gridrank.rank.stops import Stops
from gridrank.rank.tags import Where
from gridrank.store.folder import Store
from gridrank.store.journal import History, Journal
from gridrank.store.patterns import joined
from gridrank.store.schema import RECIPE, Study, Tags
from gridrank.suites.format import parse_reference
from gridrank.suites.verdict import Reason


class BoardReader:
    """Gives boards with their rows, which are not yet ranked."""

    def __init__(self, store: Store, journal: Journal) -> None:
        self._store, self._journal = store, journal
        self._eligibility = Eligibility(store, journal)
        self._choosing = functools.cache(self._board_named)

    def board(self, history: History, metric: str | None, show_all: bool) -> Board | None:
        record = self._eligibility.suite((history.standard or history.latest).suite_key)
        if record is None:
            log.warning(f"The stored suite {history.latest.slug} is damaged. Run its grid again.")
            return None
        protocol, digest = record.suite.protocol, history.latest.protocol_digest
        ranking = protocol.metric(metric) if metric else protocol.headline
        board = Board(record.suite, digest, ranking, "overall", protocol.roles)
        board.class_names = record.scoring.class_names if record.scoring else []
        board.trial, board.store = history.latest.trial, self._store.layout.root
        stops = Stops(history, self._journal, self._eligibility)
        _fill(board, history, self._eligibility, stops, show_all)
        return board

    def selection(self, study: Study, here: str | None, where: Where) -> Selection | None:
        """What the study's `select` chooses, as the board of the suite `here` is to tell it."""
        found = study.select and self._choosing(study.select.suite)
        if not found:
            return None
        board, history = found
        study = replace(study, patterns=joined(history.study.patterns, study.patterns))
        members = current_members(board, history, study)
        return select_on(board, members, study, board.suite.reference == here, where)

    def with_all_patterns(self, study: Study) -> Study:
        """The suite that chooses may know an attempt that has not run on this one."""
        found = study.select and self._choosing(study.select.suite)
        theirs = found[1].study.patterns if found else []
        return replace(study, patterns=joined(study.patterns, theirs))

    def steps(self, study: Study) -> list[Tags]:
        """The tags that `select` chooses over, as the rows of the suite which chooses have them."""
        found = study.select and self._choosing(study.select.suite)
        tag_sets = (tags for _, tags in members_of(found[0].rows if found else [], study))
        return [{name: tags[name] for name in study.over if name in tags} for tags in tag_sets]

    @functools.cached_property
    def tag_sets(self) -> list[Tags]:
        """Of the current rows of all boards, but for trials and what a study has left behind."""
        histories = (h for h in self._journal.boards.values() if not h.latest.trial)
        found = {tuple(tags.items()): tags for h in histories for tags in _current_tags(h)}
        return [tags for _, tags in sorted(found.items())]

    def _board_named(self, suite: str) -> tuple[Board, History] | None:
        slug, version = parse_reference(suite)
        if version and (slug, version) not in self._journal.boards:  # a planner is listing it
            return None
        (history,) = histories_named(self._journal, suite)
        board = self.board(history, None, False)
        return (board, history) if board else None


def current_members(board: Board, history: History, study: Study) -> list[Member]:
    """In the order in which they were first listed."""
    rows = {row.model.key: row for row in board.rows if history.shows(row.model)}
    return members_of([rows[key] for key in history.listings if key in rows], study)


def _current_tags(history: History) -> Iterator[Tags]:
    study, turns = history.study, history.study.turns
    models = (last.model.as_found_now(history.content_by_origin) for *_, last in history.current())
    findings = [found for model in models for found in model.findings]
    findings.sort(key=lambda found: turns.get(found.pattern, 0))
    latest = {found.tags.get(RECIPE): turns.get(found.pattern, 0) for found in findings}
    for found in findings:
        is_latest = turns.get(found.pattern, 0) == latest[found.tags.get(RECIPE)]
        if is_latest or not (found.pattern and study.names_many_seeds(found.pattern)):
            yield found.tags


def histories_named(journal: Journal, suite: str | None, show_all: bool = False) -> list[History]:
    """That of one suite, or with None those of all. `show_all` adds past trials."""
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


def _fill(
    board: Board, history: History, eligibility: Eligibility, stops: Stops, show_all: bool
) -> None:
    rows = list(history.listings.values()) if show_all else history.current()
    labels = distinct_labels([listings[-1].model for listings in rows])
    by_key = {listings[-1].model.key: label for listings, label in zip(rows, labels, strict=True)}
    for listings, label in zip(rows, labels, strict=True):
        chosen, model = eligibility.choose(history, listings), listings[-1].model
        model = model.as_found_now(history.content_by_origin) if model.twins else model
        if stops.has(listings[-1].evaluation_key):  # an earlier attempt must not stand in for it
            headline = board.suite.protocol.headline.key
            board.unranked.append(stops.row(listings[-1], model, by_key, headline))
        elif chosen is None:
            board.unranked.append(
                eligibility.why_not(history, replace(listings[-1], model=model), label)
            )
        elif entry := _entry(board, chosen, label):
            # The scores may be those of an earlier listing, and the tags are always the latest.
            entry.listing = replace(entry.listing, model=model)
            board.entries.append(entry)
        else:
            undefined = [Reason("missing-overall", board.metric.key)]
            board.unranked.append(Unranked(label, model, "incomplete", undefined))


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
