"""The finished parts of a bundle that is still being predicted."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from gridrank import atomic
from gridrank.causes import grouped
from gridrank.digests import digest_file
from gridrank.errors import InputError
from gridrank.readers.parquet import open_parquet
from gridrank.store import sealed
from gridrank.store.layout import Layout, names_in
from gridrank.store.schema import Cost
from gridrank.tasks.family import ID_COLUMN
from gridrank_kernels import Indices

_NAME = re.compile(r"(\d+)-(\d+)(\.sparse)?\.([0-9a-f]{16})\.parquet")
_COST_SUFFIX = ".cost.json"
_SUMMED = (
    *("samples", "seconds", "first_samples", "first_seconds"),
    *("loads", "load_seconds", "shared_samples", "input_seconds"),
)


class Shard(NamedTuple):
    """The rows from `start` up to `stop` of the bundle, or if it is sparse, some of them."""

    start: int
    stop: int
    path: Path
    is_sparse: bool

    def ids(self) -> list[str]:
        """The samples that it holds. There are none if another worker has just merged it."""
        with suppress(InputError), open_parquet(self.path, self.stop - self.start) as file:
            return list(file.read([ID_COLUMN], use_threads=False)[ID_COLUMN].to_pylist())
        return []


class Shards:
    """One bundle's shards. Each is named by its rows, so a rerun may use another shard size."""

    def __init__(self, layout: Layout, prediction_key: str) -> None:
        self._folder = layout.shards(prediction_key)
        self._provenance = self._folder / "provenance.json"

    def sound(self, start: int = 0, stop: int | None = None) -> list[Shard]:
        """The undamaged shards that reach into the range, in order."""
        shards = []
        for match in filter(None, map(_NAME.fullmatch, names_in(self._folder))):
            shard = Shard(int(match[1]), int(match[2]), self._folder / match[0], bool(match[3]))
            try:
                wanted = shard.stop > start and (stop is None or shard.start < stop)
                if wanted and digest_file(shard.path).startswith(match[4]):
                    shards.append(shard)
            except FileNotFoundError:  # another worker has just merged them
                continue
        return sorted(shards)

    @contextmanager
    def writing(self, rows: Indices) -> Iterator[Path]:
        """A file to write, which becomes a shard if the block ends well."""
        # Not in the shards' own folder, which another run removes when it has the whole bundle.
        outside = atomic.make_folder(self._folder.parent) / "new"
        with atomic.temporary_beside(outside) as temporary:
            yield temporary
            name = f"{_span(rows)}.{digest_file(temporary)[:16]}.parquet"
            with suppress(FileNotFoundError):
                atomic.replace(temporary, atomic.make_folder(self._folder) / name)

    def note(self, provenance: dict[str, Any]) -> None:
        if not self._provenance.exists():
            with suppress(FileNotFoundError):
                sealed.publish(self._provenance, provenance)

    def provenance(self) -> dict[str, Any]:
        return sealed.read(self._provenance, dict) or {}

    def note_cost(self, rows: Indices, cost: Cost) -> None:
        with suppress(OSError):  # no result depends on it, so it is not flushed either
            path = self._folder / f"{_span(rows)}.{len(rows)}{_COST_SUFFIX}"
            path.write_bytes(sealed.seal(cost))
            atomic.share_with_group(path)

    def costs(self) -> list[Cost]:
        """What the shards took together, for each device that made some."""
        names = (name for name in names_in(self._folder) if name.endswith(_COST_SUFFIX))
        return summed(filter(None, (sealed.read(self._folder / name, Cost) for name in names)))


def _span(rows: Indices) -> str:
    start, stop = rows[0], rows[-1] + 1
    return f"{start}-{stop}" + ".sparse" * bool(len(rows) < stop - start)


def summed(costs: Iterable[Cost]) -> list[Cost]:
    """One for each device."""
    return [
        replace(alike[0], **{name: sum(getattr(cost, name) for cost in alike) for name in _SUMMED})
        for alike in grouped(costs, lambda cost: (cost.device, cost.gpus))
    ]
