"""Turn the text of a usual COCO results file into columns, with no object per detection.

The scanner gives up on anything unusual or wrong. A general JSON reader then takes over, and
words the error. Every step returns where it ended, or `_FAILED`, at which nothing can be read.
"""

from typing import NamedTuple

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Bytes, Encoded
from gridrank_kernels.jit import helper, in_place, int64

_FAILED = 1 << 62
_NAMES = ("image_id", "category_id", "score", "bbox", "keypoints", "segmentation", "size", "counts")
_IMAGE, _CATEGORY, _SCORE, _BOX, _POINTS, _MASK, _SIZE, _COUNTS, _OTHER = range(9)
_SPELLINGS = np.array([list(f'{name}"'.ljust(13).encode()) for name in _NAMES], np.uint8)
_LENGTHS = np.array([len(name) + 1 for name in _NAMES])
_POWERS = np.array([float(10**power) for power in range(23)])  # all that a double holds exactly
_QUOTE, _ESCAPE, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _E = b'"\\,:-+.0e'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_BLANKS = sum(1 << code for code in b" \t\r\n")
_SHORTEST_RECORD = len('{"image_id":1,"category_id":1,"score":1}')


class Scanned(NamedTuple):
    """One row per result. `boxes` is None if no result has one."""

    image_ids: Indices
    category_ids: Indices
    scores: Floats
    boxes: Floats | None
    points: Floats
    mask_sizes: Floats
    masks: Encoded


def scan(data: bytes, keypoints: int, masks: bool) -> Scanned | None:
    """Results that all have so many `keypoints` and, if asked for, compressed `masks`."""
    text = np.frombuffer(data, np.uint8)
    # Memory that is never written to is never taken, so room for the most possible is cheap.
    room = len(text) // (_SHORTEST_RECORD + 6 * keypoints) + 1
    ids, later = np.empty((2, room), np.int64), np.zeros((room + 1, 3), np.int64)
    numbers = np.empty((room, 5 + 2 * masks + 3 * keypoints))
    encoded = Encoded(np.zeros(room + 1, np.int64), np.empty(len(text) * masks, np.uint8))
    needed = 1 << _IMAGE | 1 << _CATEGORY | 1 << _SCORE | masks << _MASK
    count, boxes = _records(
        text,
        needed | (keypoints > 0) << _POINTS,
        ids,
        numbers.ravel(),
        numbers.shape[1],
        later,
        *encoded,
    )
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
    )


@in_place
def _records(
    text: Bytes,
    needed: int,
    ids: Indices,
    numbers: Floats,
    width: int,
    later: Indices,
    mask_starts: Indices,
    mask_text: Bytes,
) -> tuple[int, int]:
    """The number of results, or -1, and how many of them have a box."""
    count = boxes = 0
    at = _expect(text, 0, _OPEN_LIST)
    more = _peek(text, at) != _CLOSE_LIST
    while more and count < ids.shape[1]:
        at, seen, row = _expect(text, at, _OPEN_OBJECT), 0, count * width
        while more:
            key, at = _key(text, at)
            if key == _OTHER or not (needed | 1 << _BOX) >> key & 1:
                key, at = _OTHER, _skip(text, at)
            elif seen >> key & 1:
                at = _FAILED
            elif key <= _CATEGORY:
                ids[key, count], at = _integer(text, at)
            elif key == _SCORE:
                at = _number(text, at, numbers, row, later)
            elif key == _MASK:
                at = _mask(text, at, numbers, row + 5, later, mask_starts[count:], mask_text)
            else:
                first, stop = (1, 5) if key == _BOX else (5, width)
                at = _numbers(text, at, numbers, row + first, row + stop, later)
            seen |= 1 << key
            more, at = _next(text, at)
        at = _expect(text, at if seen & needed == needed else _FAILED, _CLOSE_OBJECT)
        count, boxes = count + 1, boxes + (seen >> _BOX & 1)
        more, at = _next(text, at)
    return count if not more and _expect(text, at, _CLOSE_LIST) == len(text) else -1, boxes


@helper
def _peek(text: Bytes, at: int) -> int:
    return int64(text[np.uint64(at)]) if at < len(text) else 0


@helper
def _blank(text: Bytes, at: int) -> int:
    while _peek(text, at) <= 32 and _BLANKS >> _peek(text, at) & 1:
        at += 1
    return at


@helper
def _expect(text: Bytes, at: int, mark: int) -> int:
    at = _blank(text, at)
    return _blank(text, at + 1) if _peek(text, at) == mark else _FAILED


@helper
def _next(text: Bytes, at: int) -> tuple[bool, int]:
    """Whether a comma announces another item."""
    at = _blank(text, at)
    return (True, _blank(text, at + 1)) if _peek(text, at) == _COMMA else (False, at)


