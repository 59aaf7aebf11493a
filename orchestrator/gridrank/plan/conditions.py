"""Cut a suite's samples into conditions: by split lists, by an axis, and by transforms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import UNSET

from gridrank.config.schema import Grid, SuiteConfig
from gridrank.errors import InputError, count, log, some, suggest
from gridrank.plan import keys
from gridrank.readers import limits
from gridrank.readers.ids import id_text
from gridrank.readers.lookalikes import warn_of_lookalikes
from gridrank.readers.manifests import (
    JOIN,
    Axes,
    Slice,
    axis_names,
    axis_slices,
    find_axis,
    read_manifest,
)
from gridrank.readers.splits import read_split
from gridrank.readers.tables import column_key
from gridrank.samples.corruptions import (
    BENCHMARK_CORRUPTIONS,
    CORRUPT,
    HELD_OUT_CORRUPTIONS,
    library_version,
)
from gridrank.samples.measures import CONDITIONS, MEASURES
from gridrank.samples.views import CLEAN, Transform, View
from gridrank.store.schema import Condition
from gridrank.tasks.family import TaskFamily
from gridrank.usercode.finder import TARGET
from gridrank.usercode.modules import find_code

WHOLE = "all"
"""The one condition of a suite that names none."""


@dataclass
class DraftCondition:
    """A condition's samples: by position, and by the names that the suite's digest covers."""

    samples: list[int]
    names: list[str]
    views: list[View] = field(default_factory=lambda: [View()])


Drafts = dict[str, DraftCondition]


@dataclass
class TransformedCondition:
    views: list[View]
    description: dict[str, Any]
    """How the suite's protocol describes the transform."""


def finished(drafts: Drafts) -> list[Condition]:
    return [
        Condition(name, draft.samples, len(draft.names), [view.name for view in draft.views])
        for name, draft in drafts.items()
    ]


def views_of(drafts: Drafts) -> dict[str, View]:
    """Each view by its name, under which its predictions are stored."""
    views: dict[str, View] = {}
    for view in (view for draft in drafts.values() for view in draft.views):
        if (other := views.setdefault(view.name, view)) != view:
            raise InputError(
                f"The conditions {other.condition!r} and {view.condition!r} would both keep "
                f"their predictions under the name {view.name!r}. Rename one."
            )
    return views


def draft_of(task: TaskFamily, samples: Iterable[int] | None = None) -> DraftCondition:
    """A condition of these samples, or of all."""
    positions = list(range(len(task.ids)) if samples is None else samples)
    return DraftCondition(positions, [task.ids[sample] for sample in positions])


def read_axes(
    grid: Grid, config: SuiteConfig, task: TaskFamily, measure: Callable[[list[str], Axes], Axes]
) -> tuple[Axes, list[str]]:
    """The axes of the manifest, the ground truth and the images, and which are the manifest's.

    `measure` is given the measures that are wanted, and the axes that they are crossed with.
    """
    axes: Axes = {}
    if config.manifest:
        manifest = read_manifest(grid.path(config.manifest), "image_id")
        if not (axes := manifest.assign(task.ids, task.file_names)):
            raise InputError(f"{manifest.path}: no row names a sample of the ground truth.")
    from_manifest = list(axes)
    named = axis_names(config.condition_axis, config.group_axis)
    table = task.axis_columns() if named else None
    columns = table.column_names if table is not None else []
    given, measures, crossed = [*axes, *columns], [], Axes()
    measurable = sorted({*MEASURES} - {*map(column_key, given)})
    for name in named:
        cuts = name in axis_names(config.condition_axis)
        if cuts and column_key(name) in measurable:
            measures.append(column_key(name))
            continue
        if not given:
            others = f" Without one, images can be cut by {some(MEASURES)}." * cuts
            raise InputError(f"The axis {name!r} needs a `manifest` that has it.{others}")
        if (axis := find_axis([*given, *measurable * cuts], name)) not in axes:
            assert table is not None
            axes[axis] = [_category(value) for value in table[axis].to_pylist()]
            if cuts:
                warn_of_lookalikes(f"{task.ground_truth}: {axis}", filter(None, axes[axis]))
        if cuts:
            crossed[axis] = axes[axis]
    return axes | (measure(measures, crossed) if measures else {}), from_manifest


