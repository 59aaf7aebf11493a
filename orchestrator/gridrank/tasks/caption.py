"""Captioning: a text against one or more reference captions."""

from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from gridrank.metric import Metric
from gridrank.tasks.family import TaskOptions
from gridrank.tasks.text import TextFamily
from gridrank_kernels import caption as kernel
from gridrank_kernels.subsets import Tally


class Caption(TextFamily):
    targets = pa.schema({"caption": pa.list_(pa.string())})
    metrics = staticmethod(kernel.metrics)
    aliases: ClassVar = {"caption": ("captions", "reference", "references"), "text": ("caption",)}
    metric_list = (
        Metric("chrf", "max", (0, 100)),
        Metric("bleu", "max", (0, 100)),
        Metric("rouge_l", "max", (0, 1)),
    )

    def __init__(self, name: str, ground_truth: Path, options: TaskOptions) -> None:
        super().__init__(name, ground_truth, options)
        empty = ["" in references for references in self.truth["caption"].to_pylist()]
        self.refuse_truth(empty, "a caption is empty. Fill it in, or remove it.")

    def measure(self, truth: pa.Table, predictions: pa.Table) -> Tally:
        return kernel.tally(truth["caption"].to_pylist(), self.texts(predictions))