@helper
def _key(text: Bytes, at: int) -> tuple[int, int]:
    if _peek(text, at) != _QUOTE:
        return _OTHER, _FAILED
    at += 1
    for key in range(_OTHER):
        same = 0
        while same < _LENGTHS[key] and _peek(text, at + same) == _SPELLINGS[key, same]:
            same += 1
        if same == _LENGTHS[key]:
            return key, _expect(text, at + same, _COLON)
    while _peek(text, at) != _QUOTE:
        if _peek(text, at) < 32 or _peek(text, at) == _ESCAPE:
            return _OTHER, _FAILED
        at += 1
    return _OTHER, _expect(text, at + 1, _COLON)


@helper
def _skip(text: Bytes, at: int) -> int:
    """Pass over a value that is not used, following only its strings and brackets."""
    start, depth = at, 0
    while at < len(text):
        code = _peek(text, at)
        if code == _QUOTE:
            at += 1
            while at < len(text) and _peek(text, at) != _QUOTE:
                at += 1 + (_peek(text, at) == _ESCAPE)
        elif code | 32 == _OPEN_OBJECT:  # either kind of bracket
            depth += 1
        elif depth == 0 and (code == _COMMA or code | 32 == _CLOSE_OBJECT):
            return at if at > start else _FAILED
        elif depth == 0 and code == _COLON:  # a comma is missing, and the next key would be lost
            break
        elif code | 32 == _CLOSE_OBJECT:
            depth -= 1
        at += 1
    return _FAILED


@helper
def _digits(text: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append one digit or more to `value`, which becomes -1 once it has over 18."""
    start = at
    while _ZERO <= _peek(text, at) <= _ZERO + 9:
        value = value * 10 + _peek(text, at) - _ZERO if 0 <= value < 10**17 else -1
        at += 1
    return value, at if at > start else _FAILED


@helper
def _whole(text: Bytes, at: int) -> tuple[int, int]:
    return (0, at + 1) if _peek(text, at) == _ZERO else _digits(text, at, 0)


@helper
def _integer(text: Bytes, at: int) -> tuple[int, int]:
    value, at = _whole(text, at)
    return value, at if value >= 0 else _FAILED


@helper
def _number(text: Bytes, start: int, numbers: Floats, slot: int, later: Indices) -> int:
    """Read the nearest double. A hard case is listed in `later`, whose first cell counts them."""
    negative = _peek(text, start) == _MINUS
    digits, at = _whole(text, start + negative)
    places = 0
    if _peek(text, at) == _POINT:
        digits, stop = _digits(text, at + 1, digits)
        places, at = stop - at - 1, stop
    if _peek(text, at) | 32 == _E:
        sign = _peek(text, at + 1)
        power, at = _digits(text, at + 1 + (sign == _MINUS) + (sign == _PLUS), 0)
        places = -1 if power < 0 else places + (power if sign == _MINUS else -power)
    value = -1.0
    if digits >= 0 and 0 <= places < len(_POWERS):
        value = digits / _POWERS[places] if digits <= 1 << 53 else _divide(digits, _POWERS[places])
    numbers[slot] = -value if negative else value
    if value < 0 and at < _FAILED:
        row = later[0, 0] + 1
        if row == len(later):
            return _FAILED
        later[0, 0], later[row, 0], later[row, 1], later[row, 2] = row, slot, start, at
    return at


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
def _numbers(text: Bytes, at: int, numbers: Floats, first: int, stop: int, later: Indices) -> int:
    at = _expect(text, at, _OPEN_LIST)
    for slot in range(first, stop):
        at = _number(text, at, numbers, slot, later)
        at = _expect(text, at, _COMMA if slot + 1 < stop else _CLOSE_LIST)
    return at


@helper
def _mask(
    text: Bytes, at: int, numbers: Floats, slot: int, later: Indices, starts: Indices, out: Bytes
) -> int:
    at, seen = _expect(text, at, _OPEN_OBJECT), 0
    for closing in (_COMMA, _CLOSE_OBJECT):
        key, at = _key(text, at)
        if key == _SIZE:
            at = _numbers(text, at, numbers, slot, slot + 2, later)
        elif key == _COUNTS and _peek(text, at) == _QUOTE:
            at, end = at + 1, starts[0]
            while _ZERO <= _peek(text, at) < _ZERO + 64:
                code = _peek(text, at)
                if code == _ESCAPE:
                    at += 1
                    if _peek(text, at) != _ESCAPE:
                        return _FAILED
                out[np.uint64(end)] = code
                at, end = at + 1, end + 1
            at, starts[1] = (
                at + 1 if _peek(text, at) == _QUOTE and end > starts[0] else _FAILED,
                end,
            )
        seen |= 1 << key
        at = _expect(text, at, closing)
    return at if seen == 1 << _SIZE | 1 << _COUNTS else _FAILED
