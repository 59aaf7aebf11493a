"""Decide which of a plan's waiting cells `select` has chosen."""

from collections import defaultdict
from collections.abc import Collection

from gridrank.causes import names_text
from gridrank.errors import hint, log
from gridrank.plan.plan import Cell, Plan
from gridrank.rank.board import Choice, Selection
from gridrank.rank.reader import BoardReader
from gridrank.rank.runs import Runs, both_predicted
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import Model, Study


def can_choose_now(plan: Plan, store: Store, journal: Journal, stopped: Collection[str]) -> bool:
    """True if the suites that choose have nothing to run, and the journal has them as planned."""
    studies = (entry.study for entry in plan.boards.values())
    choosing = {study.select.suite for study in studies if study and study.select}
    return all(
        (cell.key in stopped or store.is_done(cell.key)) and _is_listed(cell, journal)
        for cell in plan.cells
        if cell.suite.entry.reference in choosing
    )


def take_chosen(plan: Plan, store: Store, journal: Journal, ended: Collection[str]) -> list[Cell]:
    """Add the chosen cells to the plan's own, and end the waiting of all.

    A run chooses among the candidates that have a score. It does not choose while one is neither
    scored nor has `ended` by a failure or a stop, or if a later plan has listed one otherwise.
    """
    journal.refresh()
    by_board = defaultdict(list)
    for cell in plan.waiting:
        by_board[cell.suite.entry.reference].append(cell)
    reader, chosen, said = BoardReader(store, journal), set[Cell](), dict[str, None]()
    for reference, cells in by_board.items():
        study = plan.boards[reference].study
        assert study is not None
        assert study.select is not None
        open_keys = {
            cell.model.key
            for cell in plan.cells
            if cell.suite.entry.reference == study.select.suite
            if not (_is_listed(cell, journal) and (cell.key in ended or store.is_done(cell.key)))
        }
        found, warnings = _chosen_on_a_board(cells, study, reader, open_keys, plan.store)
        chosen.update(found)
        said |= dict.fromkeys(warnings)
    for warning in said:
        log.warning(warning)
    taken = [cell for cell in plan.waiting if cell in chosen]
    plan.cells, plan.waiting = plan.cells + taken, []
    return taken


def _chosen_on_a_board(
    cells: list[Cell], study: Study, reader: BoardReader, open_keys: set[str], store: str
) -> tuple[list[Cell], list[str]]:
    assert study.select is not None
    suite = study.select.suite
    selection = reader.selection(study, None, {}) or Selection(study.select, [], False)
    runs = Runs(selection, [tags for cell in cells for tags in study.tag_sets(cell.model)])
    chosen, unscored, asked, won = [], [], dict[Choice, None](), set[Choice]()
    patterns = set(study.patterns[-1] if study.patterns else ())

    def is_settled(choice: Choice) -> bool:
        return not any(row.model.key in open_keys for row, _ in choice.candidates)

    for cell in cells:
        model = cell.model
        found = [(tags, c) for tags in study.tag_sets(model) for c in runs.of(tags, model)]
        # Its row may also stand for a twin in a recipe that this grid leaves out.
        named = [
            tags
            for tags, twin in zip(study.tag_sets(model), model.findings, strict=True)
            if twin.pattern in patterns
        ]
        asked |= {c: None for tags, c in found if tags in named and _concerns(c, model)}
        wins = [choice for tags, choice in found if runs.is_winner(model, tags, choice)]
        won.update(wins)
        unscored += [model.label] * (not found)
        chosen += [cell] * any(map(is_settled, wins))
    warnings = []
    if unscored:
        warnings.append(
            f"{suite} has no score for the runs of {names_text(unscored)}, so none of them is "
            "chosen. Their tags must be the same there."
        )
    undecided = [choice.label for choice in asked if not is_settled(choice)]
    if undecided:
        warnings.append(
            f"No choice yet for {names_text(undecided)}, as some of their scores on {suite} are "
            "missing. Run the grid again."
        )
    lost = (c.winner for c in asked if c not in won and is_settled(c))
    if gone := [winner.row.label for winner in lost if winner]:
        warnings.append(
            f"The grid no longer finds {names_text(gone)}, which {suite} chooses. To choose among "
            f"the others, take it off the boards with {hint('withdraw LABEL', store)}."
        )
    return chosen, warnings


def _concerns(choice: Choice, model: Model) -> bool:
    """A run with other settings, which an earlier grid has left, is not this grid's affair."""
    return any(
        m.row.model.key == model.key or not both_predicted(model, m) for m in choice.candidates
    )


def _is_listed(cell: Cell, journal: Journal) -> bool:
    history = journal.board(cell.suite.entry.reference)
    return history is not None and history.is_current(cell.listing)
