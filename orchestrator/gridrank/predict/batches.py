"""Call a predictor on batches of samples."""

import copy
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from gridrank.errors import InputError, log, some
from gridrank.pulse import beat
from gridrank.samples.sample import Sample
from gridrank.transfers import Download, Tensor
from gridrank.usercode.audit import users_code

Predictor = Callable[[list[Sample]], Sequence[Mapping[str, Any]]]
Outputs = list[dict[str, Any]]

_OUT_OF_MEMORY = (
    *("out of memory", "outofmemory", "resource exhausted", "can't allocate memory"),
    # cuBLAS, cuDNN and AMD's libraries allocate for themselves, and so does ONNX Runtime.
    *("alloc failed", "allocation failed", "miopenstatusallocfailed", "failed to allocate memory"),
)


class Batcher:
    """Calls a predictor in batches, and halves their size when the device runs out of memory."""

    def __init__(self, predictor: Predictor, batch_size: int) -> None:
        self._predictor = predictor
        self.batch_size = batch_size
        self.prepare = getattr(predictor, "prepare_sample", None)

    def predict(self, samples: Iterable[Sample]) -> Iterator[Outputs]:
        """One output for each sample, in order, a batch at a time."""
        rest, waiting, predicted = iter(samples), list[Sample](), 0
        while True:
            waiting += itertools.islice(rest, max(0, self.batch_size - len(waiting)))
            if not waiting:
                beat(samples=predicted)
                return
            batch = waiting[: self.batch_size]
            beat(f"the batch that starts with sample {some([batch[0].id])}", predicted)
            predicted = 0
            if (outputs := self._attempt(batch)) is not None:
                yield outputs
                predicted = len(batch)
                waiting = waiting[len(batch) :]
            elif torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()

    def _attempt(self, batch: list[Sample]) -> Outputs | None:
        try:
            with users_code():
                returned = self._predictor(list(batch))
                if isinstance(returned, Mapping) or not isinstance(returned, Iterable):
                    raise InputError(
                        f"The predictor returned a {type(returned).__name__}. "
                        "Return a list with one mapping for each sample."
                    )
                outputs = list(returned)
        except Exception as error:
            if len(batch) == 1 or not _is_out_of_memory(error):
                raise
            self.batch_size = len(batch) // 2
            log.info(f"Out of memory, so the batch size is now {self.batch_size}.")
            return None
        if len(outputs) != len(batch) or not all(isinstance(o, Mapping) for o in outputs):
            raise InputError(
                f"For the {len(batch)} samples {some([sample.id for sample in batch])} the "
                f"predictor returned {some([type(o).__name__ for o in outputs]) or 'nothing'}. "
                "Return one mapping for each sample."
            )
        download = Download()
        on_host = _with_tensors(download.start, outputs)
        download.wait()
        return _with_tensors(_as_array, on_host)


def gathered(batches: Iterable[Outputs], size: int) -> Iterator[Outputs]:
    """Join small batches. They are copied, since a predictor may write into its buffers again."""
    held: Outputs = []
    for outputs in batches:
        held += copy.deepcopy(outputs)
        if len(held) >= size:
            yield held
            held = []
    if held:
        yield held


def _is_out_of_memory(error: Exception) -> bool:
    text = f"{type(error).__name__} {error}".lower().replace("_", " ")
    return isinstance(error, MemoryError) or any(sign in text for sign in _OUT_OF_MEMORY)


def _with_tensors(change: Callable[[Tensor], Any], outputs: Sequence[Mapping[str, Any]]) -> Outputs:
    def changed(value: Any) -> Any:
        if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
            return list(map(changed, value))
        return change(value) if hasattr(value, "detach") else value

    return [{key: changed(value) for key, value in output.items()} for output in outputs]


def _as_array(tensor: Tensor) -> Any:
    return (tensor.float() if "bfloat16" in str(tensor.dtype) else tensor).numpy()
