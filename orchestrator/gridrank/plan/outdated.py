"""Find the rows whose predictions would come out otherwise now, and say why."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from gridrank.causes import names_text
from gridrank.plan import keys
from gridrank.plan.changes import Change, Changes
from gridrank.plan.places import Place
from gridrank.plan.plan import CheckpointCell, EvaluatorCell, Plan, Setup, SuitePlan
from gridrank.plan.reuse import Reuse
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.journal import History, Journal
from gridrank.store.schema import ABSENT, Basis, Listing
from gridrank.usercode.finder import TARGET
from gridrank.usercode.modules import targets_in
from gridrank.usercode.session import FINGERPRINT

Marks = dict[str, str]
"""By `Listing.predictions_id`: why a row is outdated, or nothing if it is known not to be."""


def outdated_rows(plan: Plan, store: Store, journal: Journal, reuse: Reuse) -> Marks:
    """Look at each row that one of the plan's predictors made, on any board of the store."""
    named = [cell for cell in plan.cells if isinstance(cell, CheckpointCell | EvaluatorCell)]
    current = {cell.listing.predictions_id: "" for cell in named}
    suites = {cell.suite.entry.slug: cell.suite for cell in named}
    suspected: Marks = {}
    checked: Marks = {}
    for history in journal.histories():
        suite = suites.get(history.latest.slug)
        for *_, last in history.listings.values():
            target = last.model.settings.get(TARGET)
            setups = [setup for setup in plan.setups if setup.predictor.target == target]
            if not setups or not last.predicted_under or last.predictions_id in current:
                continue
            row = StoredRow(last, history, store, reuse)
            alike = [setup for setup in setups if row.has_code_of(setup)]
            reason = min((row.why_outdated(s, suite) for s in alike or setups[:1]), key=len)
            reason = reason or max(map(row.why_labels_differ, setups))
            # Only with the row's own code and samples at hand can an earlier mark be taken back.
            if alike and suite and row.is_on(suite):
                checked[last.predictions_id] = reason
            elif reason:
                suspected[last.predictions_id] = reason
    _warn_of_edits(plan, store, journal)
    return suspected | checked | current


def _warn_of_edits(plan: Plan, store: Store, journal: Journal) -> None:
    """A revision is the user's word that the code is the same, so an edit only gets a warning."""
    for setup in plan.setups:
        code, revision = setup.predictor.code, setup.predictor.revision
        if code.packed is None or revision is None:
            continue
        listings = [cell.listing for cell in plan.cells]
        listings += [item for board in journal.boards.values() for *_, item in board.current()]
        alike = (i for i in listings if i.predictor and i.predictor.code_digest == code.digest)
        bundles = (store.pointer(key) for item in alike for key in item.prediction_keys.values())
        earlier = {bundle.provenance.get(FINGERPRINT) for bundle in bundles if bundle}
        if earlier - {None, code.packed.fingerprint}:
            code.packed.warn_once(
                f"{', '.join(code.packed.targets)}, or a variable that it uses, has changed since "
                f"it first predicted under revision {revision!r}. Those predictions are kept. If "
                "they would come out otherwise now, change `revision`."
            )


def changed_while_running(plan: Plan, store: Store) -> Marks:
    """The cells of a run that read a file which is no longer as they read it."""
    digests = DigestCache(store.layout)
    changes = {setup: Changes(store, digests, setup.predictor) for setup in plan.setups}
    marks: Marks = {}
    for cell in plan.cells:
        if isinstance(cell, CheckpointCell | EvaluatorCell):
            bases = filter(None, map(store.basis, cell.listing.predicted_under.values()))
            found = [c for basis in bases for c in changes[cell.setup].of(basis, cell.place, {})]
            # A file that is gone was most likely pruned together with its checkpoint.
            if reason := said([change for change in found if change.digest != ABSENT]):
                marks[cell.listing.predictions_id] = reason
    digests.save()
    return marks


def said(changes: Iterable[Change]) -> str:
    first, *rest = dict.fromkeys(map(str, changes)) or [""]
    return ", ".join([first, *rest]) if len(rest) < 3 else f"{first}, as have {len(rest):,} more"


