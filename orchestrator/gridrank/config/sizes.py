"""Amounts of memory, spelt as SLURM spells them, so that one profile serves every executor."""

import re

from gridrank.config.schema import ExecutorConfig
from gridrank.errors import InputError

_UNITS = {"K": 1 << 10, "M": 1 << 20, "": 1 << 20, "G": 1 << 30, "T": 1 << 40}


def memory_bytes(memory: str | None, key: str = "memory") -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMGT]?)B?", (memory or "0").upper())
    if match is None:
        raise InputError(f"{key} is {memory!r}. Give a size such as 16G.")
    return int(float(match[1]) * _UNITS[match[2]])


def block_bytes(executor: ExecutorConfig) -> int:
    return memory_bytes(executor.block_memory, "executor.block_memory")
