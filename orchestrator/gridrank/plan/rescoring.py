"""When a suite's scoring changes, rescore the models that other grids put on its board."""

from collections.abc import Sequence

from msgspec.structs import replace

from gridrank.errors import count, log, some
from gridrank.plan.cells import listing
from gridrank.plan.plan import RescoredCell, ScoredSuite
from gridrank.store.folder import Store
from gridrank.store.journal import History
from gridrank.store.schema import Listing, Model


def other_models(
    suite: ScoredSuite, board: History, planned: Sequence[Model], store: Store
) -> tuple[list[RescoredCell], list[Listing]]:
    """Of the models that this grid does not name: those to score again, and those left unranked."""
    planned_keys = {model.key for model in planned}
    contents = board.content_by_origin | {o: m.content for m in planned for o in m.origins}
    new_protocol = board.latest.protocol_digest != suite.entry.protocol_digest
    cells, unranked, leaving = [], [], []
    for *_, last in board.current():
        model = replace(last.model, origins=last.model.origins_left(contents))
        up_to_date = model.key in planned_keys or last.suite_key == suite.entry.suite_key
        if up_to_date or not model.origins:
            continue
        if last.rows_key != suite.rows_key:
            leaving += [model.label] * new_protocol
        elif _can_be_scored(last, suite, store):
            again = listing(suite, model, last.prediction_keys, last.images_key)
            cells.append(RescoredCell(again, suite))
        elif new_protocol:
            unranked.append(
                Listing(model, last.suite_key, last.evaluation_key, {}, last.images_key)
            )
    if leaving:
        log.warning(
            f"{suite.record.suite.reference} has changed, so {count(len(leaving), 'model')} "
            f"that this grid does not name will leave its board: {some(leaving)}."
        )
    return cells, unranked


def _can_be_scored(last: Listing, suite: ScoredSuite, store: Store) -> bool:
    earlier = store.evaluation(last.evaluation_key)
    return (
        (last.images_key is None or suite.entry.images_key in (None, last.images_key))
        and earlier is not None
        and earlier.verdict.state == "eligible"
        and bool(last.prediction_keys)
        and all(store.bundle(key) for key in last.prediction_keys.values())
    )
