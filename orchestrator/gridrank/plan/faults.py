"""Before any work starts: look for a fault in the shape of the labels or the prediction files."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gridrank.bundles.contract import naming_rows
from gridrank.bundles.parquet import canonical_order, is_bundle, read_bundle
from gridrank.bundles.predictions import read_predictions
from gridrank.causes import Repeats, cause_of, grouped, names_text
from gridrank.errors import InputError, without_warnings
from gridrank.plan.plan import FileCell, Plan, ScoredSuite, SuitePlan
from gridrank.store.schema import samples_of
from gridrank.tasks.family import TaskFamily
from gridrank.tasks.joined import own_part

_MOST_CAUSES = 5


def check_files(
    plan: Plan, tasks: Mapping[SuitePlan, TaskFamily], *, thorough: bool, refuse_from: float
) -> None:
    """Refuse a suite whose prediction files are all faulty, if it has `refuse_from` or more.

    Otherwise a faulty file fails alone. Unless `thorough`, the search ends at the first sound
    one, as the workers will have read them all in a moment.
    """
    pending = plan.pending()
    for suite in dict.fromkeys(cell.suite for cell in pending):
        if not isinstance(suite, ScoredSuite):
            continue
        with without_warnings():  # the workers give them
            tasks[suite].check_labels(samples_of(suite.scoring.conditions))
            cells = [cell for cell in pending if isinstance(cell, FileCell) and cell.suite is suite]
            faults = list(_faults(cells, tasks[suite], thorough))
        total = sum(isinstance(cell, FileCell) and cell.suite is suite for cell in plan.cells)
        if len(faults) == total >= refuse_from:
            groups = grouped(faults, lambda fault: cause_of(fault[1]))
            raise InputError("\n".join(map(_said, groups[:_MOST_CAUSES])))
        warnings = Repeats(logging.WARNING, "will fail: ")
        for label, problem in faults if thorough else ():
            warnings.add(f"{label} on {suite.entry.slug}", problem)
        warnings.finish()


def _faults(
    cells: Sequence[FileCell], task: TaskFamily, thorough: bool
) -> Iterator[tuple[str, str]]:
    for cell in cells:
        try:
            _read_the_start(cell, task)
        except InputError as error:
            yield cell.model.label, str(error)
        else:
            if not thorough:
                return


def _read_the_start(cell: FileCell, task: TaskFamily) -> None:
    for view, (file, *_) in list(cell.files.items())[:1]:
        served = [c for c in cell.suite.scoring.views()[view] if file.condition in (None, c.name)]
        path, samples = Path(file.path), canonical_order(task, samples_of(served))
        part, start = own_part(task, samples)
        if file.column:
            next(read_predictions(path, task, samples, file.column))
        elif is_bundle(path):
            next(read_bundle(path, part, samples - start), None)
        else:
            with naming_rows(task, samples, path):
                part.check_start(path, samples - start)


def _said(faults: Sequence[tuple[str, str]]) -> str:
    (_, problem), *others = faults
    return (
        f"{problem} The same goes for {names_text(label for label, _ in others)}."
        if others
        else problem
    )
