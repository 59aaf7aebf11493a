"""Only like ranks with like: when a suite's scoring changes, its other rows must follow."""

from collections.abc import Sequence

from gridrank.errors import count, log, some
from gridrank.plan.cells import declaration
from gridrank.plan.plan import Cell, SuitePlan
from gridrank.store.folder import Store
from gridrank.store.journal import History
from gridrank.store.schema import Declaration


def borrow(
    at: int, suite: SuitePlan, board: History, own: Sequence[Cell], store: Store
) -> tuple[list[Cell], list[Declaration]]:
    """Cells that score other grids' rows again, and the rows that must be carried over unranked."""
    planned = {cell.declaration.model.key for cell in own}
    claims = board.claims | {
        claim: cell.declaration.model.content
        for cell in own
        for claim in cell.declaration.model.claims
    }
    new_protocol = board.latest.digest != suite.entry.digest
    cells, carried, leaving = [], [], []
    for *_, last in board.current():
        model = last.model.holding(claims)
        if model.key in planned or not model.claims or last.suite_key == suite.entry.suite_key:
            continue
        if last.samples != suite.samples:
            leaving += [model.label] * new_protocol
        elif _can_be_scored(last, suite, store):
            again = declaration(suite, model, last.predictions, last.images)
            cells.append(Cell(at, again, borrowed=True))
        elif new_protocol:
            carried.append(Declaration(model, last.suite_key, last.evaluation, images=last.images))
    if leaving:
        log.warning(
            f"{suite.record.suite.reference} has changed, so {count(len(leaving), 'model')} "
            f"that this grid does not name will leave its board: {some(leaving)}."
        )
    return cells, carried


def _can_be_scored(last: Declaration, suite: SuitePlan, store: Store) -> bool:
    earlier = store.evaluation(last.evaluation)
    return (
        (last.images is None or suite.entry.images in (None, last.images))
        and earlier is not None
        and earlier.verdict.state == "eligible"
        and bool(last.predictions)
        and all(store.bundle(key) for key in last.predictions.values())
    )
