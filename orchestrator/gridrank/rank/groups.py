"""One row for all the seeds of a recipe."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gridrank.rank.board import (
    DISPLACED,
    TIE,
    Average,
    Board,
    Entry,
    Group,
    Member,
    Missing,
    Row,
    shared_ranks,
)
from gridrank.rank.members import Siblings, labels_of, siblings
from gridrank.rank.tags import Where, as_written, comparable, matches
from gridrank.statistics.replicates import Seeds, mean_interval, mean_rank_ranges
from gridrank.store.schema import Study, Tags


def grouped(members: Sequence[Member], study: Study) -> list[Group]:
    """The groups with their members, and no scores yet. A model without a seed stands alone."""
    seeded, alone = [], {}
    for member in members:
        if any(name in member.tags for name in study.replicates):
            seeded.append(member)
        else:
            alone[id(member.row)] = Siblings(member.tags, {}, [member])
    families = siblings(seeded, study.replicates, study)
    groups = list(map(_group, families, labels_of(families)))
    singles = list(alone.values())
    times = Counter([*(group.label for group in groups), *labels_of(singles)])
    for single, label in zip(singles, labels_of(singles), strict=True):
        row = single.members[0].row
        group = _group(single, label if single.tags and times[label] == 1 else row.label)
        group.fixed, group.key = True, f"model:{group.label}"
        groups.append(group)
    return groups


def _group(family: Siblings, label: str) -> Group:
    displaced = [Missing(row.label, tags, DISPLACED) for row, tags in family.displaced]
    return _with_rows(Group(label, family.tags, family.key, [], displaced), family.members)


def _with_rows(group: Group, joined: list[Member]) -> Group:
    members: list[Entry] = []
    missing = []
    for row, tags in joined:
        if not isinstance(row, Entry):
            missing.append(Missing(row.label, tags, row.reasons[0].code))
        elif any(row is member for member in members):
            missing.append(Missing(row.label, tags, "same-bytes"))
        else:
            members.append(row)
    return replace(group, members=members, missing=missing + group.missing, joined=joined)


def narrowed(group: Group, where: Where, study: Study) -> Group:
    """The seeds that pass the filter, each by its own tags and not by those of a twin."""
    of_runs = {name: values for name, values in where.items() if name not in study.over}

    def passes(row: Row, tags: Tags) -> bool:
        """A chosen member has lost the tags that it won over, and its row still has them."""
        if not isinstance(row, Entry):
            return matches(tags, of_runs)
        steps = (
            {k: v for k, v in own.items() if k in study.over} for own in study.tag_sets(row.model)
        )
        return any(matches(step | tags, where) for step in steps)

    with_rows = {id(tags) for _, tags in group.joined}
    others = [m for m in group.missing if id(m.tags) not in with_rows and matches(m.tags, of_runs)]
    return _with_rows(replace(group, missing=others), [m for m in group.joined if passes(*m)])


def add_absent_seeds(groups: Sequence[Group], elsewhere: Iterable[Tags], study: Study) -> None:
    """Mark the seeds that other boards have of these groups, and this one lacks."""
    by_tags: dict[object, list[Group]] = defaultdict(list)
    known = set()
    for group in (group for group in groups if not group.fixed):
        by_tags[comparable(group.tags)].append(group)
        tag_sets = [tags for _, tags in group.joined] + [absent.tags for absent in group.missing]
        known |= {(as_written(group.tags), _seed(tags, study)) for tags in tag_sets}
    for tags in elsewhere:
        seed = _seed(tags, study)
        for ignored in (study.replicates, study.varied) if seed else ():
            alike, written = by_tags.get(comparable(tags, ignored), []), as_written(tags, ignored)
            alike = [group for group in alike if as_written(group.tags) == written] or alike
            for group in [g for g in alike if (as_written(g.tags), seed) not in known]:
                known.add((as_written(group.tags), seed))
                its_tags = group.tags | {k: v for k, v in tags.items() if k in study.replicates}
                label = " ".join(map("=".join, its_tags.items()))
                group.missing.append(Missing(label, its_tags, "not-evaluated"))


def _seed(tags: Tags, study: Study) -> frozenset[object]:
    return comparable({name: text for name, text in tags.items() if name in study.replicates})


def seeds_of(board: Board, group: Group, condition: str | None) -> Seeds | None:
    """The members' scores in a condition, or with None overall. None if any is undefined."""
    entries = group.members
    values = [entry.score(condition) for entry in entries]
    defined = [value for value in values if value is not None]
    if not defined or len(defined) < len(values):
        return None
    spreads = (entry.evaluation.spread if board.has_spreads else None for entry in entries)
    return Seeds(defined, [s.of(condition) if s else None for s in spreads], group.fixed)


def average(values: Sequence[float | None]) -> Average | None:
    defined = [value for value in values if value is not None]
    if not defined or len(defined) < len(values):
        return None
    std = statistics.stdev(defined) if len(defined) > 1 else None
    return Average(statistics.fmean(defined), std)


def rank_groups(board: Board) -> None:
    """Score the board's groups, and put them in order."""
    scored = [(g, seeds) for g in board.groups if (seeds := _score(board, g))]
    scored.sort(key=lambda pair: (-board.metric.sign * pair[1].mean, pair[0].label))
    ranks = shared_ranks([seeds.mean for _, seeds in scored])
    ranges = mean_rank_ranges([seeds for _, seeds in scored], board.metric)
    for (group, _), rank, rank_range in zip(scored, ranks, ranges, strict=True):
        group.rank, group.rank_range = rank, rank_range
    board.groups = [group for group, _ in scored] + [g for g in board.groups if g.rank is None]


def _score(board: Board, group: Group) -> Seeds | None:
    """Fill in the group's scores, and return those by which it ranks."""
    members, sign = group.members, board.metric.sign

    def with_interval(condition: str | None) -> Average | None:
        seeds = seeds_of(board, group, condition)
        found = average(seeds.values) if seeds else None
        return found and seeds and found._replace(interval=mean_interval(seeds, board.metric))

    group.overall = with_interval(None)
    group.conditions = {name: with_interval(name) for name in board.roles}
    group.rpc = average([entry.rpc for entry in members])
    group.mce = average([entry.mce for entry in members])
    group.relative_mce = average([entry.relative_mce for entry in members])
    means = [(name, found.mean) for name in board.counted if (found := group.conditions[name])]
    group.worst = min(means, key=lambda pair: sign * pair[1], default=None)
    if group.worst is None:
        return None if board.rank_by == "worst" else seeds_of(board, group, None)
    weakest = group.worst[0]
    group.agreeing = sum(abs((e.conditions[weakest] or 0) - e.worst[1]) <= TIE for e in members)
    return seeds_of(board, group, weakest if board.rank_by == "worst" else None)
