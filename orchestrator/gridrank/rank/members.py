"""Find the models that differ only in some tags: the steps of a run, or the seeds of a recipe."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gridrank.digests import digest_value
from gridrank.rank.board import Member, Row
from gridrank.rank.labels import flatten, varying
from gridrank.rank.tags import TagValue, as_written, comparable, tag_value
from gridrank.store.schema import LABEL, RECIPE, Study, Tags


@dataclass
class Siblings:
    """`tags` are those that the members share, and `settings` part them from others with these."""

    tags: Tags
    settings: dict[str, str]
    members: list[Member] = field(default_factory=list)
    displaced: list[Member] = field(default_factory=list)
    """The rows that do not count, as later ones have taken their place."""

    @property
    def key(self) -> str:
        return digest_value(self.tags, self.settings)


def members_of(rows: Iterable[Row], study: Study) -> list[Member]:
    return [Member(row, tags) for row in rows for tags in study.tag_sets(row.model)]


def siblings(members: Iterable[Member], varied: Sequence[str], study: Study) -> list[Siblings]:
    """Each member must have one of the tags `varied`. They come back in the order of those."""
    by_tags: dict[object, list[Member]] = defaultdict(list)
    for member in members:
        by_tags[as_written(member.tags, varied)].append(member)
    found: list[Siblings] = []
    for alike in by_tags.values():
        tags = {name: text for name, text in alike[0].tags.items() if name not in varied}
        by_settings: dict[str, Siblings] = {}
        for member, settings in zip(alike, _telling_settings(alike, varied, study), strict=True):
            by_settings.setdefault(repr(settings), Siblings(tags, settings)).members.append(member)
        found += by_settings.values()
    turns = study.turns
    for family in found:
        _displace(family, varied, study, turns)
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


def _telling_settings(
    members: Sequence[Member], varied: Sequence[str], study: Study
) -> list[dict[str, str]]:
    """Models with other settings are not seeds of one recipe, even if no tag says so.

    A setting tells nothing if it follows a tag that the study varies: one of its own name, or one
    of `varied` that it repeats, as a path with the seed in it does.
    """
    settings = [flatten(row.model.settings) for row, _ in members]
    # A chosen member has lost the tags that it won over, and its row still has them.
    tag_sets = (row.model.tags | tags for row, tags in members)
    known = [(flat, tags) for flat, tags in zip(settings, tag_sets, strict=True) if flat]

    def follows(key: str, name: str) -> bool:
        pairs = {(tags.get(name, ""), flat.get(key, "")) for flat, tags in known}
        holds = (tag and re.search(rf"(?<!\d){re.escape(tag)}(?!\d)", text) for tag, text in pairs)
        named = _name(key) == name
        return len(dict(pairs)) == len(pairs) and (named or (name in varied and all(holds)))

    keys = [
        key
        for key in sorted(varying([flat for flat, _ in known]))
        if not any(follows(key, name) for name in study.varied)
    ]
    # Files and recorded scores have no settings, and join the first model that has.
    settings = [flat or (known[0][0] if known else {}) for flat in settings]
    taken = {name for _, tags in known for name in tags}
    shown = {key: f"predictor.{key}" if key in taken else _target_named(key) for key in keys}
    return [{shown[key]: flat[key] for key in keys if key in flat} for flat in settings]


def _name(key: str) -> str:
    return _target_named(key).rpartition(".")[2]


def _target_named(key: str) -> str:
    return "predictor" if key == "_target_" else key.removesuffix("._target_")


def _displace(
    family: Siblings, varied: Sequence[str], study: Study, turns: Mapping[str | None, int]
) -> None:
    """Set aside what an earlier pattern found, if a later grid has found the recipe elsewhere.

    A recipe that was trained again must not inherit the first attempt's further seeds or steps.
    But a pattern for a single seed stays beside those for others. Of two models that still have
    the same tags, the one that was found or listed later counts.
    """

    def slot(member: Member) -> object:
        """Seed `07` must not count beside seed `7`, but the steps `1.1` and `1.10` both compete."""
        return _place(member, varied), as_written(member.tags, study.replicates)

    by_turn: dict[int, list[tuple[Member, str | None]]] = defaultdict(list)
    for member in family.members:
        pattern = max(_patterns(member), key=lambda text: turns.get(text, 0))
        by_turn[turns.get(pattern, 0)].append((member, pattern))
    left: list[Member] = []
    for _, found in sorted(by_turn.items(), reverse=True):
        seeds = {_place(member, study.replicates) for member in left}
        lost = {
            pattern
            for member, pattern in found
            if pattern and seeds
            if _place(member, study.replicates) in seeds or study.names_many_seeds(pattern)
        }
        left = [member for member, pattern in found if pattern not in lost] + left
    holders = {slot(member): member for member in left}
    kept = {(id(member.row), held) for held, member in holders.items()}
    family.displaced = [m for m in family.members if (id(m.row), slot(m)) not in kept]
    family.members = list(holders.values())


def _patterns(member: Member) -> list[str | None]:
    """Those that found its row under these tags, and not as a twin in another run."""
    model = member.row.model
    if not model.twins:
        return [model.pattern]
    tags = as_written(member.tags, [LABEL])
    found = [twin.pattern for twin in model.findings if tags <= as_written(twin.tags)]
    return found or [model.pattern]
