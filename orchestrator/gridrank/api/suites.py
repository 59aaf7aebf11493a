"""Digest split lists, and pin a grid's suite, for a suite file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from gridrank.config.compose import load_grid
from gridrank.errors import InputError, log, some, suggest
from gridrank.plan.planner import suite_as_it_is
from gridrank.readers.splits import read_split
from gridrank.suites.digests import manifest_digest


def describe_splits(paths: Mapping[str, Path]) -> dict[str, Any]:
    samples = {name: read_split(path) for name, path in paths.items()}
    for empty in (paths[name] for name in samples if not samples[name]):
        log.warning(f"{empty}: lists no sample, and a suite's conditions need at least one.")
    conditions = [{"name": name, "sampleCount": len(samples[name])} for name in samples]
    return {"manifestSha256": manifest_digest(samples), "conditions": conditions}


def freeze_suite(grid: Path, names: Sequence[str], overrides: Sequence[str]) -> Any:
    """The suite file as plain data. `names` may be empty if the grid has only one suite."""
    loaded = load_grid(grid, overrides)
    known = loaded.config.suites
    if len(names := names or list(known)) != 1:
        raise InputError(f"Name one suite to freeze, of {some(known)}.")
    if names[0] not in known:
        raise InputError(f"{grid} has no suite {names[0]!r}. {suggest(names[0], known)}")
    return json.loads(json.dumps(msgspec.to_builtins(suite_as_it_is(loaded, names[0]))))
