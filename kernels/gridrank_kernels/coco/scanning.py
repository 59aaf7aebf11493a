"""Turn the text of a usual COCO results file into columns, with no object per detection.

The scanner gives up on anything unusual or wrong. A general JSON reader then takes over, and
words the error. Every step returns where it ended, or `_FAILED`, at which nothing can be read.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Bytes, Encoded
from gridrank_kernels.jit import helper, in_place, int64

_FAILED = 1 << 62
_NAMES: tuple[str, ...] = (
    "image_id",
    "category_id",
    "score",
    "bbox",
    "keypoints",
    "segmentation",
    "size",
    "counts",
)
_NAMES += ("file_name", "category_name")
_IMAGE, _CATEGORY, _SCORE, _BOX, _POINTS, _MASK, _SIZE, _COUNTS, _FILE, _CLASS, _OTHER = range(11)
_OPTIONAL = 1 << _BOX | 1 << _FILE | 1 << _CLASS
_SPELLINGS = np.array([list(f'{name}"'.ljust(14).encode()) for name in _NAMES], np.uint8)
_LENGTHS = np.array([len(name) + 1 for name in _NAMES])
_POWERS = np.array([float(10**power) for power in range(23)])  # all that a double holds exactly
_QUOTE, _ESCAPE, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _E = b'"\\,:-+.0e'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_BLANKS = sum(1 << code for code in b" \t\r\n")
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SHORTEST_RECORD = len('{"image_id":1,"category_id":1,"score":1}')


class Named(NamedTuple):
    """The distinct pairs of an id and a name's JSON, and each result's place among them."""

    pairs: list[tuple[int, bytes]]
    places: Indices


class Scanned(NamedTuple):
    """One row per result. `boxes` is None if no result has one."""

    image_ids: Indices
    category_ids: Indices
    scores: Floats
    boxes: Floats | None
    points: Floats
    mask_sizes: Floats
    masks: Encoded
    file_names: Named | None
    category_names: Named | None


def scan(data: bytes, keypoints: int, masks: bool) -> Scanned | None:
    """Results that all have so many `keypoints` and, if asked for, compressed `masks`."""
    text = np.frombuffer(data, np.uint8)
    # Memory that is never written to is never taken, so room for the most possible is cheap.
    room = len(text) // (_SHORTEST_RECORD + 6 * keypoints) + 1
    ids, later = np.empty((2, room), np.int64), np.zeros((room + 1, 3), np.int64)
    numbers = np.empty((room, 5 + 2 * masks + 3 * keypoints))
    encoded = Encoded(np.zeros(room + 1, np.int64), np.empty(len(text) * masks, np.uint8))
    needed = 1 << _IMAGE | 1 << _CATEGORY | 1 << _SCORE | masks << _MASK
    needed |= (keypoints > 0) << _POINTS
    names = np.zeros((2, room, 2), np.int64)
    columns = ids, numbers.ravel(), numbers.shape[1], later, names
    count, boxes, keys = _records(text, needed, *columns, *encoded)
    if count < 0 or boxes not in (0, count):
        return None
    for slot, start, stop in later[1 : later[0, 0] + 1].tolist():
        numbers.flat[slot] = float(data[start:stop])
    numbers = numbers[:count]
    return Scanned(
        ids[0, :count],
        ids[1, :count],
        numbers[:, 0],
        numbers[:, 1:5] if boxes else None,
        numbers[:, 5 : 5 + 3 * keypoints],
        numbers[:, 5 : 5 + 2 * masks],
        Encoded(encoded.starts[: count + 1], encoded.text[: encoded.starts[count]]),
        _named(text, ids[0, :count], names[0]) if keys >> _FILE & 1 else None,
        _named(text, ids[1, :count], names[1]) if keys >> _CLASS & 1 else None,
    )


def _named(text: Bytes, ids: Indices, names: Indices) -> Named:
    """`names` has the start and stop of each result's name, which is empty if it has none."""
    hashes = np.empty(len(ids), np.uint64)
    _hash(text, ids, names, hashes)
    heads = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    _, firsts, places = np.unique(hashes[heads], return_index=True, return_inverse=True)
    chosen = zip(ids[heads[firsts]].tolist(), names[heads[firsts]].tolist(), strict=True)
    pairs = [(key, text[start:stop].tobytes()) for key, (start, stop) in chosen]
    return Named(pairs, np.repeat(places, np.diff(heads, append=len(ids))))


