"""The full explanations that the page is given, as far as it has room for them."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from gridrank.rank.board import Board
from gridrank.report.html.records import shown
from gridrank.report.writeup import Writeup, Writeups

# In bytes, for the whole page. With both full, it still passes most mail servers.
TEXT_ROOM = 2_000_000
PICTURE_ROOM = 8_000_000


def explanations_data(boards: Sequence[Board], writeups: Writeups) -> list[dict[str, Any]]:
    """For each board, the explanations that fit, and how many lost their text or their pictures.

    The first model of every board is served before the second of any.
    """
    found: list[dict[str, Any]] = [{"kept": [], "leftOut": 0, "withoutPictures": 0} for _ in boards]
    offered = [
        (position, condition != entry.worst[0], number, condition, writeup)
        for number, board in enumerate(boards if writeups else ())
        for position, entry in enumerate(board.entries)
        for condition, writeup in writeups.get(entry.listing.evaluation_key, {}).items()
    ]
    text_room, picture_room = TEXT_ROOM, PICTURE_ROOM
    for position, _, number, condition, writeup in sorted(offered, key=lambda each: each[:3]):
        bare = replace(writeup, galleries=[])
        text = _size(bare)
        if text > text_room:
            found[number]["leftOut"] += 1
            continue
        pictures = _size(writeup) - text
        is_cut = pictures > picture_room
        text_room, picture_room = text_room - text, picture_room - pictures * (not is_cut)
        found[number]["withoutPictures"] += is_cut
        content = _shown_throughout(json.loads(msgspec.json.encode(bare if is_cut else writeup)))
        place = {"model": position, "condition": shown(condition), "withoutPictures": is_cut}
        found[number]["kept"].append(content | place)
    return found


def _size(writeup: Writeup) -> int:
    """As it will stand in the page, where each `<` takes six bytes."""
    encoded = msgspec.json.encode(writeup)
    return len(encoded) + 5 * encoded.count(b"<")


def _shown_throughout(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shown_throughout(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_shown_throughout, value))
    return shown(value) if isinstance(value, str) else value
