"""A row's scores on each sample, as a table."""

from collections.abc import Sequence

import pyarrow as pa

from gridrank.explanations import detections
from gridrank.explanations.findings import Examiner
from gridrank.explanations.row import StoredRow
from gridrank.explanations.sides import conditions_of
from gridrank.explanations.threshold import choose_threshold
from gridrank.tasks.family import ID_COLUMN


def sample_scores(row: StoredRow, conditions: Sequence[str], threshold: float | None) -> pa.Table:
    """A row for each sample, condition and severity. The threshold is the one of `explain`."""
    examiner, evaluation, ids = Examiner(row), row.entry.evaluation, row.suite.task.ids
    known = conditions_of(examiner)
    sides = [known.side(examiner, evaluation, name) for name in conditions]
    weakest, reference = known.pair(examiner, evaluation, None, None)
    for side in sides:
        side.announce()
    chosen, tables = choose_threshold(weakest, reference, threshold), []
    for side in sides:
        for findings in side.findings():
            samples, severity = findings.samples, findings.view.removeprefix(f"{side.name}-")
            if chosen is None:
                scores = findings.of(findings.diagnosis.scores)
            else:
                outcomes = detections.outcomes(findings, chosen.value)
                scores = detections.scores_by_sample(findings, *outcomes)
            is_graded = severity != findings.view
            columns = {
                ID_COLUMN: pa.array([ids[sample] for sample in samples.tolist()], pa.string()),
                "condition": pa.repeat(side.name, len(samples)),
                "severity": pa.array([severity if is_graded else None] * len(samples), pa.string()),
                **({"threshold": pa.repeat(chosen.value, len(samples))} if chosen else {}),
            }
            # Undefined is null, as in every other table.
            columns |= {name: pa.array(values, from_pandas=True) for name, values in scores.items()}
            tables.append(pa.table(columns))
    return pa.concat_tables(tables, promote_options="default")
