"""Beam selection: a ranked list of a codebook's beams against the best one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
import pyarrow as pa

from gridrank.errors import some
from gridrank.metric import Metric
from gridrank.readers.arrays import is_number, list_lengths, list_values
from gridrank.tasks.family import RowError, TaskOptions
from gridrank.tasks.table import TableFamily
from gridrank_kernels import Indices, Subsets
from gridrank_kernels import beam as kernel
from gridrank_kernels.subsets import Tally

_METRICS = ("top1_accuracy", "top3_accuracy", "top5_accuracy", "mean_reciprocal_rank")
_PLACE_COLUMN = re.compile(r"(?:beam_?)?(?:top|rank|beam)_?(\d{1,9})(?:_beam)?")


class BeamOptions(TaskOptions, frozen=True):
    beams: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Beam(TableFamily):
    Options = BeamOptions
    targets = pa.schema({"beam": pa.int64()})
    metrics = staticmethod(kernel.metrics)
    aliases: ClassVar = {"beam": ("best_beam", "beam_index", "label")}
    schema = pa.schema({"beam_rank": pa.list_(pa.int32())})
    metric_list = tuple(Metric(key, "max", (0, 1)) for key in _METRICS)

    def __init__(self, name: str, ground_truth: Path, options: BeamOptions) -> None:
        super().__init__(name, ground_truth, options)
        self._limit = options.beams or 2**31
        last = f" to {self._limit - 1}" if options.beams else ""
        self._advice = f"Number the beams from 0{last}."
        best = self.truth["beam"].to_numpy()
        self.refuse_truth(self._outside(best), f"beam is not in the codebook. {self._advice}")

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        ranked = []
        for output in outputs:
            beams = [output[name] for name in _places(output)]
            ranked.append({"beam_rank": beams} if beams else output)
        return super().from_outputs(samples, ranked)

    def reshape(self, table: pa.Table) -> pa.Table:
        """Columns such as `top1`, `top2` and so on become one list."""
        places = _places(table.column_names)
        if not places or not all(is_number(table[name].type) for name in places):
            return table
        beams = np.stack([table[name].to_numpy() for name in places], axis=1).ravel()
        ranked = pa.FixedSizeListArray.from_arrays(pa.array(beams, from_pandas=True), len(places))
        return table.drop_columns(places).append_column("beam_rank", ranked)

    def check(self, samples: Indices, table: pa.Table) -> None:
        lengths, beams = list_lengths(table["beam_rank"]), list_values(table["beam_rank"])
        rows = np.repeat(np.arange(len(table)), lengths)
        if len(empty := np.flatnonzero(lengths == 0)):
            raise RowError("beam_rank is empty. Rank at least one beam.", empty)
        if (wrong := self._outside(beams)).any():
            raise RowError(f"beam_rank holds {beams[wrong][0]}. {self._advice}", rows[wrong])
        pairs = np.sort(rows << 32 | beams)
        if len(repeated := pairs[1:][pairs[1:] == pairs[:-1]]):
            raise RowError(
                f"beam_rank repeats the beam {repeated[0] % 2**32}. List each beam once.",
                repeated >> 32,
            )

    def measure(self, truth: pa.Table, predictions: pa.Table) -> Tally:
        ranked = predictions["beam_rank"]
        return kernel.tally(truth["beam"].to_numpy(), list_values(ranked), list_lengths(ranked))

    def _outside(self, beams: Indices) -> Subsets:
        return (beams < 0) | (beams >= self._limit)


def _places(names: Iterable[object]) -> list[str]:
    """The top-k columns among `names`, best first. There are none beside `beam_rank`."""
    texts = list(map(str, names))
    found = sorted((int(m[1]), m[0]) for m in map(_PLACE_COLUMN.fullmatch, texts) if m)
    if not found or "beam_rank" in texts:
        return []
    first = min(found[0][0], 1)
    if [place for place, _ in found] != list(range(first, first + len(found))):
        raise RowError(
            f"the top-k columns {some([name for _, name in found], 8)} skip or repeat a place. "
            "Give top1, top2, top3 and so on: one beam each."
        )
    return [name for _, name in found]
