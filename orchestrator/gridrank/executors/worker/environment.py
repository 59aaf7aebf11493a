"""The environment that a worker process starts with."""

import os
from collections.abc import Mapping

from gridrank.devices import showing_only

_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS"),
)
# By default the allocators give each batch's buffers back, and the next batch faults them in again.
_ALLOCATORS = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Arrow's jemalloc starts a thread even when it is not used, which would rule out a fork.
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}


def worker_environment(threads: int, extra: Mapping[str, str]) -> dict[str, str]:
    pinned = dict.fromkeys(_THREAD_VARIABLES, str(threads))
    return {**_ALLOCATORS, **os.environ, **pinned, **extra}


def one_core_environment() -> dict[str, str]:
    """That of a worker with one thread and no GPU, the only kind that is forked."""
    return worker_environment(1, showing_only([]))