class StoredRow:
    """A listing of an earlier run, which is compared with a predictor as it is now."""

    def __init__(self, listing: Listing, history: History, store: Store, reuse: Reuse) -> None:
        self._listing, self._layout, self._reuse = listing, store.layout, reuse
        self._bases = {view: store.basis(key) for view, key in listing.predicted_under.items()}
        self._origins = listing.model.origins_left(history.content_by_origin)

    def is_on(self, suite: SuitePlan) -> bool:
        """Whether it was predicted on the samples and images that this suite has now."""
        listing, entry = self._listing, suite.entry
        same = listing.rows_key == suite.rows_key and listing.images_key == entry.images_key
        return same and entry.images_key is not None

    def has_code_of(self, setup: Setup) -> bool:
        """Whether its settings name the same code. Their other values may differ."""
        theirs, ours = self._listing.model.settings, setup.settings
        if self._folder(setup) != setup.predictor.folder:  # `model.Net` may be another file there
            return False
        same_command = not setup.predictor.is_command or theirs["command"] == ours.get("command")
        return same_command and sorted(targets_in(theirs)) == sorted(targets_in(ours))

    def why_outdated(self, setup: Setup, suite: SuitePlan | None) -> str:
        """Nothing if no change can be found. `suite` is the row's, if it is being planned."""
        bases = list(filter(None, self._bases.values()))
        if self.has_code_of(setup):
            if reason := self._other_key(setup, suite, bases):
                return reason
        elif files := self._changed_code(setup, bases):
            return f"the predictor's code ({files}) has changed"
        columns = suite.axis_columns if suite and self.is_on(suite) else {}
        reason = said(self._changed_files(setup, columns, bases))
        return reason or (said(self._faults(setup, suite)) if suite and self.is_on(suite) else "")

    def why_labels_differ(self, setup: Setup) -> str:
        """Nothing unless the row and `setup` name one file of labels, whose names have changed."""
        predictor = setup.predictor
        if not predictor.labels_file or self._folder(setup) != predictor.folder:
            return ""
        both = self._listing.model.settings, predictor.described(setup.settings)
        theirs, ours = (str(settings.get("labels")).rpartition("#") for settings in both)
        return f"{ours[0]} has changed" if theirs[0] == ours[0] and theirs != ours else ""

    def _other_key(self, setup: Setup, suite: SuitePlan | None, bases: Sequence[Basis]) -> str:
        listed, predictor, otherwise = self._listing.predictor, setup.predictor, ""
        # A row that is still being predicted has no basis to say which keys it was planned with.
        if suite and self.is_on(suite) and (listed is None or len(bases) == len(self._bases)):
            if all(self._fits(view, setup, suite) for view in self._bases):
                return ""
            otherwise = "a column of the samples has changed"
        if listed is None:
            return otherwise and f"the predictor's code or revision, or {otherwise}"
        if listed.code_digest != predictor.code.digest:
            files = self._changed_code(setup, bases)
            if predictor.code.packed and not files:
                if predictor.revision is None:
                    return "the predictor has no revision, and may have changed"
                if listed.revision_key != keys.revision_key(predictor):
                    return "the predictor's revision has changed"
            return f"the predictor's code {f'({files}) ' * bool(files)}has changed"
        # Another suite may belong to another grid, which counts its revisions by itself.
        if suite and listed.revision_key != keys.revision_key(predictor):
            return "the predictor's revision has changed"
        return otherwise

    def _folder(self, setup: Setup) -> str:
        """That of its grid, unless that is unknown or gone."""
        listed = self._listing.predictor
        folder = self._layout.absolute(listed.folder) if listed else None
        return str(folder) if folder and folder.is_dir() else setup.predictor.folder

    def _changed_code(self, setup: Setup, bases: Sequence[Basis]) -> str:
        changes = self._reuse.changes(setup)
        return names_text(changes.changed_code(bases[0], self._folder(setup))) if bases else ""

    def _fits(self, view: str, setup: Setup, suite: SuitePlan) -> bool:
        basis, model = self._bases[view], self._listing.model
        made_for = basis.keys if basis else [self._listing.predicted_under[view]]
        key, core_key, *_ = keys.prediction_keys(model.key, setup, suite, view)
        return key in made_for or core_key in made_for

    def _checkpoint(self) -> str | None:
        paths = [self._layout.absolute(origin) for origin in self._origins]
        return next((str(path) for path in paths if path.exists()), None)

    def _faults(self, setup: Setup, suite: SuitePlan) -> Iterator[Change]:
        model, place = self._listing.model, Place(self._folder(setup), self._checkpoint())
        if not self.has_code_of(setup):
            return
        # A row keeps only the name of a file of labels.
        own = {k: v for k, v in model.settings.items() if k != "labels" or not isinstance(v, str)}
        listed = {"labels": setup.predictor.settings.get("labels")} if own != model.settings else {}
        predictor = replace(setup.predictor, settings=own | listed)
        for view, key in self._listing.predicted_under.items():
            basis = self._bases[view] or Basis([key])
            yield from self._reuse.faults(key, basis, model.key, predictor, suite, place)

    def _changed_files(
        self, setup: Setup, columns: Mapping[str, str], bases: Sequence[Basis]
    ) -> Iterator[Change]:
        checkpoint, changes = self._checkpoint(), self._reuse.changes(setup)
        for basis in bases:
            for change in changes.of(basis, Place(self._folder(setup), checkpoint), columns):
                # It may have been pruned with its checkpoint, be on another machine, or have moved.
                may_be_elsewhere = change.dependency.absolute or change.dependency.kind == "opened"
                if change.digest != ABSENT or (checkpoint and not may_be_elsewhere):
                    yield change
