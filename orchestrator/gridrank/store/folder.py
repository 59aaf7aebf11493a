"""Open a store, and read and publish its content-addressed files."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

from gridrank import atomic
from gridrank.digests import digest_file
from gridrank.errors import InputError
from gridrank.statistics.rounds import RACE_SCHEME, Standing
from gridrank.store import sealed
from gridrank.store.dependencies import Dependencies, joined
from gridrank.store.layout import FORMAT, FORMAT_PREFIX, Layout, files_in, names_in
from gridrank.store.schema import (
    Basis,
    Cost,
    Evaluation,
    Listing,
    ScoredBundles,
    StoredBundle,
    StoredEvaluation,
    SuiteRecord,
)
from gridrank.store.written import Written

_LITTER_SECONDS = 7 * 86_400


def standing_key(evaluation_key: str, round_number: int) -> str:
    return f"{evaluation_key}.{RACE_SCHEME}.{round_number}"


class NewBundle(NamedTuple):
    """What the writer of a bundle's file knows of it."""

    sha256: str | None = None
    provenance: dict[str, Any] = {}  # noqa: RUF012
    costs: list[Cost] = []  # noqa: RUF012
    borrowed_rows: int = 0


class Store:
    """A store's records and bundles. A damaged one reads as absent, and so is made again."""

    def __init__(self, root: Path) -> None:
        """Nothing is written until `create`, and a folder that is not there reads as empty."""
        self.layout = Layout(root.resolve())
        self.dependencies, self.written = Dependencies(self.layout), Written(self.layout)
        if root.exists() and not root.is_dir():
            raise InputError(f"{root}: a store is a folder, and this is a file. Name a folder.")
        for name in names_in(root):
            if name.startswith(FORMAT_PREFIX) and name != self.layout.format_marker.name:
                raise InputError(
                    f"{root}: the store has format {name.removeprefix(FORMAT_PREFIX)}, and this "
                    f"gridrank reads format {FORMAT}. Upgrade gridrank."
                )

    @classmethod
    def existing(cls, root: Path) -> "Store":
        store = cls(root)
        if not store.layout.format_marker.exists():
            for inner in root.glob(f"*/{FORMAT_PREFIX}*"):
                raise InputError(f"{root}: no gridrank store here. Did you mean {inner.parent}?")
            raise InputError(
                f"{root}: no gridrank store here. Give --store the `store` folder of a grid "
                "that has run."
            )
        return store

    def create(self) -> "Store":
        marker = self.layout.format_marker
        try:
            if not marker.exists():
                atomic.make_folder(self.layout.root)
                atomic.touch(marker)
        except OSError as error:
            raise InputError(f"{self.layout.root}: cannot be a store: {error.strerror}.") from error
        return self

    def remove_litter(self) -> None:
        """Delete the half-written shards and bundles of processes that were killed long ago."""
        for folder in (self.layout.all_shards, self.layout.bundles):
            for path in (folder / n for n in names_in(folder) if atomic.TEMPORARY_MARK in n):
                with suppress(OSError):
                    if time.time() - path.stat().st_mtime > _LITTER_SECONDS:
                        path.unlink()

    def suite(self, key: str) -> SuiteRecord | None:
        return cast(SuiteRecord | None, sealed.read(self.layout.suite(key), SuiteRecord))

    def put_suite(self, key: str, record: SuiteRecord) -> None:
        if self.suite(key) is None:
            sealed.publish(self.layout.suite(key), record)

    def evaluation(self, key: str) -> Evaluation | None:
        stored = sealed.read(self.layout.evaluation(key), StoredEvaluation)
        return stored.opened() if stored else None

    def put_evaluation(self, key: str, evaluation: Evaluation) -> None:
        """Store an evaluation, unless one is there already whose bundles are all intact."""
        first = sealed.publish(self.layout.evaluation(key), evaluation.stored())
        if not all(map(self._accounts_for, first.bundles.values())):
            sealed.write(self.layout.evaluation(key), evaluation.stored())

    def is_done(self, key: str) -> bool:
        """True if the evaluation with this key is stored, and none of its bundles is lost."""
        stored = sealed.read(self.layout.evaluation(key), StoredEvaluation)
        return stored is not None and all(map(self._accounts_for, stored.bundles.values()))

    def standing(self, evaluation_key: str, round_number: int) -> Standing | None:
        path = self.layout.standing(standing_key(evaluation_key, round_number))
        return cast(Standing | None, sealed.read(path, Standing))

    def put_standing(self, evaluation_key: str, round_number: int, standing: Standing) -> None:
        sealed.publish(self.layout.standing(standing_key(evaluation_key, round_number)), standing)

    def bundles_scored_in(self, evaluation_key: str) -> list[StoredBundle]:
        stored = sealed.read(self.layout.evaluation(evaluation_key), ScoredBundles)
        return list(stored.bundles.values()) if stored else []

    def evaluation_keys(self) -> list[str]:
        return [path.stem for path in files_in(self.layout.evaluations, ".json")]

    def holds(self, bundle: StoredBundle) -> bool:
        """Whether the bundle is there at its full size. `verify` checks the bytes."""
        try:
            return self.layout.bundle(bundle.sha256).stat().st_size == bundle.size
        except FileNotFoundError:
            return False

    def has_dropped(self, bundle: StoredBundle | None) -> bool:
        """Whether the bundle was removed on purpose, so that its scores stand without it."""
        marked = bundle is not None and (self.layout.dropped / bundle.sha256).exists()
        return bundle is not None and marked and not self.holds(bundle)

    def lacks_dropped(self, listing: Listing) -> bool:
        """Whether scoring the listing's predictions would need a bundle that was dropped."""
        return any(self.has_dropped(self.pointer(key)) for key in listing.prediction_keys.values())

    def _accounts_for(self, bundle: StoredBundle) -> bool:
        # `clean` may put a bundle back, and remove its mark, between the first two looks.
        return self.holds(bundle) or self.has_dropped(bundle) or self.holds(bundle)

    def pointer(self, prediction_key: str) -> StoredBundle | None:
        """The key's bundle, whether or not its file is still there."""
        pointer = sealed.read(self.layout.pointer(prediction_key), StoredBundle)
        return cast(StoredBundle | None, pointer)

    def bundle(self, prediction_key: str) -> StoredBundle | None:
        bundle = self.pointer(prediction_key)
        return bundle if bundle and self.holds(bundle) else None

    def sound_bundle(self, prediction_key: str) -> StoredBundle | None:
        """As `bundle`, having checked its bytes. A damaged one is deleted, and so is made again."""
        if bundle := self.bundle(prediction_key):
            path = self.layout.bundle(bundle.sha256)
            if digest_file(path) == bundle.sha256:
                return bundle
            path.unlink(missing_ok=True)
        return None

    def basis(self, prediction_key: str) -> Basis | None:
        """What the key's bundle and shards were made from, if that was recorded."""
        # Notes are deleted after the pointer is written, so in this order one of them is found.
        notes, pointer = self.dependencies.noted(prediction_key), self.pointer(prediction_key)
        return joined([*notes, pointer.basis] if pointer and pointer.basis else notes)

    def put_bundle(self, key: str, write: Callable[[Path], NewBundle]) -> StoredBundle:
        """Store the file that `write` makes, unless a bundle has this prediction key already.

        The bundle that stands is returned.
        """
        with atomic.temporary_beside(atomic.make_folder(self.layout.bundles) / "new") as temporary:
            new, basis = write(temporary), self.basis(key)
            bundle = StoredBundle(
                new.sha256 or digest_file(temporary),
                temporary.stat().st_size,
                new.provenance,
                basis and self.dependencies.compact(basis),
                new.costs,
                new.borrowed_rows,
            )
            path = self.layout.bundle(bundle.sha256)
            atomic.make_folder(path.parent)
            # The name is the digest, so replacing can only ever mend.
            atomic.replace(temporary, path)
        (self.layout.dropped / bundle.sha256).unlink(missing_ok=True)
        pointer = self.layout.pointer(key)
        first: StoredBundle = sealed.publish(pointer, bundle)
        if not self.holds(first):
            sealed.write(pointer, first := bundle)
        shutil.rmtree(self.layout.shards(key), ignore_errors=True)
        if first.basis:
            self.dependencies.forget_notes(key)
        return first