@in_place
def _hash(text: Bytes, ids: Indices, names: Indices, hashes: NDArray[np.uint64]) -> None:
    for row in range(len(ids)):
        value = np.uint64(ids[row]) * _MIXER
        for cursor in range(np.uint64(names[row, 0]), np.uint64(names[row, 1])):
            value = (value ^ value >> np.uint64(32) ^ np.uint64(text[cursor])) * _MIXER
        hashes[row] = value


@in_place
def _records(
    text: Bytes,
    needed: int,
    ids: Indices,
    numbers: Floats,
    width: int,
    later: Indices,
    names: Indices,
    mask_starts: Indices,
    mask_text: Bytes,
) -> tuple[int, int, int]:
    """The number of results, or -1, how many of them have a box, and a bit for each key seen."""
    count = boxes = keys = 0
    cursor = _expect(text, 0, _OPEN_LIST)
    more = _peek(text, cursor) != _CLOSE_LIST
    while more and count < ids.shape[1]:
        cursor, seen, row = _expect(text, cursor, _OPEN_OBJECT), 0, count * width
        while more:
            key, cursor = _key(text, cursor)
            if key == _OTHER or not (needed | _OPTIONAL) >> key & 1:
                key, cursor = _OTHER, _skip(text, cursor)
            elif seen >> key & 1:
                cursor = _FAILED
            elif key <= _CATEGORY:
                ids[key, count], cursor = _integer(text, cursor)
            elif key == _SCORE:
                cursor = _number(text, cursor, numbers, row, later)
            elif key >= _FILE:
                names[key - _FILE, count, 0] = cursor
                names[key - _FILE, count, 1] = cursor = _skip(text, cursor)
            elif key == _MASK:
                starts = mask_starts[count:]
                cursor = _mask(text, cursor, numbers, row + 5, later, starts, mask_text)
            else:
                first, stop = (1, 5) if key == _BOX else (5, width)
                cursor = _numbers(text, cursor, numbers, row + first, row + stop, later)
            seen |= 1 << key
            more, cursor = _next(text, cursor)
        cursor = _expect(text, cursor if seen & needed == needed else _FAILED, _CLOSE_OBJECT)
        count, boxes, keys = count + 1, boxes + (seen >> _BOX & 1), keys | seen
        more, cursor = _next(text, cursor)
    whole = not more and _expect(text, cursor, _CLOSE_LIST) == len(text)
    return count if whole else -1, boxes, keys


@helper
def _peek(text: Bytes, cursor: int) -> int:
    return int64(text[np.uint64(cursor)]) if cursor < len(text) else 0


@helper
def _blank(text: Bytes, cursor: int) -> int:
    while _peek(text, cursor) <= 32 and _BLANKS >> _peek(text, cursor) & 1:
        cursor += 1
    return cursor


@helper
def _expect(text: Bytes, cursor: int, mark: int) -> int:
    cursor = _blank(text, cursor)
    return _blank(text, cursor + 1) if _peek(text, cursor) == mark else _FAILED


@helper
def _next(text: Bytes, cursor: int) -> tuple[bool, int]:
    """Whether a comma announces another item."""
    cursor = _blank(text, cursor)
    return (True, _blank(text, cursor + 1)) if _peek(text, cursor) == _COMMA else (False, cursor)


@helper
def _key(text: Bytes, cursor: int) -> tuple[int, int]:
    if _peek(text, cursor) != _QUOTE:
        return _OTHER, _FAILED
    cursor += 1
    for key in range(_OTHER):
        same = 0
        while same < _LENGTHS[key] and _peek(text, cursor + same) == _SPELLINGS[key, same]:
            same += 1
        if same == _LENGTHS[key]:
            return key, _expect(text, cursor + same, _COLON)
    while _peek(text, cursor) != _QUOTE:
        if _peek(text, cursor) < 32 or _peek(text, cursor) == _ESCAPE:
            return _OTHER, _FAILED
        cursor += 1
    return _OTHER, _expect(text, cursor + 1, _COLON)


@helper
def _skip(text: Bytes, cursor: int) -> int:
    """Pass over a value that is not used, following only its strings and brackets."""
    start, depth = cursor, 0
    while cursor < len(text):
        code = _peek(text, cursor)
        if code == _QUOTE:
            cursor += 1
            while cursor < len(text) and _peek(text, cursor) != _QUOTE:
                cursor += 1 + (_peek(text, cursor) == _ESCAPE)
        elif code | 32 == _OPEN_OBJECT:  # either kind of bracket
            depth += 1
        elif depth == 0 and (code == _COMMA or code | 32 == _CLOSE_OBJECT):
            return cursor if cursor > start else _FAILED
        elif depth == 0 and code == _COLON:  # a comma is missing, and the next key would be lost
            break
        elif code | 32 == _CLOSE_OBJECT:
            depth -= 1
        cursor += 1
    return _FAILED


