"""Find the models that differ only in some tags: the steps of a run, or the seeds of a recipe."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gridrank.digests import digest_value
from gridrank.rank.board import Member, Row
from gridrank.rank.labels import shown_settings, varying
from gridrank.rank.tags import TagValue, comparable, tag_value
from gridrank.store.schema import RECIPE, Study, Tags


@dataclass
class Siblings:
    """`tags` are those that the members share, and `settings` part them from others with these."""

    tags: Tags
    settings: dict[str, str]
    members: list[Member] = field(default_factory=list)
    displaced: list[Member] = field(default_factory=list)
    """The rows that do not count, as a later model has taken their tags."""

    @property
    def key(self) -> str:
        return digest_value(sorted(map(repr, comparable(self.tags))), self.settings)


def members_of(rows: Iterable[Row], study: Study) -> list[Member]:
    return [Member(row, tags) for row in rows for tags in study.tag_sets(row.model)]


def siblings(members: Iterable[Member], varied: Sequence[str], study: Study) -> list[Siblings]:
    """Each member must have one of the tags `varied`. They come back in the order of those."""
    by_tags: dict[object, list[Member]] = defaultdict(list)
    for member in members:
        by_tags[comparable(member.tags, varied)].append(member)
    found: list[Siblings] = []
    for alike in by_tags.values():
        tags = {name: text for name, text in alike[0].tags.items() if name not in varied}
        by_settings: dict[str, Siblings] = {}
        for member, settings in zip(alike, _telling_settings(alike, study), strict=True):
            by_settings.setdefault(repr(settings), Siblings(tags, settings)).members.append(member)
        found += by_settings.values()
    for family in found:
        _displace(family, varied, study)
        family.members.sort(key=lambda member: _place(member, varied))
    return sorted(found, key=lambda family: (sorted(comparable(family.tags)), family.key))


def labels_of(families: Sequence[Siblings]) -> list[str]:
    """Its recipe, and whatever tells it from the others of that recipe."""
    facts = [family.settings | family.tags for family in families]
    by_recipe = defaultdict(list)
    for known in facts:
        by_recipe[known.get(RECIPE)].append(known)
    telling = {recipe: set(varying(alike)) for recipe, alike in by_recipe.items()}
    labels = []
    for known in facts:
        recipe = known.get(RECIPE)
        shown = telling[recipe] or (() if recipe else known)
        words = [f"{name}={known[name]}" for name in sorted(known) if name in shown]
        labels.append(" ".join(filter(None, [recipe, *words])) or "all")
    return labels


def _place(member: Member, varied: Sequence[str]) -> tuple[TagValue, ...]:
    return tuple(tag_value(member.tags.get(name, "")) for name in varied)


def _telling_settings(members: Sequence[Member], study: Study) -> list[dict[str, str]]:
    """Models with other settings are not seeds of one recipe, even if no tag says so.

    A setting that only repeats a tag, such as the seed or a path with it, tells nothing.
    """
    settings = [shown_settings(row.model) for row, _ in members]
    known = [(flat, m.row.model.tags) for flat, m in zip(settings, members, strict=True) if flat]

    def repeats(key: str, name: str) -> bool:
        pairs = {(tags.get(name, "\0"), flat.get(key, "")) for flat, tags in known}
        return len(dict(pairs)) == len(pairs) and all(tag in text for tag, text in pairs)

    differing = sorted(varying([flat for flat, _ in known]))
    keys = [key for key in differing if not any(repeats(key, name) for name in study.varied)]
    # Files and recorded scores have no settings, and join the first model that has.
    settings = [flat or (known[0][0] if known else {}) for flat in settings]
    return [{key: flat[key] for key in keys if key in flat} for flat in settings]


def _displace(family: Siblings, varied: Sequence[str], study: Study) -> None:
    """Where two models have the same tags, keep the one that the grid names, or else the later.

    All else that the loser's pattern found goes with it: a run that was trained again into
    another folder must not inherit the first one's further steps.
    """
    holders: dict[tuple[TagValue, ...], Member] = {}
    for member in sorted(family.members, key=lambda m: m.row.model.pattern in study.patterns):
        holders[_place(member, varied)] = member
    losers = [m for m in family.members if holders[_place(m, varied)].row is not m.row]
    lost = {m.row.model.pattern for m in losers} - {None, *study.patterns}
    lost -= {holders[_place(m, varied)].row.model.pattern for m in losers}
    family.displaced = losers + [m for m in holders.values() if m.row.model.pattern in lost]
    family.members = [m for m in holders.values() if m.row.model.pattern not in lost]
