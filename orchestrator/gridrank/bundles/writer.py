"""Write a bundle from rows that come in any order and in batches of any size."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gridrank import atomic
from gridrank.bundles import contract
from gridrank.bundles.bundle import HOLDOUT, PredictionBundle
from gridrank.bundles.parquet import canonical_order, write_bundle
from gridrank.bundles.spool import Spool
from gridrank.errors import GridrankError, InputError, PredictionSchemaError, some
from gridrank.readers.parquet import with_range_index
from gridrank.tasks.family import ID_COLUMN
from gridrank.tasks.registry import open_task, with_classes_read
from gridrank_kernels import Indices


class PredictionWriter:
    """Checks rows as the validator does, and writes them as canonical bytes when it is closed.

    Use it in a `with` block. After an error nothing is written, and a file at `path` is kept.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        task_id: str,
        ground_truth: str | os.PathLike[str],
        *,
        options: Mapping[str, Any] | None = None,
        split: str = HOLDOUT,
    ) -> None:
        self._path, self._task_id, self._split = Path(path), task_id, split
        if self._path.is_dir() or not self._path.parent.is_dir():
            raise InputError(f"{path}: cannot be written. Name a file in a folder that exists.")
        options = with_classes_read(task_id, options or {}, Path())
        self._task = open_task(task_id, Path(ground_truth), options)
        self._order = canonical_order(self._task, range(len(self._task.ids)))
        self._written = np.zeros(len(self._order), dtype=np.bool_)
        self._columns: list[str] | None = None
        self._bundle: PredictionBundle | None = None
        # Beside the bundle, since /tmp is often small or in memory.
        self._scratch = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115
        self._spool = Spool(self._scratch, self._order, self._task.rows_per_group)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._scratch:
            if error_type is None:
                self.close()

    @property
    def bundle(self) -> PredictionBundle:
        """The finished bundle."""
        if self._bundle is None:
            raise GridrankError(f"{self._path} is not written yet. Close the writer first.")
        return self._bundle

    def write(self, rows: Any) -> None:
        """Add rows with `scene_id` and the bundle's columns.

        `rows` is an Arrow table, a data frame, a mapping of columns, or a list of row mappings.
        """
        table = with_range_index(_as_table(rows, self._path), ID_COLUMN)
        if len(table):
            if table.column_names.count(ID_COLUMN) != 1:
                raise PredictionSchemaError(
                    f"{self._path}: the rows need one {ID_COLUMN} column, and have "
                    f"{some(table.column_names, 8)}."
                )
            samples = contract.locate(self._task, table[ID_COLUMN].to_pylist(), self._path)
            self._add(samples, contract.conform(self._task, samples, table, self._path))

    def write_outputs(self, scene_ids: Iterable[Any], outputs: Sequence[Mapping[str, Any]]) -> None:
        """Add what a predictor returns for these samples: one mapping each, of lists or arrays."""
        ids = [value.item() if hasattr(value, "item") else value for value in scene_ids]
        samples = contract.locate(self._task, ids, self._path)
        if len(samples) or len(outputs):
            self._add(samples, contract.rows_from_outputs(self._task, samples, outputs, self._path))

    def close(self) -> PredictionBundle:
        """Check that every sample has its row, and put the file in place."""
        if self._bundle is None:
            self._check_open()
            written = np.flatnonzero(self._written)
            contract.check_coverage(self._task, written, self._order, self._path)
            with self._scratch, atomic.temporary_beside(self._path) as temporary:
                write_bundle(temporary, self._task, self._spool.in_order())
                atomic.replace(temporary, self._path)
            self._bundle = PredictionBundle.from_file(self._path, self._task_id, self._split)
        return self._bundle

    def _add(self, samples: Indices, table: pa.Table) -> None:
        self._check_open()
        again = samples[self._written[samples]]
        if len(again) or len(np.unique(samples)) < len(samples):
            contract.check_coverage(self._task, np.append(samples, again), samples, self._path)
        with contract.naming_rows(self._task, samples, self._path):
            self._task.check_encoded(samples, table)
            contract.check_same_columns(table, self._columns or table.column_names)
        self._columns = table.column_names
        self._spool.add(samples, table)
        self._written[samples] = True

    def _check_open(self) -> None:
        if self._scratch.closed:
            raise GridrankError(f"The writer of {self._path} is closed. Open another.")


def _as_table(rows: Any, path: Path) -> pa.Table:
    try:
        if isinstance(rows, Sequence):
            names = dict.fromkeys(name for row in rows for name in row)
            rows = {name: [row.get(name) for row in rows] for name in names}
        if isinstance(rows, Mapping):
            # Arrow takes the rows of a matrix, but not the matrix.
            rows = {k: list(v) if getattr(v, "ndim", 1) > 1 else v for k, v in rows.items()}
        return pa.table(rows)
    except (pa.ArrowException, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise PredictionSchemaError(
            f"{path}: the rows do not make a table ({error}). Give each column one type and length."
        ) from error
