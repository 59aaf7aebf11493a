"""One model's stored predictions on one suite, in any format."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa

from gridrank.errors import InputError, count, import_extra, printable, some
from gridrank.explanations.row import StoredRow
from gridrank.report.exports import rows
from gridrank.report.exports.coco import coco_results
from gridrank.report.exports.label_maps import save_depth_maps, save_label_maps
from gridrank.report.exports.parts import Part
from gridrank.report.formats import PREDICTION_FORMATS, TABLE_FORMATS
from gridrank.report.table_files import table_bytes
from gridrank.samples.views import CLEAN
from gridrank.store.schema import samples_of
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.depth import Depth
from gridrank.tasks.family import Batch, TaskFamily
from gridrank.tasks.joined import own_part
from gridrank.tasks.semantic.family import Semantic

if TYPE_CHECKING:
    import pandas as pd


class Predictions:
    """One model's predictions on one suite. Printing it says what they hold."""

    def __init__(self, row: StoredRow, parts: Sequence[Part]) -> None:
        self._row, self._parts = row, parts
        self._views = list(dict.fromkeys(part.view for part in parts))

    @property
    def classes(self) -> dict[str, str]:
        """Each class's id and name, in the suite's order."""
        return dict(self._row.suite.task.classes)

    def to_arrow(self, *, scores: bool = False, threshold: float | None = None) -> pa.Table:
        """A row for each sample, with its predictions or else with its `scores`.

        Detections are counted from the confidence `threshold` up.
        """
        if scores:
            return rows.scores_table(self._row, self._parts, threshold)
        if threshold is not None:
            raise InputError("A threshold is for the samples' scores. Add --scores (scores=True).")
        if len(self._views) > 1:
            return rows.views_table(self._row, self._parts)
        samples = samples_of(part.condition for part in self._parts)
        return rows.view_table(self._row, self._views[0], samples)

    def to_pandas(self, *, scores: bool = False, threshold: float | None = None) -> "pd.DataFrame":
        """The rows of `to_arrow`."""
        import_extra("pandas", "pandas")
        return self.to_arrow(scores=scores, threshold=threshold).to_pandas()

    def to_coco(self) -> list[dict[str, Any]]:
        """COCO results, with the ground truth's own ids."""
        if not isinstance(task := self._task(), Coco):
            raise self._not_in("coco")
        return coco_results(task, self._batches("A COCO file"))

    def save_maps(self, folder: str | os.PathLike[str]) -> None:
        """Make a folder with a PNG of class ids, or a .npy file of depths, for each sample."""
        if isinstance(task := self._task(), Semantic):
            save_label_maps(task, self._batches("A folder of label maps"), Path(folder))
        elif isinstance(task, Depth):
            save_depth_maps(task, self._batches("A folder of depth maps"), Path(folder))
        else:
            raise self._not_in("maps")

    def render(
        self, format: str = "text", *, scores: bool = False, threshold: float | None = None
    ) -> bytes:
        """The bytes that `--emit FORMAT` writes, with the flags of these names."""
        if format not in (known := [name for name in PREDICTION_FORMATS if name != "maps"]):
            raise InputError(f"There is no format {format!r}. Choose from {', '.join(known)}.")
        if format == "coco" and (scores or threshold is not None):
            raise InputError(f"Scores are a table. Choose from {', '.join(TABLE_FORMATS)}.")
        if format == "coco":
            return msgspec.json.encode(self.to_coco()) + b"\n"
        if format == "text" and not scores and threshold is None:
            return self._summary(self._first_rows().schema, scores).encode()
        table = self.to_arrow(scores=scores, threshold=threshold)
        if format == "text":
            return self._summary(table.schema, scores).encode()
        if format == "csv" and not _is_flat(table.schema):
            raise self._not_in(format)
        return table_bytes(table.schema, [table], format)

    def __str__(self) -> str:
        return self.render().decode()

    def __repr__(self) -> str:
        return f"<Predictions of {self._name}>"

    @property
    def _name(self) -> str:
        return f"{self._row.entry.label} on {self._row.suite.board.suite.reference}"

    def _task(self) -> TaskFamily:
        """Where each condition has its own ground truth, that of the first."""
        return own_part(self._row.suite.task, samples_of([self._parts[0].condition]))[0]

    def _batches(self, holder: str) -> Iterator[Batch]:
        """The one view's rows, with their positions in `_task`."""
        if len(self._views) > 1:
            first = next(part for part in self._parts if part.view != CLEAN)
            flags = ["--condition", first.condition.name]
            flags += ["--severity", first.severity] if first.severity else []
            choices = [*[f"--condition {CLEAN}"] * (CLEAN in self._views), shlex.join(flags)]
            raise InputError(
                f"{holder} holds one set of predictions, and {self._name} has {len(self._views)}: "
                f"{some(self._views)}. Choose one, as with {' or '.join(choices)}."
            )
        samples = samples_of(part.condition for part in self._parts)
        start = own_part(self._row.suite.task, samples)[1]
        return ((found - start, t) for found, t in self._row.batches(self._views[0], samples))

    def _first_rows(self) -> pa.Table:
        """Enough to show the columns."""
        first = self._parts[0]
        table = rows.view_table(self._row, first.view, samples_of([first.condition])[:1])
        return rows.labelled(table, first) if len(self._views) > 1 else table

    def _formats(self, schema: pa.Schema) -> list[str]:
        task = self._task()
        own = ["coco"] * isinstance(task, Coco) + ["maps"] * isinstance(task, Semantic | Depth)
        return [*own, *["csv"] * _is_flat(schema), "parquet", "arrow"]

    def _not_in(self, format: str) -> InputError:
        formats = ", ".join(self._formats(self._first_rows().schema))
        flat = " With --scores, csv gives each sample's scores." * (format == "csv")
        return InputError(
            f"The predictions of {self._name} cannot be written as {format}. "
            f"Choose from {formats}.{flat}"
        )

    def _summary(self, schema: pa.Schema, scores: bool) -> str:
        lines = [f"{'Scores' if scores else 'Predictions'} of {self._name}"]
        for condition in {part.condition.name: part.condition for part in self._parts}.values():
            levels = [p.severity for p in self._parts if p.condition is condition and p.severity]
            graded = f" at severity {', '.join(levels)}" * bool(levels)
            lines.append(f"  {condition.name}: {count(len(condition.samples), 'sample')}{graded}")
        formats = TABLE_FORMATS if scores else self._formats(schema)
        lines.append(f"Columns: {some(schema.names, 12)}")
        lines.append(f"Write them with --emit FORMAT=PATH, as {', '.join(formats)}.")
        return printable("\n".join(lines)) + "\n"


def _is_flat(schema: pa.Schema) -> bool:
    return not any(pa.types.is_nested(kind) or kind == pa.binary() for kind in schema.types)
