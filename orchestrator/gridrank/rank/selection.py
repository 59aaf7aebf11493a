"""Choose each run's best model on one suite, and let it stand for the run on the others."""

from collections.abc import Sequence

from gridrank.causes import names_text
from gridrank.errors import log
from gridrank.rank.board import (
    DISPLACED,
    TIE,
    Board,
    Choice,
    Entry,
    Member,
    Row,
    Selection,
    Unranked,
)
from gridrank.rank.members import labels_of, siblings
from gridrank.rank.runs import Runs, both_predicted, is_recorded
from gridrank.rank.tags import Where, as_written, matches, without
from gridrank.statistics.optimism import Candidate, optimism
from gridrank.store.schema import Model, Select, Study, Tags
from gridrank.suites.verdict import Reason

_Present = dict[Choice, list[Member]]
"""The rows that a board has of each run."""


def select_on(
    board: Board, members: Sequence[Member], study: Study, chose_here: bool, where: Where
) -> Selection:
    """`board` is that of the suite which chooses. `where` may narrow the steps that compete."""
    rule = study.select
    assert rule is not None
    members = [member for member in members if rule.competes(member.tags)]
    displaced = _displaced(members, study)
    steps = {name: values for name, values in where.items() if name in rule.over}
    runs, choices = siblings(members, rule.over, study), []
    for run, label in zip(runs, labels_of(runs), strict=True):
        current = [member for member in run.members if id(member) not in displaced]
        candidates = [member for member in current if matches(member.tags, steps)]
        choice = Choice(label, run.tags, candidates or run.members, displaced=not current)
        _choose(board, rule, choice, candidates, chose_here)
        # No pattern says that a recorded model was trained again, so its absence is told.
        recorded = [m for m in run.displaced if is_recorded(m.row.model) and matches(m.tags, steps)]
        choice.candidates = [*choice.candidates, *recorded]
        choice.unranked += [row.label for row, _ in recorded]
        choices.append(choice)
    keys = {row.model.key for row, _ in members}
    return Selection(Select(board.suite.reference, rule.over, rule.by), choices, chose_here, keys)


def rivals_by_run(members: Sequence[Member], study: Study) -> list[list[Member]]:
    """The members of each run that `select` chooses among."""
    rule = study.select
    members = [member for member in members if rule and rule.competes(member.tags)]
    displaced, runs = _displaced(members, study), siblings(members, study.over, study)
    return [[member for member in run.members if id(member) not in displaced] for run in runs]


def _displaced(members: Sequence[Member], study: Study) -> set[int]:
    """Their `id`s."""
    families = siblings(members, study.varied, study)
    return {id(member) for family in families for member in family.displaced}


def _choose(
    board: Board, rule: Select, choice: Choice, candidates: Sequence[Member], chose_here: bool
) -> None:
    """Of equal scores, the earliest step wins. An outdated one counts only among its like."""
    ranked = [(member, member.row) for member in candidates if isinstance(member.row, Entry)]
    ranked = [(member, entry) for member, entry in ranked if not entry.outdated] or ranked
    competing = {id(entry) for _, entry in ranked}
    others = [row for row, _ in candidates if id(row) not in competing]
    beaten = _outraced(others, {entry.model.key for _, entry in ranked}, rule)
    choice.unranked = [row.label for row in others if row.model.key not in beaten]
    choice.stopped = [row.label for row in others if row.model.key in beaten]
    for member, entry in ranked:
        value = entry.value_by(rule.by)
        if choice.value is None or board.metric.sign * (value - choice.value) > TIE:
            choice.winner, choice.value = member, value
    if chose_here and len(ranked) > 1:
        scores = [_scores(board, entry, rule) for _, entry in ranked]
        choice.optimism = optimism(scores, board.metric)


def _outraced(rows: Sequence[Row], ranked: set[str], rule: Select) -> set[str]:
    """The keys of the rows that trail a ranked one of their run, directly or through others.

    A row that was stopped by another run's model, or on another score, may be its own run's best.
    """
    stops = [(row.model.key, row.stopped) for row in rows if isinstance(row, Unranked)]
    leaders = {key: found.leaders for key, found in stops if found and found.stop.by == rule.by}
    beaten, latest = set[str](), ranked
    while latest := {key for key in leaders.keys() - beaten if latest & leaders[key].keys()}:
        beaten |= latest
    return beaten


