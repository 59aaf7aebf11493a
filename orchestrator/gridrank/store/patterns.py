"""The patterns that found a board's models, which tell one attempt at a recipe from the next."""

from collections.abc import Collection, Mapping

Order = list[list[str]]
"""The patterns of each grid, the latest last. A pattern is only with the last grid that had it."""

_BETWEEN = "\0"  # no path has it


def placed(pattern: str, folder: str) -> str:
    """Two grids may have one pattern in different folders. `folder` is relative to the store."""
    return f"{folder}{_BETWEEN}{pattern}"


def folder_of(pattern: str) -> str:
    return pattern.partition(_BETWEEN)[0]


def moved(pattern: str, paths: Mapping[str, str]) -> str:
    folder = folder_of(pattern)
    return paths.get(folder, folder) + pattern.removeprefix(folder)


def followed_by(order: Order, patterns: Collection[str]) -> Order:
    earlier = ([pattern for pattern in grid if pattern not in patterns] for grid in order)
    return list(filter(None, [*earlier, sorted(patterns)]))


def joined(ours: Order, theirs: Order) -> Order:
    """Our order stands. A pattern that only they have comes after all that it follows there."""
    order, earliest = [list(grid) for grid in ours], 0
    for grid in theirs:
        places = [place for place, known in enumerate(order) if not set(known).isdisjoint(grid)]
        place = max(places, default=-1)
        if new := [pattern for pattern in grid if not any(pattern in order[p] for p in places)]:
            if place < earliest:
                order.insert(place := earliest, [])
            order[place] = sorted(order[place] + new)
        earliest = max(earliest, place + 1)
    return order
