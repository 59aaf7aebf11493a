"""Keep what each sample of a suite was given, so that its predictions can serve another suite."""

from collections.abc import Iterable, Iterator
from typing import cast

from gridrank import atomic
from gridrank.digests import digest_value
from gridrank.store import sealed
from gridrank.store.layout import Layout, names_in
from gridrank.store.schema import Record


class SampleInputs(Record, frozen=True):
    """A view's samples in the order of its bundles."""

    ids: list[str]
    digests: list[str]
    """Of each one's file, its further columns, and what its row takes from the ground truth."""
    paths: list[str]
    """A digest of where each one's file was."""
    conditions: list[int]
    """A digest of the names of each one's conditions, which only a command is told."""


class ViewInputs(Record, frozen=True):
    key: str
    """The view's key, from which that of each model's bundle follows."""
    kind: str
    """Views of one kind have the same transform, and bundles with the same columns."""
    samples: str
    """The name of its `SampleInputs`, which all models and most views share."""


def path_digest(folder: str, name: str) -> str:
    """`folder` is relative to the store."""
    return digest_value(ascii((folder, name)))[:16]


def record_name(view_keys: Iterable[str]) -> str:
    return digest_value(sorted(view_keys))


class Inputs:
    def __init__(self, layout: Layout) -> None:
        self._suites, self._samples = layout.suite_inputs, layout.sample_inputs

    def record_names(self) -> set[str]:
        names = (name for name in names_in(self._suites) if atomic.TEMPORARY_MARK not in name)
        return {name.partition(".")[0] for name in names}

    def put(self, views: list[ViewInputs], samples: dict[str, SampleInputs]) -> None:
        """A suite gets a record for each place where its files have been."""
        for name, listed in samples.items():
            sealed.publish(self._samples / f"{name}.json", listed)
        name, place = record_name(view.key for view in views), digest_value(sorted(samples))[:16]
        sealed.publish(self._suites / f"{name}.{place}.json", views)

    def views(self) -> Iterator[ViewInputs]:
        for name in names_in(self._suites):
            yield from sealed.read(self._suites / name, list[ViewInputs]) or ()

    def samples(self, name: str) -> SampleInputs | None:
        return cast(SampleInputs | None, sealed.read(self._samples / f"{name}.json", SampleInputs))
