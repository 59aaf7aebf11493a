"""Vectors of a fixed width, real or complex, such as a radio channel's state."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
import pyarrow as pa

from gridrank.metric import Metric
from gridrank.readers.arrays import list_lengths, list_values
from gridrank.tasks.family import RowError, TaskOptions
from gridrank.tasks.table import TableFamily
from gridrank_kernels import Floats, Indices
from gridrank_kernels import vector as kernel
from gridrank_kernels.subsets import Tally

_VALUES_PER_GROUP = 1 << 22
_FLOAT32 = np.finfo(np.float32)


class VectorOptions(TaskOptions, frozen=True):
    shape: list[Annotated[int, msgspec.Meta(ge=1)]] | None = None
    complex: bool = False


class Vector(TableFamily):
    Options = VectorOptions
    targets = pa.schema({"vector": pa.large_list(pa.float64())})
    metrics = staticmethod(kernel.metrics)
    aliases: ClassVar = {"vector": ("csi", "channel")}
    metric_list = (
        Metric("nmse_db", "min", unit="dB"),
        Metric("squared_cosine_similarity", "max", (0, 1)),
    )

    def __init__(self, name: str, ground_truth: Path, options: VectorOptions) -> None:
        super().__init__(name, ground_truth, options)
        widths = list_lengths(self.truth["vector"])
        parts = 2 if options.complex else 1
        width = math.prod(options.shape) * parts if options.shape else np.bincount(widths).argmax()
        source = "the option shape gives" if options.shape else "most rows have"
        self.refuse_truth(
            widths != width,
            f"vector has {widths[(widths != width).argmax()]} numbers, and {source} {width}. "
            "Give every sample the same width; a complex value is two numbers.",
        )
        odd = "vector has an odd width. Alternate real and imaginary parts."
        self.refuse_truth(widths % parts, odd)
        vectors = _matrix(self.truth)
        largest = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
        self.refuse_truth(
            (largest < _FLOAT32.tiny) | (largest > _FLOAT32.max),
            "vector is zero or beyond float32, so its error cannot be normalised. "
            "Remove the sample, or scale it.",
        )
        self.schema = pa.schema({"vector": pa.list_(pa.float32(), int(width))})
        self.rows_per_group = int(np.clip(_VALUES_PER_GROUP // width, 1, self.rows_per_group))

    def layout(self) -> Any:
        return [super().layout(), self.options.complex]

    def from_outputs(self, samples: Indices, outputs: Sequence[Mapping[str, Any]]) -> pa.Table:
        """A complex array becomes its real and imaginary parts in turn."""
        real = []
        for row, output in enumerate(outputs):
            vectors = {name: output[name] for name in self._names("vector") if name in output}
            for name, value in vectors.items():
                try:
                    values = np.ravel(value)
                except ValueError as error:
                    raise RowError(f"{name} is ragged. Return one array.", [row]) from error
                if np.iscomplexobj(values):
                    if not self.options.complex:
                        raise RowError(f"{name} is complex. Set the option complex: true.", [row])
                    vectors[name] = np.stack([values.real, values.imag], axis=1)
            real.append(vectors or output)
        return super().from_outputs(samples, real)

    def measure(self, truth: pa.Table, predictions: pa.Table) -> Tally:
        return kernel.tally(_matrix(truth), _matrix(predictions), self.options.complex)


def _matrix(table: pa.Table) -> Floats:
    return list_values(table["vector"]).astype(np.float64, copy=False).reshape(len(table), -1)
