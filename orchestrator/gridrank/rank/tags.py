"""Compare tags, and filter rows by them."""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from gridrank.errors import InputError, suggest
from gridrank.store.schema import LABEL, Study, Tags

Where = Mapping[str, Collection[str]]
"""For each tag, the values of which a row must have one."""
TagValue = tuple[float, str]
_Item = TypeVar("_Item")


def tag_value(text: str) -> TagValue:
    """What is compared and sorted: `03` is `3`, and comes before `10` and before any word."""
    try:
        number = float(text)
    except ValueError:
        return math.inf, text
    # Python also reads `1_0` as a number, and a long seed would be rounded into another.
    return (number, "") if "_" not in text and abs(number) < 2**53 else (math.inf, text)


def without(tags: Tags, names: Collection[str]) -> Tags:
    return {name: text for name, text in tags.items() if name not in names}


def as_written(tags: Tags, ignored: Collection[str] = ()) -> frozenset[tuple[str, str]]:
    """What tells runs and groups apart on one board, where version `1.10` is not `1.1`."""
    return frozenset(pair for pair in tags.items() if pair[0] not in ignored)


def comparable(tags: Tags, ignored: Collection[str] = ()) -> frozenset[tuple[str, TagValue]]:
    """What finds a model in another source, which may write its numbers in another way."""
    return frozenset((name, tag_value(text)) for name, text in tags.items() if name not in ignored)


class TagIndex(Generic[_Item]):
    """Finds the items whose tags are all among some given ones, or include them all."""

    def __init__(self, items: Iterable[tuple[Tags, _Item]]) -> None:
        self._by_names: dict[frozenset[str], list[tuple[Tags, _Item]]] = defaultdict(list)
        for tags, item in items:
            self._by_names[frozenset(tags)].append((tags, item))
        self._lookup = functools.cache(self._by_values)

    def near(self, tags: Tags) -> Iterator[tuple[_Item, bool]]:
        """Each with whether it has exactly these tags, written alike."""
        ours = frozenset(tags)
        for theirs in self._by_names:
            if ours <= theirs or theirs <= ours:
                found = self._lookup(theirs, theirs - ours).get(comparable(tags, ours - theirs), [])
                yield from ((item, its_tags == tags) for its_tags, item in found)

    def _by_values(
        self, names: frozenset[str], ignored: frozenset[str]
    ) -> dict[object, list[tuple[Tags, _Item]]]:
        found: dict[object, list[tuple[Tags, _Item]]] = defaultdict(list)
        for tags, item in self._by_names[names]:
            found[comparable(tags, ignored)].append((tags, item))
        return found


def matches(tags: Tags, where: Where) -> bool:
    return all(
        name in tags and tag_value(tags[name]) in map(tag_value, values)
        for name, values in where.items()
    )


def check_asked(tag_sets: Iterable[Tags], where: Where, asked: Study) -> None:
    """Refuse a tag, or a value of one, that no row has."""
    known: dict[str, dict[TagValue, str]] = {}
    for tags in tag_sets:
        for name, text in tags.items():
            known.setdefault(name, {})[tag_value(text)] = text
    for name in [*where, *(name for name in asked.varied if name != LABEL)]:
        if name not in known:
            advice = "Tags come from a {name} in a path, from `tags`, or from `record --tags`."
            raise InputError(
                f"No model has the tag {name!r}. {suggest(name, known) if known else advice}"
            )
    for name, values in where.items():
        for text in (text for text in values if tag_value(text) not in known[name]):
            choices = [choice for _, choice in sorted(known[name].items())]
            raise InputError(f"No model has {name}={text}. {suggest(text, choices)}")