def apply_selection(
    board: Board, selection: Selection, members: Sequence[Member], show_all: bool
) -> list[Member]:
    """Mark the chosen rows, and take the others off a board that did not choose.

    Returns the members that count for groups. A chosen one has lost the tags that it won over,
    and a run without a chosen row here has an unranked one, so that no seed vanishes.
    """
    rule, seeds = selection.rule, board.study.replicates
    asked = {as_written(run): run for run in (board.study.select or rule).runs}
    competing = [member.tags for member in members if rule.competes(member.tags)]
    runs = Runs(selection, [*asked.values(), *competing])
    choices = [runs.of(m.tags, m.row.model) if rule.competes(m.tags) else [] for m in members]
    paired = list(zip(members, choices, strict=True))
    recipes = {as_written(member.tags, board.study.varied) for member, found in paired if found}
    present: _Present = {choice: [] for choice in selection.choices}
    # A file has another key on each suite, so only its pattern shows that it is of an old attempt.
    files = [m for m, found in paired if found and m.row.model.pattern and not m.row.model.settings]
    displaced, counting = _displaced(files, board.study), []
    for member, found in paired:
        row, tags = member
        run, found = without(tags, rule.over), [] if id(member) in displaced else found
        for choice in found:
            present[choice].append(Member(row, tags))
        if won := [choice for choice in found if runs.is_winner(row.model, tags, choice)]:
            counting.append(Member(row, run))
            if isinstance(row, Entry):
                row.chosen = True
                row.chosen_without += [label for choice in won for label in choice.unranked]
        elif rule.competes(tags) and as_written(run, seeds) in recipes:
            asked.setdefault(as_written(run), run)  # if only its other seeds can choose
        else:
            counting.append(Member(row, tags))
    if unclear := [m.row.label for m, found in paired if not found and runs.is_unclear(*m)]:
        log.warning(
            f"`select` cannot tell which run on {rule.suite} goes with {names_text(unclear)} on "
            f"{board.suite.reference}, so none of them is chosen. Give them the same tags on both."
        )
    if not (selection.chose_here or show_all):
        shown = {id(member.row) for member in counting}
        board.entries = [entry for entry in board.entries if id(entry) in shown]
        board.unranked = [row for row in board.unranked if id(row) in shown]
    board.selection = selection
    represented = {as_written(member.tags, rule.over) for member in counting}
    unscored = [run for key, run in asked.items() if not (runs.of(run) or key in represented)]
    named = {choice: run for run in asked.values() for choice in runs.of(run)}
    absent = _absent_winners(board, selection, runs, present, named)
    return [*counting, *absent, *(_unscored(run, rule) for run in unscored)]


def _absent_winners(
    board: Board, selection: Selection, runs: Runs, present: _Present, named: dict[Choice, Tags]
) -> list[Member]:
    """Keep the choices of the runs that the board has or its grid has `named`, and their seeds."""
    seeds = board.study.replicates
    recipes = {as_written(choice.tags, seeds) for choice, rows in present.items() if rows}
    selection.choices = [c for c in present if c in named or as_written(c.tags, seeds) in recipes]
    absent, listed = [], {row.model.key for row in board.rows}
    for choice in selection.choices:
        rows = [row for row, tags in present[choice] if runs.is_winner(row.model, tags, choice)]
        if rows:
            entries = _candidates_among(present[choice], choice)
            whole = len(entries) == len(choice.candidates) > 1 and not selection.chose_here
            if whole and isinstance(rows[0], Entry):
                leads = (board.metric.sign * (entry.value - rows[0].value) for entry in entries)
                choice.rank_among_all = 1 + sum(lead > TIE for lead in leads), len(entries)
            continue
        row, _ = choice.winner or choice.candidates[0]
        reason = Reason("none-chosen", selection.rule.suite)
        if choice.winner or choice.displaced:
            reason = Reason(DISPLACED if choice.displaced else "not-evaluated")
        stand_in = Unranked(row.label, row.model, "incomplete", [reason])
        absent.append(Member(stand_in, named.get(choice, choice.tags)))
        if not (choice.displaced or row.model.key in listed):
            board.unranked.append(stand_in)
            listed.add(row.model.key)
    selection.choices = [choice for choice in selection.choices if not choice.displaced]
    return absent


def _candidates_among(members: Sequence[Member], choice: Choice) -> list[Entry]:
    """The ranked rows of a run, without those that other settings made from its checkpoints."""
    keys = {row.model.key for row, _ in choice.candidates}
    return [
        row
        for row, _ in members
        if isinstance(row, Entry)
        and (row.model.key in keys or not both_predicted(row.model, choice.candidates[0]))
    ]


def _unscored(run: Tags, rule: Select) -> Member:
    label, reasons = " ".join(map("=".join, run.items())), [Reason("none-chosen", rule.suite)]
    return Member(Unranked(label, Model("", [label], []), "incomplete", reasons), run)


def _scores(board: Board, entry: Entry, rule: Select) -> Candidate:
    spread = entry.evaluation.spread
    if rule.by == "overall":
        return [(entry.value, spread.overall if spread else None)]
    values = ((name, entry.conditions[name]) for name in board.counted)
    return [(v, spread.of(name) if spread else None) for name, v in values if v is not None]
