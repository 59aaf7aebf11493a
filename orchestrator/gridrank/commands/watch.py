"""Evaluate checkpoints as training writes them."""

import itertools
import json
import time
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gridrank.commands.run import Result, run_grids
from gridrank.config.schema import Grid
from gridrank.errors import InputError, log
from gridrank.files.folders import files_under
from gridrank.plan.grid import plan_suite, prediction_sources
from gridrank.plan.sources import Found, Source, find_sources

_Stamp = tuple[tuple[str, int, int, int], ...]


def watch(grids: Sequence[Grid]) -> Iterator[Result]:
    """Run the grids whenever a file has appeared or changed, and has then kept still."""
    settle = grids[0].config.settle_seconds
    seen: dict[str, tuple[_Stamp, float]] = {}
    taken: dict[str, _Stamp] = {}
    for name, suite in grids[0].config.suites.items():
        if suite.ground_truth and not suite.file:  # say now what is wrong, not hours from now
            plan_suite(grids[0], name)
    log.info("Watching for new checkpoints and predictions. Ctrl-C ends it.")
    while True:
        now, stamps = time.monotonic(), _stamps(grids)
        seen = {
            at: seen[at] if at in seen and seen[at][0] == s else (s, now)
            for at, s in stamps.items()
        }
        ready = {
            location: stamp
            for location, (stamp, since) in seen.items()
            if now - since >= settle and taken.get(location) != stamp and _looks_whole(stamp)
        }
        if ready:
            try:
                yield run_grids([_narrowed(grid, ready) for grid in grids])
            except InputError:
                # Training may have replaced or removed a file just then. Anything else is for real.
                if all(_stamps(grids).get(location) == stamp for location, stamp in ready.items()):
                    raise
            else:
                taken |= ready
        time.sleep(min(max(settle / 4, 0.05), 5.0))


def _checkpoints(grid: Grid) -> list[Source]:
    wanted = grid.config.checkpoints
    return find_sources(wanted, grid.folder, "checkpoints") if wanted else []


def _stamps(grids: Sequence[Grid]) -> dict[str, _Stamp]:
    stamps = {}
    for grid in grids:
        files = (prediction_sources(grid, name, required=False) for name in grid.config.suites)
        for source in itertools.chain(_checkpoints(grid), *files):
            with suppress(FileNotFoundError):
                stamps[source.location] = tuple(map(_stamp, _files(source.paths.values())))
    return stamps


def _narrowed(grid: Grid, ready: Collection[str]) -> Grid:
    """The grid with only these checkpoints and predictions."""

    def found(sources: list[Source]) -> Found:
        return Found([source for source in sources if source.location in ready])

    suites = {
        name: replace(suite, predictions=found(prediction_sources(grid, name, required=False)))
        if suite.predictions
        else suite
        for name, suite in grid.config.suites.items()
    }
    config = replace(grid.config, checkpoints=found(_checkpoints(grid)), suites=suites)
    return replace(grid, config=config)


def _files(locations: Iterable[Path]) -> Iterator[Path]:
    for location in locations:
        yield from [location] if location.is_file() else files_under(location).values()


def _stamp(path: Path) -> tuple[str, int, int, int]:
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns, status.st_ino


def is_whole(path: Path) -> bool:
    """A writer may pause for longer than we wait, so ask the formats that can tell."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            start = file.read(8)
            if b"PK\x03\x04".startswith(start[:4]):  # torch.save writes a zip, whose index is last
                return zipfile.is_zipfile(file)
            if path.suffix != ".safetensors":
                return path.suffix not in (".tmp", ".part", ".partial")
            length = int.from_bytes(start, "little")
            header = json.loads(file.read(min(length, size)))
    except (FileNotFoundError, ValueError):
        return False
    ends = [entry["data_offsets"][1] for entry in header.values() if "data_offsets" in entry]
    return bool(size >= 8 + length + max(ends, default=0))


def _looks_whole(stamp: _Stamp) -> bool:
    """An empty file has not been written yet, unless it is one of a folder's."""
    return all(is_whole(Path(name)) for name, size, *_ in stamp if size or len(stamp) == 1)
