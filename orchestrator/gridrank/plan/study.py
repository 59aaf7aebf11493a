"""Check a grid's `select`, `replicates` and `reference`, and state them for each of its boards."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from gridrank.config.schema import Grid
from gridrank.config.study import SelectRule, select_rule, tag_names
from gridrank.config.sweeps import beside, swept_tags
from gridrank.errors import InputError, log, some, suggest
from gridrank.models.splitting import warn_of_splitting_tags
from gridrank.plan import protocol
from gridrank.plan.models import GridModels
from gridrank.readers.templates import NAME, without_formats
from gridrank.store.journal import History, Journal
from gridrank.store.patterns import followed_by
from gridrank.store.schema import LABEL, RECIPE, Model, Select, Study
from gridrank.suites.format import read_suite

_STEP = re.compile("epoch|ep|step|iter|iteration")


def rule_of(grid: Grid) -> SelectRule | None:
    """A pinned suite of the grid may be named by its slug, and comes back under its key."""
    rule = select_rule(grid.config.select and dataclasses.asdict(grid.config.select))
    if rule and rule.suite not in grid.config.suites:
        for name in grid.config.suites:
            reference = reference_of(grid, name, scored=False)
            if rule.suite in (reference, reference.rpartition("@")[0]):
                return rule._replace(suite=name)
    return rule


def study_of(models: GridModels, journal: Journal) -> Study:
    grid = models.grid
    rule, replicates = rule_of(grid), tag_names(grid.config.replicates, "replicates")
    select = rule and Select(_choosing_suite(models, rule.suite, journal), rule.over, rule.by)
    study = Study(select, replicates, grid.config.reference)
    known = _tag_names(grid, journal) if study.varied else set()
    for name in (name for name in study.varied if name not in known):
        key = "replicates" if name in replicates else "select.over"
        others = sorted(known - {LABEL})
        raise InputError(
            f"{key}: no model has the tag {name!r}. Write {{{name}}} where it stands in their "
            f"path, or give it under `tags`. {suggest(name, others) if others else ''}".rstrip()
        )
    if select:
        _warn_of_joined_runs(models, select)
        _warn_of_other_steps(models, select)
    return study


def reference_of(grid: Grid, name: str, *, scored: bool) -> str:
    """A suite's `slug@version`. Only one that the grid scores can be a trial."""
    file, limit = grid.config.suites[name].file, grid.config.limit
    pinned = read_suite(grid.path(file)) if file else None
    slug = pinned.slug if pinned else protocol.slug_of(name)
    if limit and scored:
        return f"{protocol.trial_slug(slug, limit)}@1"
    return pinned.reference if pinned else f"{slug}@1"


def for_board(
    study: Study,
    reference: str,
    models: Sequence[Model],
    patterns: set[str],
    history: History | None,
) -> Study | None:
    """The study as a board is to keep it, given the grid's patterns and its models there.

    A grid without one leaves the board's alone, unless its own models are of that study.
    """
    theirs = history.study if history else Study()
    study = replace(study, patterns=followed_by(theirs.patterns, patterns))
    if not study.has_rules:
        tags = {name for model in models for name in model.tags}
        if not theirs.has_rules:  # flags can make a study of any tagged models
            return study if tags else None
        same_grid = theirs.patterns and patterns.intersection(theirs.patterns[-1])
        return study if same_grid or tags & {*theirs.varied} else None
    _refuse_namesakes(models, study)
    select = study.select
    if select is None or select.suite == reference:  # once is enough
        tag_sets = [tags for model in models for tags in study.tag_sets(model)]
        warn_of_splitting_tags(tag_sets, study.over, study.replicates)
    else:
        competing = (tags for m in models for tags in study.tag_sets(m) if select.competes(tags))
        runs = {
            tuple((k, v) for k, v in tags.items() if k not in select.over) for tags in competing
        }
        select = replace(select, runs=[dict(run) for run in sorted(runs)])
    return replace(study, select=select)


def _choosing_suite(models: GridModels, name: str, journal: Journal) -> str:
    """A suite of the grid, or else one that the store has."""
    grid = models.grid
    if name in grid.config.suites and name not in models.without_models:
        return reference_of(grid, name, scored=True)
    if name in grid.config.suites:
        return reference_of(grid, name, scored=False)
    stored = {key: history.latest.reference for key, history in sorted(journal.boards.items())}
    if found := [text for (slug, _), text in stored.items() if name in (slug, text)]:
        return found[-1]
    known = dict.fromkeys([*grid.config.suites, *(slug for slug, _ in stored)])
    raise InputError(f"select.suite: there is no suite {name!r}. {suggest(name, known)}")


def _tag_names(grid: Grid, journal: Journal) -> set[str]:
    """From the grid as it is written, since with `--watch` most files are yet to come."""
    config, entries = grid.config, grid.config.models
    patterns = [config.checkpoints, *(suite.predictions for suite in config.suites.values())]
    patterns += [entry.checkpoints or entry.predictions for entry in entries.values()]
    names = {LABEL, *NAME.findall(without_formats(str(patterns))), *[RECIPE] * bool(entries)}
    names.update(name for entry in entries.values() for name in entry.tags)
    swept = [tag for name in (None, *entries) for tag in swept_tags(grid.swept, name, True)]
    names.update(swept, beside(dict.fromkeys(swept, ""), names))
    recorded = (listing.model for listing in journal.listings() if not listing.model.pattern)
    return names.union(name for model in recorded for name in model.tags)


def _refuse_namesakes(models: Sequence[Model], study: Study) -> None:
    """Two runs that no tag tells apart would be taken for one."""
    seen: dict[str, Model] = {}
    for model in models:
        for tags in (tags for tags in study.tag_sets(model) if tags.keys() & set(study.varied)):
            first = seen.setdefault(repr((sorted(tags.items()), model.settings)), model)
            if first.key != model.key:
                raise InputError(
                    f"{some([first.path or first.label, model.path or model.label])} are two "
                    f"models with the same tags ({', '.join(map('='.join, tags.items()))}). "
                    "Name what differs, as with {run} or {recipe} in place of a * or {model} in "
                    "their path, or narrow the pattern."
                )


def _warn_of_joined_runs(models: GridModels, select: Select) -> None:
    """Folders that only a `*` tells apart may be one run that was resumed, or several runs."""
    folders: dict[tuple[str | None, str], dict[str, None]] = defaultdict(dict)
    for source in (source for recipe in models.recipes for source in recipe.all_sources):
        if select.competes(source.tags):
            run = [pair for pair in source.tags.items() if pair[0] not in select.over]
            folders[source.pattern, repr(run)][source.untagged_folders] = None
    if len(found := max(folders.values(), key=len, default={})) > 1:
        log.warning(
            f"`select` takes the folders {some(found, 3)} for one run, as no tag tells them apart. "
            "If they are several, write {run} in place of the *."
        )


def _warn_of_other_steps(models: GridModels, select: Select) -> None:
    for recipe in models.recipes:
        outside = (source.tags for source in recipe.all_sources if not select.competes(source.tags))
        for name in {name for tags in outside for name in tags if _STEP.fullmatch(name)}:
            log.warning(
                f"The models with the tag {name!r} all run on every suite, as `select` is over "
                f"{some(select.over)}. To choose among them too, add it to `select.over`."
            )
