"""Files with the same bytes are one row, which keeps the tags of each."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from gridrank.digests import digest_file
from gridrank.errors import InputError, log
from gridrank.plan.plan import Cell, CheckpointCell, EvaluatorCell
from gridrank.store.journal import History
from gridrank.store.layout import Layout
from gridrank.store.schema import RECIPE, Finding, Model


def without_twins(cells: Sequence[Cell]) -> list[Cell]:
    """The row has the first one's label."""
    kept: dict[tuple[str, str], Cell] = {}
    twins: dict[str, None] = {}
    for cell in cells:
        first = kept.setdefault((cell.suite.entry.reference, cell.model.key), cell)
        if first is cell:
            continue
        if first.listing.suite_key != cell.listing.suite_key:
            labels = " and ".join(dict.fromkeys([first.model.label, cell.model.label]))
            raise InputError(
                f"{labels}: one model is read with different `options`, and can have only one "
                "row. If a pattern finds a file that an entry of `models` names too, narrow the "
                "pattern. In a sweep, give each setting its own `store`."
            )
        if new := [origin for origin in cell.model.origins if origin not in first.model.origins]:
            twins[_said_of_twins(cell, first)] = None
        joined = _with_tags_of(first.model, cell.model)
        first.listing = replace(first.listing, model=replace(joined, origins=joined.origins + new))
    for message in twins:
        log.warning(message)
    return list(kept.values())


def keep_earlier_tags(
    cells: Sequence[Cell],
    history: History,
    layout: Layout,
    left_out: Collection[str | None],
    keeps_study: bool,
) -> None:
    """A row that an earlier plan found elsewhere, or for another recipe, stays that too.

    Otherwise scoring one seed on its own would take that seed out of its group, and so would
    running one of two recipes that share a file.
    """
    planned = {origin for cell in cells for origin in cell.model.origins}
    study_patterns = history.study.turns if keeps_study and history.study.has_rules else {}
    for cell in cells:
        model, listings = cell.model, history.listings.get(cell.model.key)
        if not listings or not history.shows(earlier := listings[-1].model):
            continue
        left = earlier.origins_left(history.content_by_origin)
        known = [model.tags, *model.twin_tags]
        for twin in earlier.findings:
            elsewhere = twin.origin not in planned and layout.absolute(twin.origin).exists()
            stays = _recipe(twin) in left_out or twin.pattern in study_patterns
            still_there = elsewhere or (stays and twin.origin in model.origins)
            if twin.tags and twin.tags not in known and twin.origin in left and still_there:
                origins = list(dict.fromkeys([*model.origins, twin.origin]))
                model = replace(model, origins=origins, twins=[*model.twins, twin])
        cell.listing = replace(cell.listing, model=model)


def recipes_left_out(
    models: Sequence[Model], boards: Sequence[History], layout: Layout
) -> set[str | None]:
    """The recipes of these boards that the plan neither names, nor has renamed.

    A recipe is renamed if the plan has all of its files, and gives some of them a new recipe.
    """
    planned = {model.key: model for model in models}
    named = {_recipe(found) for model in models for found in model.findings}
    files = {(model.key, origin) for model in models for origin in model.origins}
    others: dict[str | None, list[tuple[str, str]]] = defaultdict(list)
    taken_over = set()
    for board in boards:
        for *_, last in board.current():
            earlier = last.model.as_found_now(board.content_by_origin)
            recipes = set(map(_recipe, earlier.findings))
            if not recipes.issuperset(map(_recipe, planned.get(earlier.key, earlier).findings)):
                taken_over |= recipes
            for found in earlier.findings:
                others[_recipe(found)].append((earlier.key, found.origin))

    def is_renamed(recipe: str | None) -> bool:
        unplanned = (origin for key, origin in others[recipe] if (key, origin) not in files)
        return recipe in taken_over and not any(layout.absolute(o).exists() for o in unplanned)

    return {recipe for recipe in others.keys() - named if not is_renamed(recipe)}


def _recipe(found: Finding) -> str | None:
    """In the short form of a grid, the pattern stands for a recipe."""
    return found.tags.get(RECIPE, found.pattern)


def _with_tags_of(model: Model, other: Model) -> Model:
    findings, found = model.findings, other.findings[0]
    for position, earlier in enumerate(findings):
        if (earlier.origin, earlier.pattern) == (found.origin, found.pattern):
            # A sweep has found it again, so what the sweep varies does not describe it.
            agreed = {k: v for k, v in earlier.tags.items() if found.tags.get(k) == v}
            findings[position] = replace(earlier, tags=agreed)
            return replace(model, tags=findings[0].tags, twins=findings[1:])
    is_new = found.tags not in [model.tags, *model.twin_tags]
    return replace(model, twins=[*model.twins, found]) if is_new else model


def _said_of_twins(cell: Cell, first: Cell) -> str:
    said = f"{cell.model.label} has the same bytes as {first.model.label}, so they are one row."
    places = [
        twin.place for twin in (cell, first) if isinstance(twin, CheckpointCell | EvaluatorCell)
    ]
    if len({tuple(digest_file(Path(name)) for name in p.hidden_files()) for p in places}) < 2:
        return said
    return (
        f"{said} Their hidden files differ, and only those of {first.model.label} are used. To "
        "tell them apart, put a file that is not hidden into one of the folders."
    )
