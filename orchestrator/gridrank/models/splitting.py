"""Notice a tag that keeps a study from finding its runs or its groups."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from gridrank.errors import log

_Tags = dict[str, str]


def warn_of_splitting_tags(
    tag_sets: Sequence[_Tags], over: Sequence[str], replicates: Sequence[str]
) -> None:
    """Such as a loss in each checkpoint's name, or a date in each seed's."""
    if name := _splitting_tag(tag_sets, over, replicates):
        log.warning(
            f"`select` has nothing to choose from, as the tag {name!r} makes each model a run of "
            "its own. Add it to `over`, or do not make it a tag: in a path, write * for it."
        )
    runs = [{k: v for k, v in tags.items() if k not in over} for tags in tag_sets]
    if not name and (name := _splitting_tag(runs, replicates, ())):
        log.warning(
            f"The tag {name!r} makes each seed a group of its own. Add it to `replicates`, or do "
            "not make it a tag: in a path, write * for it."
        )


def _splitting_tag(
    tag_sets: Sequence[_Tags], varied: Sequence[str], spared: Collection[str]
) -> str | None:
    """One without which some models would differ only in `varied`, where now none do."""
    by_recipe = defaultdict(list)
    for tags in (tags for tags in tag_sets if tags.keys() & set(varied)):
        by_recipe[tags.get("recipe")].append(tags)
    for alike in by_recipe.values():
        if not _has_siblings(alike, varied, None):
            names = sorted({name for tags in alike for name in tags} - {*varied, *spared, "recipe"})
            for name in (name for name in names if _has_siblings(alike, varied, name)):
                return name
    return None


def _has_siblings(tag_sets: Sequence[_Tags], varied: Sequence[str], ignored: str | None) -> bool:
    places = defaultdict(set)
    for tags in tag_sets:
        rest = frozenset(pair for pair in tags.items() if pair[0] not in (*varied, ignored))
        places[rest].add(tuple(map(tags.get, varied)))
    return any(len(found) > 1 for found in places.values())
