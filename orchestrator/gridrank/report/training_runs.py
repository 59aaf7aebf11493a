"""A model's training step, from its tags or else its label, and the runs that steps form."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gridrank.digests import digest_value
from gridrank.rank.board import Board, Member, Row
from gridrank.rank.labels import distinct_labels
from gridrank.rank.members import labels_of, members_of, siblings
from gridrank.rank.tags import comparable, tag_value
from gridrank.store.schema import Model, Study, Tags

# Finest first. A plural, such as `epochs`, is a budget or a setting, and no point in training.
_STEP_TAGS = ("global_step", "step", "iteration", "iter", "checkpoint", "ckpt", "epoch", "ep")
_STEP = re.compile(
    r"(?<![a-z])(?:(?P<word>epoch|ep|steps?|checkpoint|ckpt|iter(?:ation)?)[ _=-]?"
    r"|model_(?=\d{6}))(?P<number>\d{1,15})(?P<thousands>k(?![a-z]))?(?!\d)",
    re.IGNORECASE,
)
# Lightning and Keras put a validation score after the step, which differs within a run.
_SCORE = re.compile(
    r"(?<=\*)(?:[_-](?:(?:val|loss|acc|map|ap|m?iou|f1|score)[a-z0-9_]*[=_-]?)?\d+\.\d+)+",
    re.IGNORECASE,
)


class TrainingStep(NamedTuple):
    unit: str
    number: int
    run: list[str]
    """The model's names, with `*` for the step."""


class TrainingRun(NamedTuple):
    """`points` are a step and a position among the entries, in the order of the steps."""

    name: str
    unit: str
    points: list[tuple[float, int]]
    group: str | None = None
    """The label that it shares with the runs of its other seeds."""
    gaps: Sequence[tuple[float, int]] = ()
    """The steps whose model has no rank, each with its position among the board's unranked."""


_Steps = Iterable[tuple[float, int]]
"""Steps, each with a position among a board's rows."""


def step_in_tags(tags: Tags, study: Study) -> tuple[str, float] | None:
    """The tag that tells how far a model was trained, and its number."""
    if not tags:
        return None
    over = study.select.over if study.select else []
    usual = [name for word in _STEP_TAGS for name in tags if name.lower() == word]
    for name in [*(name for name in usual if name in over), *over, *usual]:
        text = tags.get(name, "")
        number = tag_value(text.removesuffix("k"))[0] * (1000 if text.endswith("k") else 1)
        if math.isfinite(number) and name not in study.replicates:
            return name, int(number) if number.is_integer() else number
    return None


def step_in_label(entry: Row) -> TrainingStep | None:
    """The step in a model's name. In `epoch=3-step=500` it is the last one."""
    names = entry.model.names
    shown = max((name for name in names if entry.label.startswith(name)), key=len, default="")
    return _step_in(shown, names)


def _step_in(shown: str, names: Sequence[str]) -> TrainingStep | None:
    for depth, part in enumerate(reversed(shown.split("/")), 1):
        if matches := list(_STEP.finditer(part)):
            last = matches[-1]
            unit = "epoch" if (last["word"] or "").lower().startswith("ep") else "step"
            number = int(last["number"]) * (1000 if last["thousands"] else 1)
            pattern = _SCORE.sub("", _STEP.sub(_starred, part))
            paths = [path for name in names if len(path := name.split("/")) >= depth]
            for path in paths:
                path[-depth] = pattern
            return TrainingStep(unit, number, ["/".join(path) for path in paths])
    return None


def training_runs(board: Board) -> list[TrainingRun]:
    """Models that differ only in their step, where two or more rank. The best run is first."""
    positions = {id(row): position for position, row in enumerate(board.rows)}
    by_unit: dict[str, list[Member]] = defaultdict(list)
    for member in members_of(board.rows, Study()):
        if step := step_in_tags(member.tags, board.study):
            by_unit[step[0]].append(member)
    tagged = {id(row) for members in by_unit.values() for row, _ in members}
    runs = _runs_by_label(board, [row for row in board.rows if id(row) not in tagged], positions)
    for unit, members in by_unit.items():
        runs += _runs_by_tags(board, members, unit, positions)
    return sorted(runs, key=lambda run: min(position for _, position in run.points))


def _run(board: Board, unit: str, steps: _Steps) -> TrainingRun:
    """It has no name yet. A step that has a ranked model is no gap."""
    ranked, known = len(board.entries), sorted(set(steps))
    points = [(step, position) for step, position in known if position < ranked]
    scored = dict(points)
    gaps = {step: position - ranked for step, position in known if step not in scored}
    return TrainingRun("", unit, points, None, tuple(gaps.items()))


def _runs_by_label(
    board: Board, rows: Sequence[Row], positions: dict[int, int]
) -> list[TrainingRun]:
    steps: dict[str, list[tuple[float, int]]] = defaultdict(list)
    firsts: dict[str, tuple[Model, str]] = {}
    has_twins = any(len(row.model.origins) > 1 for row in rows)
    by_file: dict[str, str] = {}
    for row in rows:
        if step := step_in_label(row):
            model = row.model
            # The longest name, because a label shows its folder only where it would clash.
            key = digest_value(step.run[-1], model.settings, model.tags)
            steps[key].append((step.number, positions[id(row)]))
            first = Model(key, step.run, [], None, model.settings | model.tags)
            firsts.setdefault(key, (first, step.unit))
            for file_run, number in _steps_of_files(model, model.origins[:1]) if has_twins else ():
                by_file |= {file_run: key} if number == step.number else {}
    # A file with the bytes of another has no row or label. Its path says where it belongs.
    for row in rows:
        for file_run, number in _steps_of_files(row.model, row.model.origins[1:]):
            if file_run in by_file and number not in dict(steps[by_file[file_run]]):
                steps[by_file[file_run]].append((number, positions[id(row)]))
    runs = ((first, _run(board, unit, steps[key])) for key, (first, unit) in firsts.items())
    kept = [(first, run) for first, run in runs if len(run.points) > 1]
    names = distinct_labels([first for first, _ in kept])
    return [run._replace(name=name) for name, (_, run) in zip(names, kept, strict=True)]


