"""Question answering: a short text against one or more accepted answers."""

from typing import ClassVar

import pyarrow as pa

from gridrank.metric import Metric
from gridrank.tasks.text import TextFamily
from gridrank_kernels import qa as kernel
from gridrank_kernels.subsets import Tally


class Qa(TextFamily):
    targets = pa.schema({"answer": pa.list_(pa.string())})
    aliases: ClassVar = {"answer": ("answers", "reference", "references"), "text": ("answer",)}
    metric_list = (Metric("token_f1", "max", (0, 1)), Metric("exact_match", "max", (0, 1)))

    def measure(self, truth: pa.Table, predictions: pa.Table) -> Tally:
        return kernel.tally(truth["answer"].to_pylist(), self.texts(predictions))