@helper
def _digits(text: Bytes, cursor: int, value: int) -> tuple[int, int]:
    """Append one digit or more to `value`, which becomes -1 once it has over 18."""
    start = cursor
    while _ZERO <= _peek(text, cursor) <= _ZERO + 9:
        value = value * 10 + _peek(text, cursor) - _ZERO if 0 <= value < 10**17 else -1
        cursor += 1
    return value, cursor if cursor > start else _FAILED


@helper
def _whole(text: Bytes, cursor: int) -> tuple[int, int]:
    return (0, cursor + 1) if _peek(text, cursor) == _ZERO else _digits(text, cursor, 0)


@helper
def _integer(text: Bytes, cursor: int) -> tuple[int, int]:
    value, cursor = _whole(text, cursor)
    return value, cursor if value >= 0 else _FAILED


@helper
def _number(text: Bytes, start: int, numbers: Floats, slot: int, later: Indices) -> int:
    """Read the nearest double. A hard case is listed in `later`, whose first cell counts them."""
    negative = _peek(text, start) == _MINUS
    digits, cursor = _whole(text, start + negative)
    places = 0
    if _peek(text, cursor) == _POINT:
        digits, stop = _digits(text, cursor + 1, digits)
        places, cursor = stop - cursor - 1, stop
    if _peek(text, cursor) | 32 == _E:
        sign = _peek(text, cursor + 1)
        power, cursor = _digits(text, cursor + 1 + (sign == _MINUS) + (sign == _PLUS), 0)
        places = -1 if power < 0 else places + (power if sign == _MINUS else -power)
    value = -1.0
    if digits >= 0 and 0 <= places < len(_POWERS):
        value = digits / _POWERS[places] if digits <= 1 << 53 else _divide(digits, _POWERS[places])
    numbers[slot] = -value if negative else value
    if value < 0 and cursor < _FAILED:
        row = later[0, 0] + 1
        if row == len(later):
            return _FAILED
        later[0, 0], later[row, 0], later[row, 1], later[row, 2] = row, slot, start, cursor
    return cursor


@helper
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


@helper
def _divide(digits: int, power: float) -> float:
    """The rounded quotient of more digits than a double holds, or -1 if it is too near a tie."""
    rounded = np.float64(digits)
    quotient = rounded / power
    # Dekker's product: `quotient * power` exactly, as `product + error`.
    (a, b), (c, d), product = _halves(quotient), _halves(power), quotient * power
    error = ((a * c - product) + a * d + b * c) + b * d
    rest = ((rounded - product) - error + (digits - np.int64(rounded))) / power
    low, high = quotient + rest * (1 - 1e-9), quotient + rest * (1 + 1e-9)
    return low if low == high else -1.0


@helper
def _numbers(
    text: Bytes, cursor: int, numbers: Floats, first: int, stop: int, later: Indices
) -> int:
    cursor = _expect(text, cursor, _OPEN_LIST)
    for slot in range(first, stop):
        cursor = _number(text, cursor, numbers, slot, later)
        cursor = _expect(text, cursor, _COMMA if slot + 1 < stop else _CLOSE_LIST)
    return cursor


@helper
def _mask(
    text: Bytes,
    cursor: int,
    numbers: Floats,
    slot: int,
    later: Indices,
    starts: Indices,
    out: Bytes,
) -> int:
    cursor, seen = _expect(text, cursor, _OPEN_OBJECT), 0
    for closing in (_COMMA, _CLOSE_OBJECT):
        key, cursor = _key(text, cursor)
        if key == _SIZE:
            cursor = _numbers(text, cursor, numbers, slot, slot + 2, later)
        elif key == _COUNTS and _peek(text, cursor) == _QUOTE:
            cursor, end = cursor + 1, starts[0]
            while _ZERO <= _peek(text, cursor) < _ZERO + 64:
                code = _peek(text, cursor)
                if code == _ESCAPE:
                    cursor += 1
                    if _peek(text, cursor) != _ESCAPE:
                        return _FAILED
                out[np.uint64(end)] = code
                cursor, end = cursor + 1, end + 1
            closed = _peek(text, cursor) == _QUOTE and end > starts[0]
            cursor, starts[1] = cursor + 1 if closed else _FAILED, end
        seen |= 1 << key
        cursor = _expect(text, cursor, closing)
    return cursor if seen == 1 << _SIZE | 1 << _COUNTS else _FAILED
