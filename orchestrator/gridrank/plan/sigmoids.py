"""Judge whether stored predictions can come from a final sigmoid that was taken for logits."""

import functools
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridrank.errors import InputError
from gridrank.models.predictor import PredictorSpec
from gridrank.readers.label_maps import LabelMapError, decode_png
from gridrank.readers.parquet import open_parquet
from gridrank.tasks import top_classes
from gridrank.tasks.family import ID_COLUMN, TaskFamily
from gridrank.usercode.modules import targets_in

_WITHOUT_SIGMOIDS = {*sys.stdlib_module_names, "torch", "torchvision", "timm", "numpy", "PIL"}
"""Libraries whose models end in logits."""
_IMPORT = re.compile(r"^\s*(?:from\s+(\w+)|import\s+([\w., ]+))", re.MULTILINE)
_BY_OTHER_MEANS = re.compile(r"\b(exp|tanh|clamp|clip|hub|jit|import_module)(\b|_)|tanh")
_FRAMES = 4
_Evidence = Literal["named", "named_with_log", "unseen", "none"]


class Suspicion:
    """What a `TorchModule`'s code and settings allow, to be compared with stored values."""

    def __init__(self, predictor: PredictorSpec, task: TaskFamily) -> None:
        labels, self._task = predictor.settings.get("labels"), task
        module = predictor.settings.get("module")
        self._evidence = _evidence(str(module), tuple(targets_in(module)), _sources(predictor))
        self._outputs = len(labels) if isinstance(labels, list | dict) else len(task.classes)
        targets = labels.values() if isinstance(labels, dict) else ()
        self._most_merged = max(
            Counter(str(t) for t in targets if t is not None).values(), default=1
        )
        self._is_relabelled = labels is not None
        self.is_possible = self._evidence != "none"
        self.terms = self._evidence, self._outputs, self._most_merged, self._is_relabelled
        """All that the answer depends on, beside the files."""

    def fits(self, paths: Sequence[Path]) -> bool:
        """`paths` are a bundle or its shards. With none to read, the code alone decides."""
        if self._evidence == "named_with_log" and self._outputs <= 2:
            return True
        with suppress(InputError, LabelMapError):
            if paths and self._task.name == "classification":
                return all(map(self._has_narrow_shares, self._tables(paths, 256)))
            if paths and (table := next(self._tables(paths, _FRAMES), None)):
                return self._maps_fit(table)
        return self._evidence != "unseen" and self._outputs <= 2

    @property
    def _widest_ratio(self) -> float:
        """Of two shares, after a softmax of values between 0 and 1. The margin is for rounding."""
        return math.e * self._most_merged * 1.001

    def _tables(self, paths: Sequence[Path], rows: int) -> Iterator[pa.RecordBatch]:
        for path in paths:
            with open_parquet(path, sys.maxsize, is_checked=True) as file:
                yield from file.iter_batches(rows, use_threads=False)

    def _has_narrow_shares(self, table: pa.RecordBatch) -> bool:
        if top_classes.PROBABILITIES in table.column_names:
            shares = np.array(table[top_classes.PROBABILITIES].to_pylist())
            others = min(self._outputs, len(self._task.classes)) - 1
            if shares.max() > self._widest_ratio / (self._widest_ratio + others):
                return False
        else:
            shares = np.column_stack(table.drop_columns(ID_COLUMN).columns)
        return self._are_close(shares.T, 0)

    def _are_close(self, shares: NDArray[Any], rounding: float) -> bool:
        """`shares` are by class. One that the model lacks is zero throughout."""
        shares = shares[shares.reshape(len(shares), -1).any(axis=1) | (not self._is_relabelled)]
        if not len(shares):
            return True
        return bool(
            (shares.max(0) - rounding <= self._widest_ratio * (shares.min(0) + rounding)).all()
        )

    def _maps_fit(self, table: pa.RecordBatch) -> bool:
        if "probabilities" in table.column_names:
            frames = table["probabilities"].to_pylist()
            return all(self._are_close(np.stack(list(map(decode_png, f))), 0.5) for f in frames)
        # Of several sigmoids the largest won, as it should, unless some were added up.
        if self._outputs > 2:
            return self._most_merged > 1 and self._evidence != "unseen"
        if self._evidence != "unseen":  # a sigmoid that rounds to zero hides the pattern below
            return True
        maps = np.concatenate([decode_png(data).ravel() for data in table["labels"].to_pylist()])
        is_second = np.mean(maps == int(list(self._task.classes)[-1]))
        return bool(is_second > 0.5 or (self._is_relabelled and is_second == 0))


def _sources(predictor: PredictorSpec) -> tuple[tuple[str, str], ...] | None:
    """Its files with their digests, or None if its code is in a script or notebook."""
    return None if predictor.code.packed else tuple(predictor.code.files.items())


@functools.lru_cache(32)
def _evidence(
    settings: str, targets: tuple[str, ...], sources: tuple[tuple[str, str], ...] | None
) -> _Evidence:
    """Whether the module's code names a sigmoid, or may have one in a part that we cannot see."""
    paths = [Path(name) for name, _ in sources or ()]
    code = "\n".join(path.read_text(errors="replace") for path in paths)
    text = f"{settings}\n{code}".lower()
    if re.search("sigmoid|expit", text):
        return "named_with_log" if re.search("log_?sigmoid", text) else "named"
    imported = (name for found in _IMPORT.findall(code) for name in ",".join(found).split(","))
    packages = {re.split(r"[. ]", name.strip())[0] for name in (*imported, *targets)}
    own = {"", *(part.removesuffix(".py") for path in paths for part in path.parts)}
    is_seen = sources is not None and packages <= own | _WITHOUT_SIGMOIDS
    return "none" if is_seen and not _BY_OTHER_MEANS.search(text) else "unseen"
