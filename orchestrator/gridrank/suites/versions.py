"""Compare evaluator versions by Visin's rule, which is not PEP 440."""

import re

_VERSION = re.compile(r"v?(\d+(?:\.\d+)*)(.*)", re.DOTALL | re.ASCII)
_PRE_RELEASE = re.compile(r"[.\-_]?(a|b|c|rc|alpha|beta|pre|preview|dev)(?![a-z])", re.IGNORECASE)


def at_least(version: str, minimum: str) -> bool:
    """True if both can be read, and `version` is not below `minimum`."""
    found, wanted = _order(version), _order(minimum)
    return found is not None and wanted is not None and found >= wanted


def _order(version: str) -> tuple[list[int], bool] | None:
    match = _VERSION.fullmatch(version.strip().partition("+")[0])
    if match is None:
        return None
    numbers = [int(part) for part in match[1].split(".")]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return numbers, _PRE_RELEASE.match(match[2]) is None
