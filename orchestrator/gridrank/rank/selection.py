"""Choose each run's best model on one suite, and let it stand for the run on the others."""

from collections.abc import Sequence, Set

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
        ours = comparable(tags, self._over)
        return [
            choice
            for theirs, choice in self._choices
            if ours == theirs
            or (not _both_ran(model, choice.candidates[0]) and _one_within(ours, theirs))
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
    board.selection = selection
    return counting + _absent_runs(board, selection, present, counting)


def _absent_runs(
    board: Board, selection: Selection, present: dict[int, list[Member]], counting: list[Member]
) -> list[Member]:
    """An unranked member for each run that belongs on the board and has no chosen row there.

    A run belongs if its grid has asked for it, or if the board has other seeds of its recipe.
    """
    rule, seeds = selection.rule, board.study.replicates
    asked = {comparable(run): run for run in (board.study.select or rule).runs}
    recipes = {comparable(c.tags, seeds) for c in selection.choices if present[id(c)]}
    unmet = asked.keys() - {comparable(member.tags, rule.over) for member in counting}
    belonging, absent = [], []
    for choice in selection.choices:
        theirs, loosely = comparable(choice.tags), not choice.candidates[0].row.model.settings
        named = [run for run in asked if run == theirs or (loosely and _one_within(run, theirs))]
        if named or comparable(choice.tags, seeds) in recipes:
            belonging.append(choice)
            unmet -= set(named)
            if row := _account_for(board, selection, choice, present[id(choice)]):
                absent.append(Member(row, asked[named[0]] if named else choice.tags))
    selection.choices = belonging
    for run in (run for key, run in asked.items() if key in unmet):  # no score at all to choose by
        label = " ".join(map("=".join, run.items()))
        reasons = [Reason("none-chosen", rule.suite)]
        absent.append(Member(Unranked(label, Model("", [label], []), "incomplete", reasons), run))
    return absent


def _account_for(
    board: Board, selection: Selection, choice: Choice, present: Sequence[Member]
) -> Unranked | None:
    """Add an unranked row if the run's winner has none here. Else note its rank among all."""
    winner = choice.winner
    rows = [row for row, tags in present if winner and _is(row.model, tags, winner)]
    if not rows:
        row, _ = winner or choice.candidates[0]
        reason = Reason("not-evaluated") if winner else Reason("none-chosen", selection.rule.suite)
        absent = Unranked(row.label, row.model, "incomplete", [reason])
        if all(other.model.key != row.model.key for other in board.rows):
            board.unranked.append(absent)
        return absent
    entries = [row for row, _ in present if isinstance(row, Entry)]
    whole = len(entries) == len(choice.candidates) > 1 and not selection.chose_here
    if whole and isinstance(rows[0], Entry):
        leads = (board.metric.sign * (entry.value - rows[0].value) for entry in entries)
        choice.rank_among_all = 1 + sum(lead > TIE for lead in leads), len(entries)
    return None


def _one_within(tags: Set[object], others: Set[object]) -> bool:
    """A table of scores may have more tags than the checkpoints have, or fewer."""
    return tags <= others or others <= tags


def _is(model: Model, tags: Tags, winner: Member) -> bool:
    """Files and recorded scores have another key on each suite, and are known by their tags."""
    other = winner.row.model
    ours, theirs = comparable(tags), comparable(winner.tags)
    if _both_ran(model, winner):
        return model.key == other.key and ours == theirs
    weights = {model.checkpoint_key, other.checkpoint_key} - {None}
    return len(weights) < 2 and _one_within(ours, theirs)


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
