"""Which GPUs a process may use, and the device that its predictor is given."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence

from gridrank.errors import InputError, count

_CUDA, _HIP, _ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
GPU_VARIABLES = _HIP, _CUDA, _ROCR
"""The first that is set decides."""
GPU_WORKER_CORES = 8
"""The most that a worker with a GPU asks a cluster for, unless the grid says."""


def visible_gpus(environment: Mapping[str, str] = os.environ) -> list[str] | None:
    """The GPUs that the environment grants, or None if it does not say."""
    for variable in GPU_VARIABLES:
        if variable in environment:
            named = map(str.strip, environment[variable].split(","))
            gpus = [gpu for gpu in named if gpu not in ("", "-1", "NoDevFiles")]
            # AMD's driver applies this one first, and the other two count within what it leaves.
            return list(map(str, range(len(gpus)))) if variable == _ROCR else gpus
    return None


def machine_gpus() -> list[str]:
    """The GPUs that this process may share out."""
    granted = visible_gpus()
    # Inside a job, a GPU that SLURM did not name is somebody else's.
    if granted is not None or "SLURM_JOB_ID" in os.environ:
        return granted or []
    try:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        done = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
        return done.stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []


def showing_only(gpus: Sequence[str]) -> dict[str, str]:
    """The variables with which a child process sees these of our GPUs, and no others."""
    others = [_HIP] if gpus else [_HIP, _ROCR]
    variables = [_CUDA, *filter(os.environ.__contains__, others)]
    return dict.fromkeys(variables, ",".join(gpus))


def cuda_index(device: str) -> int | None:
    """The N of `cuda:N`, which is 0 for `cuda`. None for any other kind of device."""
    match = re.fullmatch(r"cuda(?::(\d+))?", device)
    return int(match[1] or 0) if match else None


def worker_device(configured: str) -> str:
    """The device for a predictor in this process."""
    gpus, index = visible_gpus(), cuda_index(configured)
    if configured == "auto":
        return "cuda" if gpus and sys.platform != "darwin" else "cpu"
    if gpus is not None and index is not None and index >= len(gpus):
        raise InputError(
            f"device is {configured}, and the worker was given {count(len(gpus), 'GPU')}. Give "
            "device=auto, or ask for the GPUs with executor.predict.gpus."
        )
    return configured


def gpu_name(device: str) -> str | None:
    """The model of the GPU that PyTorch is using, if any, however the device is spelt."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return str(torch.cuda.get_device_name(cuda_index(device)))
    return None
