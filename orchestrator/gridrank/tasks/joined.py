"""One task from a ground truth for each condition, such as `annotations/{condition}.json`."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gridrank.digests import FileDigests, digest_value
from gridrank.errors import InputError, some
from gridrank.tasks.family import Batch, TaskFamily
from gridrank_kernels import Floats, Indices, Subsets

_SHARED = (
    *("Options", "version", "conversions", "rows_per_group", "metric_list", "ruled_out_metrics"),
    *("schema", "optional_columns", "classes", "stuff", "orientation", "companion_files"),
)


class Joined(TaskFamily):
    """Each condition has its own bundle, so every call is about one part, and is handed to that.

    An id starts with its condition only if several parts have the same ids.
    """

    def __init__(self, ground_truth: Path, parts: Mapping[str, TaskFamily], options: Any) -> None:
        first, *_ = self._parts = list(parts.values())
        super().__init__(first.name, ground_truth, options)
        for part in self._parts:
            if list(part.classes.items()) != list(first.classes.items()):
                differing = sorted({*part.classes.items()} ^ {*first.classes.items()})
                raise InputError(
                    f"{part.ground_truth} and {first.ground_truth} have different classes: "
                    f"{some(differing)}. Give all the same ids and names, or make each a suite."
                )
            if part.schema != first.schema or part.settings() != first.settings():
                raise InputError(
                    f"{part.ground_truth} and {first.ground_truth} are not scored alike. Give "
                    "them the same format and columns, or make each a suite."
                )
        vars(self).update((name, getattr(first, name)) for name in _SHARED)
        self.ids = [sample for part in self._parts for sample in part.ids]
        if len(set(self.ids)) < len(self.ids):
            self.ids = [f"{name}/{sample}" for name, part in parts.items() for sample in part.ids]
        self._starts = np.cumsum([0, *(len(part.ids) for part in self._parts)])
        self.parts = {
            name: (part, range(start, start + len(part.ids)))
            for (name, part), start in zip(parts.items(), self._starts.tolist(), strict=False)
        }
        if all(part.file_names for part in self._parts):
            self.file_names = [name for part in self._parts for name in part.file_names or ()]
        self.fields = self._stacked([part.fields for part in self._parts])

    def part_with(self, samples: Indices) -> tuple[TaskFamily, int]:
        """The part that these samples are of, and the position of its first sample."""
        number = int(np.searchsorted(self._starts, samples[0], "right")) - 1 if len(samples) else 0
        return self._parts[number], int(self._starts[number])

    def labels_digest(self, file_digests: FileDigests) -> str:
        return digest_value(self.ids, [part.labels_digest(file_digests) for part in self._parts])

    def settings(self) -> dict[str, Any]:
        return self._parts[0].settings()

    def layout(self) -> Any:
        return [part.layout() for part in self._parts]

    def declared_size(self, sample: int) -> tuple[int, int] | None:
        part, start = self.part_with(np.array([sample]))
        return part.declared_size(sample - start)

    def axis_columns(self) -> pa.Table | None:
        return self._stacked([part.axis_columns() for part in self._parts])

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        part, start = self.part_with(samples)
        return part.from_outputs(samples - start, outputs)

    def check_labels(self, samples: Indices) -> None:
        for part, positions in self.parts.values():
            if len(ours := samples[(positions.start <= samples) & (samples < positions.stop)]):
                part.check_labels(ours - positions.start)

    def reshape(self, table: pa.Table) -> pa.Table:
        return self._parts[0].reshape(table)

    def schema_with(self, columns: Sequence[str]) -> pa.Schema:
        return self._parts[0].schema_with(columns)

    def check(self, samples: Indices, table: pa.Table) -> None:
        part, start = self.part_with(samples)
        part.check(samples - start, table)

    def tally(self, batches: Iterable[Batch]) -> tuple[TaskFamily, slice, Any]:
        first = next(rest := iter(batches))
        part, start = self.part_with(first[0])
        shifted = ((samples - start, table) for samples, table in itertools.chain([first], rest))
        return part, slice(start, start + len(part.ids)), part.tally(shifted)

    def check_plausible(self, tally: Any) -> None:
        part, _, its_tally = tally
        part.check_plausible(its_tally)

    def metrics(self, tally: Any, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
        part, columns, its_tally = tally
        scores: dict[str, Floats] = part.metrics(its_tally, subsets[:, columns].copy(), keys)
        return scores

    def by_class(self, tally: Any, subsets: Subsets) -> tuple[str, Floats] | None:
        part, columns, its_tally = tally
        scores: tuple[str, Floats] | None = part.by_class(its_tally, subsets[:, columns].copy())
        return scores

    def _stacked(self, tables: list[pa.Table | None]) -> pa.Table | None:
        """A column that a part lacks is empty for its samples."""
        if not any(table is not None and table.num_columns for table in tables):
            return None
        sized = [
            pa.table({"": pa.nulls(len(part.ids))}).select([]) if table is None else table
            for part, table in zip(self._parts, tables, strict=True)
        ]
        try:
            return pa.concat_tables(sized, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"{self.ground_truth}: a column differs in type ({error}). Save the files alike."
            ) from error


def own_part(task: TaskFamily, samples: Indices) -> tuple[TaskFamily, int]:
    """The task whose ids a user's file has for these samples, and where its samples start."""
    return task.part_with(samples) if isinstance(task, Joined) else (task, 0)
