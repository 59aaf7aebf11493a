"""A row's predictions, or its samples' scores, as one Arrow table."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gridrank.explanations.row import StoredRow
from gridrank.report.exports.parts import Part
from gridrank.store.schema import samples_of
from gridrank.tasks import answers
from gridrank.tasks.family import ID_COLUMN, TaskFamily
from gridrank.tasks.joined import Joined, own_part
from gridrank_kernels import Indices


def view_table(row: StoredRow, view: str, samples: Indices) -> pa.Table:
    """These samples' rows, as a bundle that a grid takes."""
    task = row.suite.task
    return pa.concat_tables(
        _with_answers(table, task).add_column(0, ID_COLUMN, [_own_ids(task, found)])
        for found, table in row.batches(view, samples)
    )


def views_table(row: StoredRow, parts: Sequence[Part]) -> pa.Table:
    """The rows of several views, each with its condition and severity."""
    tables = (labelled(view_table(row, p.view, samples_of([p.condition])), p) for p in parts)
    # One condition's file may have had an optional column that another's lacked.
    return pa.concat_tables(tables, promote_options="default")


def labelled(table: pa.Table, part: Part) -> pa.Table:
    for name, text in ("severity", part.severity), ("condition", part.condition.name):
        table = table.add_column(1, name, pa.repeat(pa.scalar(text, pa.string()), len(table)))
    return table


def scores_table(row: StoredRow, parts: Sequence[Part], threshold: float | None) -> pa.Table:
    """Each sample's scores, under the id that its predictions have."""
    from gridrank.explanations.sample_scores import sample_scores  # loads numba

    task, names = row.suite.task, list(dict.fromkeys(part.condition.name for part in parts))
    table = sample_scores(row, names, threshold)
    if len(levels := {part.severity for part in parts}) == 1 and None not in levels:
        table = table.filter(pc.equal(table["severity"].cast(pa.string()), levels.pop()))
    if not isinstance(task, Joined):
        return table
    ids = pa.array([sample for part, _ in task.parts.values() for sample in part.ids])
    return table.set_column(0, ID_COLUMN, ids.take(pc.index_in(table[0], pa.array(task.ids))))


def _own_ids(task: TaskFamily, samples: Indices) -> list[str]:
    """The ids that the samples of one view have in their own ground truth."""
    part, start = own_part(task, samples)
    return [part.ids[sample] for sample in (samples - start).tolist()]


def _with_answers(table: pa.Table, task: TaskFamily) -> pa.Table:
    """A plain answer is stored as a place among the classes, which could pass for an id."""
    if table.schema != answers.SCHEMA:
        return table
    return pa.table({"prediction": pa.array(list(task.classes)).take(table.column(0))})