def read_splits(grid: Grid, config: SuiteConfig, pinned: bool) -> dict[str, list[str]]:
    """Each condition's sample names. With a pinned suite, an absent or empty list is skipped."""
    lists = {}
    for name, text in (config.splits or {}).items():
        path = grid.path(text)
        if names := [] if pinned and not path.exists() else read_split(path):
            lists[str(name)] = names
        elif pinned:
            log.warning(f"{path}: absent or empty, so the condition {name!r} is not scored.")
        else:
            raise InputError(f"{path}: lists no sample. Fill it, or drop the condition {name!r}.")
    return lists


def subsets(
    grid: Grid, config: SuiteConfig, task: TaskFamily, axes: Axes, pinned: bool, measured: bool
) -> Drafts | None:
    """The conditions that are subsets of the samples, or None if the suite has none."""
    if config.splits and config.condition_axis:
        raise InputError("Give `splits` or `condition_axis`, not both.")
    if config.splits:
        counted = {*map(str, config.splits)} - {config.baseline, *config.held_out}
        if len(counted) > limits.CONDITIONS and not pinned:
            raise InputError(
                f"`splits` gives {len(counted):,} conditions, and the limit is "
                f"{limits.CONDITIONS}. Merge some, or share them among several suites."
            )
        drafts = {}
        paths = {str(name): grid.path(text) for name, text in config.splits.items()}
        for name, names in read_splits(grid, config, pinned).items():
            found = [task.index.find_id_or_file(sample) for sample in names]
            if unknown := [sample for sample, i in zip(names, found, strict=True) if i is None]:
                raise InputError(
                    f"{paths[name]}: {some(unknown)} names no single sample of "
                    f"{task.ground_truth}. List one id or file name per line, such as "
                    f"{some((task.file_names or task.ids)[:2])}, and check that each has labels."
                )
            drafts[name] = DraftCondition(sorted({i for i in found if i is not None}), names)
        return drafts
    if config.condition_axis:
        *parts, unassigned = axis_slices(axes, config.condition_axis.split(JOIN))
        if unassigned.samples:
            left_out = [task.ids[sample] for sample in unassigned.samples]
            log.warning(
                f"No {config.condition_axis} is given for {count(len(left_out), 'sample')}, "
                f"left unassigned and not scored: {some(left_out)}."
            )
        _warn_of_strays({part.value: len(part.samples) for part in parts if part.samples})
        parts = sorted(parts, key=_low_to_high) if measured else parts
        return {part.value: draft_of(task, part.samples) for part in parts if part.samples}
    return None


def transformed(grid: Grid, suite: str) -> dict[str, TransformedCondition]:
    config, found = grid.config.suites[suite], {}
    if bad := [s for s in config.severities if not 1 <= s <= 5] if config.corruptions else []:
        raise InputError(f"severities holds {some(bad)}. Corruptions have severities 1 to 5.")
    for name in _corruption_names(config.corruptions):
        settings = {TARGET: CORRUPT, "name": name, "severities": config.severities}
        description = {"corruption": name, "severities": sorted({*config.severities})}
        found[name] = TransformedCondition(_views(grid, name, settings), description)
    for name, settings in config.transforms.items():
        if not isinstance(settings, dict) or not isinstance(settings.get(TARGET), str):
            raise InputError(f"transforms.{name} needs a {TARGET}, such as my_project.darken.")
        if name in (CLEAN, *found):
            raise InputError(f"transforms.{name}: a condition has that name already. Rename it.")
        description = grid.shown["suites"][suite]["transforms"][name]
        found[name] = TransformedCondition(_views(grid, name, settings), description)
    return found


