"""Settle once for a model whether its labels count Roboflow's root category.

One batch may not show it, and a reading that differed by batch or by shard would mix the two.
"""

from collections.abc import Callable, Iterable

import numpy as np

from gridrank.pulse import beating
from gridrank.tasks.coco.family import Coco
from gridrank.tasks.coco.rows import from_table
from gridrank.tasks.family import Batch
from gridrank_kernels import Indices

_SAMPLES_AT_ONCE = 64


def counts_root(
    task: Coco, samples: Indices, predict: Callable[[Indices], Iterable[Batch]], source: str
) -> bool:
    """`predict` reads the labels with the root. It gets spread samples until they settle it."""
    evidence, rounds = task.root_evidence(), -(-len(samples) // _SAMPLES_AT_ONCE)
    for start in range(rounds):
        for batch, table in beating(predict(samples[start::rounds])):
            evidence.watch(np.array(batch, np.int64), from_table(table))
        if evidence.is_counted(is_whole=False) is not None:
            break
    return evidence.verdict(source, is_whole=True)
