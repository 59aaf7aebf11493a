"""Choose each run's best model on one suite, and let it stand for the run on the others."""

from collections.abc import Sequence

from gridrank.rank.board import TIE, Board, Choice, Entry, Member, Selection, Unranked
from gridrank.rank.members import labels_of, members_of, siblings
from gridrank.rank.tags import comparable
from gridrank.statistics.optimism import Candidate, optimism
from gridrank.store.schema import Model, Select, Study, Tags
from gridrank.suites.verdict import Reason


def select_on(board: Board, study: Study, chose_here: bool) -> Selection:
    """`board` is that of the suite which chooses. Of equal scores, the earliest step wins."""
    rule = study.select
    assert rule is not None
    members = [member for member in members_of(board.rows, study) if rule.competes(member.tags)]
    runs, choices = siblings(members, rule.over, study), []
    for run, label in zip(runs, labels_of(runs), strict=True):
        choices.append(choice := Choice(label, run.tags, run.members, None))
        ranked = [(member, member.row) for member in run.members if isinstance(member.row, Entry)]
        for member, entry in ranked:
            value = entry.worst[1] if rule.by == "worst" else entry.value
            if choice.value is None or board.metric.sign * (value - choice.value) > TIE:
                choice.winner, choice.value = member, value
        if chose_here and len(ranked) > 1:
            candidates = [_scores(board, entry, rule) for _, entry in ranked]
            choice.optimism = optimism(candidates, board.metric)
    return Selection(Select(board.suite.reference, rule.over, rule.by), choices, chose_here)


class Runs:
    """Finds the choices that concern a model of another board, or of a plan."""

    def __init__(self, selection: Selection) -> None:
        self._over = over = selection.rule.over
        self._choices = [(comparable(choice.tags, over), choice) for choice in selection.choices]

    def of(self, model: Model, tags: Tags) -> list[Choice]:
        """A table of scores may have more tags than the checkpoints have, or fewer."""
        ours = comparable(tags, self._over)
        return [
            choice
            for theirs, choice in self._choices
            if ours == theirs
            or (not _both_ran(model, choice.candidates[0]) and (ours < theirs or theirs < ours))
        ]

    def won_by(self, model: Model, tags: Tags) -> list[Choice]:
        return [c for c in self.of(model, tags) if c.winner and _is(model, tags, c.winner)]


def apply_selection(
    board: Board, selection: Selection, members: Sequence[Member], show_all: bool
) -> list[Member]:
    """Mark the chosen rows, and take the others off a board that did not choose.

    Returns the members that count for groups. A chosen one has lost the tags that it won over.
    """
    rule, runs = selection.rule, Runs(selection)
    counting: list[Member] = []
    shown: set[int] = set()
    present: dict[int, list[Member]] = {id(choice): [] for choice in selection.choices}
    for member in members:
        row, tags = member
        choices = runs.of(row.model, tags) if rule.competes(tags) else []
        for choice in choices:
            present[id(choice)].append(member)
        if not choices:
            counting.append(member)
        elif runs.won_by(row.model, tags):
            counting.append(Member(row, _without(tags, rule.over)))
            if isinstance(row, Entry):
                row.chosen = True
        else:
            continue
        shown.add(id(row))
    if not (selection.chose_here or show_all):
        board.entries = [entry for entry in board.entries if id(entry) in shown]
        board.unranked = [row for row in board.unranked if id(row) in shown]
    selection.choices = _expected(board, selection, present)
    for choice in selection.choices:
        counting += _account_for(board, selection, choice, present[id(choice)])
    board.selection = selection
    return counting


def _expected(board: Board, selection: Selection, present: dict[int, list[Member]]) -> list[Choice]:
    """The runs that belong on the board: those that it or its grid has, and their other seeds."""
    seeds, rule = board.study.replicates, board.study.select
    asked = [comparable(tags) for tags in (rule.runs if rule else [])]
    groups = {comparable(c.tags, seeds) for c in selection.choices if present[id(c)]}

    def is_expected(choice: Choice) -> bool:
        tags, recorded = comparable(choice.tags), not choice.candidates[0].row.model.settings
        named = any(run == tags or (recorded and (run < tags or tags < run)) for run in asked)
        return named or comparable(choice.tags, seeds) in groups

    return list(filter(is_expected, selection.choices))


def _account_for(
    board: Board, selection: Selection, choice: Choice, present: Sequence[Member]
) -> list[Member]:
    """A run whose winner has no row here gets an unranked one, so that no seed vanishes."""
    winner = choice.winner
    rows = [row for row, tags in present if winner and _is(row.model, tags, winner)]
    if not rows:
        row, _ = winner or choice.candidates[0]
        reason = Reason("not-evaluated") if winner else Reason("none-chosen", selection.rule.suite)
        absent = Unranked(row.label, row.model, "incomplete", [reason])
        if all(other.model.key != row.model.key for other in board.rows):
            board.unranked.append(absent)
        return [Member(absent, choice.tags)]
    entries = [row for row, _ in present if isinstance(row, Entry)]
    whole = len(entries) == len(choice.candidates) > 1 and not selection.chose_here
    if whole and isinstance(rows[0], Entry):
        leads = (board.metric.sign * (entry.value - rows[0].value) for entry in entries)
        choice.rank_among_all = 1 + sum(lead > TIE for lead in leads), len(entries)
    return []


def _is(model: Model, tags: Tags, winner: Member) -> bool:
    """Files and recorded scores have another key on each suite, and are known by their tags."""
    other = winner.row.model
    ours, theirs = comparable(tags), comparable(winner.tags)
    if _both_ran(model, winner):
        return model.key == other.key and ours == theirs
    weights = {model.checkpoint_key, other.checkpoint_key} - {None}
    return len(weights) < 2 and (ours <= theirs or theirs <= ours)


def _both_ran(model: Model, member: Member) -> bool:
    return bool(model.settings and member.row.model.settings)


def _without(tags: Tags, names: Sequence[str]) -> Tags:
    return {name: text for name, text in tags.items() if name not in names}


def _scores(board: Board, entry: Entry, rule: Select) -> Candidate:
    spread = entry.evaluation.spread
    if rule.by == "overall":
        return [(entry.value, spread.overall if spread else None)]
    values = ((name, entry.conditions[name]) for name in board.counted)
    return [(v, spread.of(name) if spread else None) for name, v in values if v is not None]
