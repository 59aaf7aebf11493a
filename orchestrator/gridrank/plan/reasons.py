"""Why a cell that has run before is to run again."""

from gridrank.plan.outdated import StoredRow, said
from gridrank.plan.plan import Cell, CheckpointCell, EvaluatorCell, RescoredCell
from gridrank.plan.planner import Planner
from gridrank.store.journal import History
from gridrank.store.schema import Listing


def why_again(planner: Planner, cell: Cell, predicts: bool) -> str:
    """Nothing for a cell that is new."""
    entry, store = cell.suite.entry, planner.store
    if predicts and store.lacks_dropped(cell.listing):
        return "it needs a bundle that `gridrank clean` has dropped"
    if (board := planner.journal.boards.get((entry.slug, entry.version))) is None:
        return ""
    listings = board.listings.get(cell.model.key, [])
    last = next(
        (item for item in reversed(listings) if store.evaluation(item.evaluation_key)), None
    )
    if last is None:
        return _why_new(planner, cell, board)
    if last.evaluation_key == cell.key:
        return "its stored predictions are missing or damaged"
    if predicts and isinstance(cell, CheckpointCell | EvaluatorCell):
        if reason := _why_predicted(planner, cell, last, board):
            return reason
    elif last.prediction_keys != cell.listing.prediction_keys and not cell.model.checkpoint_key:
        return "the samples, or the way that its files are read, have changed"
    record, scoring = store.suite(last.suite_key), cell.suite.record.scoring
    if record and record.scoring and scoring:
        if record.scoring.labels_digest != scoring.labels_digest:
            return "the labels have changed"
        if record.scoring.conditions != scoring.conditions:
            return "the conditions have changed"
    same_suite = last.suite_key == entry.suite_key
    return (
        "its latest predictions are not scored" if same_suite else "the suite's scoring has changed"
    )


def _why_new(planner: Planner, cell: Cell, board: History) -> str:
    if cell.key in planner.journal.failures:
        return "it failed last time"
    if cell.key in planner.journal.arrivals or isinstance(cell, RescoredCell):
        return "its last run did not finish it"
    held = [board.content_by_origin.get(origin) for origin in cell.model.origins]
    if cell.model.content in held:
        return "" if cell.model.key in board.listings else "the predictor's settings are new"
    return "the file at its path has changed" if any(held) else ""


def _why_predicted(
    planner: Planner, cell: CheckpointCell | EvaluatorCell, last: Listing, board: History
) -> str:
    if last.rows_key != cell.listing.rows_key:
        return "the suite's samples, classes, transforms or options have changed"
    row = StoredRow(last, board, planner.store, planner.reuse)
    same_images = last.images_key == cell.listing.images_key
    if reason := row.why_outdated(cell.setup, cell.suite):
        return reason
    if not same_images:
        return "a sample's file, its decoding or a transform's code has changed"
    bases = {view: planner.store.basis(key) for view, key in last.predicted_under.items()}
    changes = [
        change
        for view, basis in bases.items()
        if basis
        for change in planner.reuse.since(basis, cell.setup, cell.suite, view, cell.place)
    ]
    lost = isinstance(cell, CheckpointCell) and "its stored predictions are missing or damaged"
    return said(changes) or lost or ""