def _steps_of_files(model: Model, origins: Sequence[str]) -> Iterator[tuple[str, int]]:
    """For each of these files of a model: a key that those of its run share, and its step."""
    for origin in origins:
        if step := _step_in(origin, [origin]):
            tags = next((f.tags for f in model.findings if f.origin == origin), model.tags)
            yield digest_value(step.run[0], model.settings, tags), step.number


def _runs_by_tags(
    board: Board, members: Sequence[Member], unit: str, positions: dict[int, int]
) -> Iterator[TrainingRun]:
    study = board.study
    # With both `epoch` and `step`, one moves with the other, and neither tells runs apart.
    counters = {name for _, tags in members for name in tags if name.lower() in _STEP_TAGS}
    varied = sorted({unit, *counters, *study.replicates})
    families = siblings(members, varied, Study(replicates=varied))
    for family, label in zip(families, labels_of(families), strict=True):
        by_seed = defaultdict(list)
        for member in family.members + family.displaced:
            seed = {name: member.tags[name] for name in study.replicates if name in member.tags}
            by_seed[comparable(seed)].append(member)
        for alike in by_seed.values():
            first = alike[0].tags
            seeds = [f"{name}={first[name]}" for name in study.replicates if name in first]
            parts = _parted_by_name(alike, unit, trusted=bool(family.tags or seeds))
            for stem, part in parts.items():
                steps = [(step_in_tags(tags, study), positions[id(row)]) for row, tags in part]
                run = _run(board, unit, ((step[1], position) for step, position in steps if step))
                # Two models at one step are of two runs, which nothing tells apart.
                if len(dict(run.points)) == len(run.points) > 1:
                    words = [label] if family.tags or family.settings else []
                    words += seeds + [stem] * (len(parts) > 1 or not (words or seeds))
                    group = label if seeds and len(parts) == 1 else None
                    yield run._replace(name=" ".join(words) or label, group=group)


def _parted_by_name(members: list[Member], unit: str, trusted: bool) -> dict[str, list[Member]]:
    """Part what the tags cannot: `runs/*/epoch_{step}.pt` has no tag for the folder.

    `trusted` tags join the files of one folder whose names differ in more than the step.
    """
    own = [member for member in members if member.tags == member.row.model.tags]
    stems = [_stems(row.model.names[-1], tags, unit) for row, tags in own]
    times = Counter(stem for choices in stems for stem in choices)
    if not (own and all(stems)):
        return {"": members}
    folders = {choices[-1].rpartition("/")[0] for choices in stems}
    if trusted and max(times.values()) == len(folders) == 1:
        return {"": members}
    parts = defaultdict(list)
    for member, choices in zip(own, stems, strict=True):
        # In `run_1/epoch_1`, the step is the number that the other names leave open too.
        parts[max(reversed(choices), key=times.__getitem__)].append(member)
    if len(parts) == 1:  # then the files that repeat another's bytes belong to it too
        return dict.fromkeys(parts, members)
    for part in parts.values():
        part += _twins_beside(part, members, unit)
    longest = max(len(stem.split("/")) for stem in parts)
    tails = (["/".join(s.split("/")[-n:]) for s in parts] for n in range(1, longest + 1))
    names = next(names for names in tails if len(set(names)) == len(parts))
    return dict(zip(names, parts.values(), strict=True))


def _twins_beside(part: Sequence[Member], members: Sequence[Member], unit: str) -> list[Member]:
    """The members whose row has another file with its bytes among the files of this part."""

    def stems(origins: Sequence[str], tags: Tags) -> set[str]:
        return {stem for origin in origins for stem in _stems(origin, tags, unit)}

    if not (twins := [member for member in members if len(member.row.model.origins) > 1]):
        return []
    here = set.intersection(*(stems(row.model.origins[:1], tags) for row, tags in part))
    taken = {tags[unit] for _, tags in part}
    return [
        m for m in twins if m.tags[unit] not in taken and here & stems(m.row.model.origins, m.tags)
    ]


def _stems(name: str, tags: Tags, unit: str) -> list[str]:
    """The name with `*` for the step, in each place where that could be."""
    step = re.escape(tags[unit].lstrip("0"))
    places = re.finditer(rf"(?<!\d)0*{step}(?!\d)" if step else r"(?<!\d)0+(?!\d)", name)
    stems = (f"{name[: place.start()]}*{name[place.end() :]}" for place in places)
    return [_SCORE.sub("", _coarser_starred(stem, tags, unit)) for stem in stems]


def _coarser_starred(stem: str, tags: Tags, unit: str) -> str:
    """The name with `*` for its other counter too, as in `epoch=3-step=*`."""
    for name in tags:
        if name != unit and name.lower() in _STEP_TAGS:
            stem = re.sub(rf"({name}[ _=-]?){re.escape(tags[name])}(?!\d)", r"\1*", stem)
    return stem


def _starred(match: re.Match[str]) -> str:
    return match.string[match.start() : match.start("number")] + "*"
