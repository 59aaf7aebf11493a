"""Warn if suites share samples in a way that may make a score wrong."""

from collections.abc import Sequence

from gridrank.errors import count, log, some
from gridrank.plan.plan import CheckpointCell, ScoredSuite
from gridrank.store.schema import samples_of
from gridrank.tasks.family import TaskFamily

_Suite = tuple[ScoredSuite, TaskFamily]


def warn_of_copied_suites(cells: Sequence[CheckpointCell]) -> None:
    """No key holds a path, so copies share a bundle even if other files lie beside them."""
    first_by_key: dict[str, ScoredSuite] = {}
    pairs = dict.fromkeys(
        (first_by_key.setdefault(key, cell.suite), cell.suite)
        for cell in cells
        if cell.setup.predictor.sees_paths
        for key in cell.listing.prediction_keys.values()
    )
    for first, suite in pairs:
        if first is not suite and _paths(first).isdisjoint(paths := _paths(suite)) and paths:
            log.warning(
                f"The files of {suite.entry.slug} are copies of those of {first.entry.slug}, so "
                "they share predictions. If the predictor reads other files beside them, as depth "
                "maps, give their whole paths in a column of each ground truth, or use two stores."
            )


def _paths(suite: ScoredSuite) -> set[str]:
    return {file.path for file in suite.all_files() if file.path}


def warn_of_shared_samples(choosing: _Suite, reporting: _Suite) -> None:
    """The suite that chooses must not share samples with one that reports the chosen."""
    by_bytes = all(any(file.sha256 for file in s.files.values()) for s, _ in (choosing, reporting))
    same_truth = choosing[0].scoring.labels_digest == reporting[0].scoring.labels_digest
    theirs, ours = (_identities(*suite, by_bytes) for suite in (choosing, reporting))
    if not (by_bytes or same_truth) and _only_counts(choosing[1]) and _only_counts(reporting[1]):
        return
    seen = set(theirs.values())
    if shared := [name for name, identity in ours.items() if identity in seen]:
        what = "sample" if by_bytes or same_truth else "sample name"
        log.warning(
            f"{reporting[0].entry.slug} shares {count(len(shared), what)} of its {len(ours):,} "
            f"with {choosing[0].entry.slug}, on which `select` chooses: {some(shared, 3)}. The "
            "chosen models' scores on those are flattered. Choose on samples of their own."
        )


def _identities(suite: ScoredSuite, task: TaskFamily, by_bytes: bool) -> dict[str, object]:
    """By id, what makes a sample the same one: its file's bytes, or else its name."""
    if by_bytes:
        return {file.id: file.sha256 for file in suite.files.values()}
    names = task.file_names or task.ids
    return {task.ids[i]: names[i] for i in samples_of(suite.scoring.conditions).tolist()}


def _only_counts(task: TaskFamily) -> bool:
    """Two tables that each number their rows from the start have no sample in common for that."""
    numbers = {int(name) if name.isdecimal() else -1 for name in task.ids}
    return not task.file_names and numbers <= set(range(len(task.ids) + 1))