def copied(views_by_condition: dict[str, list[View]]) -> dict[str, TransformedCondition]:
    """Folders of copies are like transforms that somebody has applied already."""
    found = {}
    for name, views in views_by_condition.items():
        severities = [view.severity for view in views if view.severity is not UNSET]
        found[name] = TransformedCondition(views, {"folder": name, "severities": severities})
    return found


def transform_targets(grid: Grid) -> list[str]:
    configs = (c for suite in grid.config.suites.values() for c in suite.transforms.values())
    return [str(config.get(TARGET)) for config in configs if isinstance(config, dict)]


def slices(
    axes: Axes, names: Sequence[str], config: SuiteConfig, scored: Sequence[int]
) -> dict[str, dict[str, list[int]]]:
    """The manifest's other axes, over the samples that are scored."""
    used = {column_key(name or "") for name in (config.condition_axis, config.group_axis)}
    inside, found, room = set(scored), {}, limits.SLICES
    for axis in sorted(name for name in names if column_key(name) not in used):
        if (values := len({*axes[axis]} | {None})) > room:
            log.warning(f"The axis {axis!r} is not reported: over {limits.SLICES} slices in all.")
            continue
        room -= values
        cut = {s.value: [i for i in s.samples if i in inside] for s in axis_slices(axes, [axis])}
        found[axis] = {value: samples for value, samples in cut.items() if samples}
    return found


def groups(axes: Axes, config: SuiteConfig, task: TaskFamily) -> list[str] | None:
    """Each sample's group. One without a value is a group of its own."""
    if not config.group_axis:
        return None
    values = axes[find_axis(axes, config.group_axis)]
    return [value or keys.lone_group_key(id_) for value, id_ in zip(values, task.ids, strict=True)]


def _low_to_high(part: Slice) -> list[tuple[int, str]]:
    """Puts `dark` before `bright`, and leaves other values in the order of the alphabet."""
    places = {name: place for names in CONDITIONS.values() for place, name in enumerate(names)}
    return [(places.get(value, 0), value) for value in part.value.split(JOIN)]


def _warn_of_strays(sizes: dict[str, int]) -> None:
    """Warn of tiny conditions: one mistyped cell makes one that weighs as much as any other."""
    usual = [name for name, size in sizes.items() if size >= 20]
    for name in [name for name, size in sizes.items() if size <= 2 and usual][:5]:
        guess = suggest(name, usual)
        log.warning(
            f"The condition {name!r} has only {count(sizes[name], 'sample')}, and is scored like "
            f"any other. {guess if guess.endswith('?') else 'Is it a slip?'}"
        )


def _category(value: object) -> str | None:
    """A table's cell as an axis value, the same for 10 and 10.0."""
    return None if value is None else (id_text(value) or str(value)).strip() or None


def _corruption_names(value: object) -> list[str]:
    every = [*BENCHMARK_CORRUPTIONS, *HELD_OUT_CORRUPTIONS]
    sets = {"all": every, "benchmark": list(BENCHMARK_CORRUPTIONS)}
    names = []
    for name in map(str, value if isinstance(value, list) else [value] if value else []):
        if name not in sets and name not in every:
            raise InputError(f"There is no corruption {name!r}. {suggest(name, [*sets, *every])}")
        names += sets.get(name, [name])
    return names


def _views(grid: Grid, name: str, config: dict[str, Any]) -> list[View]:
    """One view for each of the transform's severities, or a single one if it has none."""
    settings = dict(config)
    target, severities = settings.pop(TARGET), settings.pop("severities", None)
    others = [other for other in transform_targets(grid) if other != target]
    library = library_version() if target == CORRUPT else None
    transform = Transform(target, settings, find_code(config, grid.folder, (), others), library)
    if severities is None:
        return [View(name, transform)]
    if not isinstance(severities, list) or not severities:
        raise InputError(f"The severities of {name!r} are {severities!r}. Give a list of some.")
    ordered = sorted(set(severities)) if target == CORRUPT else severities
    return list({str(level): View(name, transform, level) for level in ordered}.values())
